//! The two kinds of log that a Sink reads.

use std::time::Duration;

use penstock_crds::state::SinkCursor;
use penstock_crds::{Problem, Reason, StartFrom};

use super::changelog::ChangeLog;
use super::history::History;
use super::page::Pages;
use super::selection::Selection;
use crate::config::{Database, SinkConfig, database_of};
use crate::model::{Forever, Name, Result};
use crate::mysql;
use crate::postgres::changelog::{HistoryReader, LogReader};

pub enum Log {
    Changes(Box<ChangeLog>),
    PostgresHistory(Box<History<HistoryReader>>),
    MysqlHistory(Box<History<mysql::HistoryReader>>),
}

/// Evaluates the expression for whichever kind the log is.
macro_rules! dispatch {
    ($self:ident, |$log:ident| $expression:expr) => {
        match $self {
            Self::Changes($log) => $expression,
            Self::PostgresHistory($log) => $expression,
            Self::MysqlHistory($log) => $expression,
        }
    };
}

impl Log {
    pub async fn open(SinkConfig { spec, database, .. }: &SinkConfig) -> Result<Self> {
        let Name { schema, name } =
            Name::parse(&spec.log, spec.database.schema.as_deref().unwrap_or_default())?;
        let schema = Some(&*schema).filter(|schema| !schema.is_empty());
        let history = if database_of(database)? == Database::Postgres {
            let is_wanted =
                |log: &Name| log.name == name && schema.is_none_or(|schema| schema == log.schema);
            match LogReader::open(database, &spec.log, is_wanted).await {
                Err(problem) if problem.reason == Reason::LogMissing => {}
                reader => return Ok(Self::Changes(ChangeLog::new(reader?).into())),
            }
            History::open(database, schema, &name)
                .await?
                .map(|log| Self::PostgresHistory(log.into()))
        } else {
            History::open(database, schema, &name).await?.map(|log| Self::MysqlHistory(log.into()))
        };
        history.ok_or_else(|| missing(&spec.log))
    }

    /// Such as "the change log public.changes".
    pub fn describe(&self) -> String {
        dispatch!(self, |log| log.describe())
    }

    /// The names of the tables that have, or will have, rows in the log.
    pub async fn tables(&mut self) -> Result<Vec<String>> {
        dispatch!(self, |log| log.tables().await)
    }

    /// Moves a cursor to where the Sink begins, or begins again.
    pub async fn begin(&mut self, from: Option<StartFrom>, cursor: &mut SinkCursor) -> Result<()> {
        dispatch!(self, |log| log.begin(from, cursor).await)
    }

    /// Hands over everything after the cursor, and then each new row.
    pub async fn read(
        &mut self,
        cursor: SinkCursor,
        selection: &Selection,
        pages: &Pages,
    ) -> Forever {
        dispatch!(self, |log| log.read(cursor, selection, pages).await)
    }

    /// The age of the first row after `seq`, if there is one, and the shortest time for which a selected table's rows are kept.
    pub async fn backlog(
        &mut self,
        seq: i64,
        selection: &Selection,
    ) -> Result<(Option<Duration>, Option<Duration>)> {
        dispatch!(self, |log| log.backlog(seq, selection).await)
    }
}

fn missing(name: &str) -> Problem {
    Reason::LogMissing
        .at(format!("log {name}"), "no pipeline keeps a change log or a history table of this name in the database")
        .fix("Give spec.log the name of a Pipeline's changelog.table, or of the target of a history. The Pipeline must have run, and a change log needs PostgreSQL.")
}
