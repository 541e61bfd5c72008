//! The two control tables that say where each change log ends, and which tables it has.
//!
//! Any user may read them, so that a reader needs grants only on the tables that it serves. They hold no row values.

use std::collections::BTreeMap;

use penstock_crds::{Document, FormatError, Reason};

use crate::model::changelog::{LogPosition, LoggedTable};
use crate::model::{Name, Result};
use crate::postgres::connect::Session;
use crate::postgres::sql::qualified;

const LOGS: &str = "_penstock_logs";
const TABLES: &str = "_penstock_logged_tables";
pub const VERSION: i32 = 1;

/// Every commit that appends to a log or a history sends a notification on this channel.
pub const CHANNEL: &str = "penstock_log";

/// Those of one control schema.
#[derive(Clone)]
pub struct Records {
    /// The quoted name of the table with a row for each log.
    pub logs: String,
    /// The quoted name of the table with a row for each mirror and view of each log.
    pub tables: String,
}

pub struct LogRecord {
    pub records: Records,
    pub log: Name,
    /// The pipeline that keeps the log, or `None` if the log has ended.
    pub pipeline: Option<String>,
    version: i32,
}

impl Records {
    pub fn in_schema(schema: &str) -> Self {
        Self {
            logs: qualified(&Name::new(schema, LOGS)),
            tables: qualified(&Name::new(schema, TABLES)),
        }
    }

    /// `current_at` is the time up to which the log has the source's changes. `retention` is in seconds.
    pub fn definitions(&self) -> Vec<String> {
        let Self { logs, tables } = self;
        vec![
            format!(
                r#"CREATE TABLE IF NOT EXISTS {logs} (
                    log text COLLATE "C" PRIMARY KEY, pipeline text COLLATE "C", version integer NOT NULL,
                    head bigint NOT NULL, stamp bigint NOT NULL, current_at timestamptz NOT NULL DEFAULT now(),
                    retention bigint NOT NULL DEFAULT 0)"#
            ),
            format!(
                r#"CREATE TABLE IF NOT EXISTS {tables} (
                    log text COLLATE "C", target text COLLATE "C", description text NOT NULL, PRIMARY KEY (log, target))"#
            ),
            format!("GRANT SELECT ON {logs}, {tables} TO PUBLIC"),
        ]
    }

    /// Lists the logs in every control schema that this user can see.
    pub async fn list(session: &Session) -> Result<Vec<LogRecord>> {
        let sql = "SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE relname = $1 AND relkind = 'r' AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
                   ORDER BY 1";
        let mut found = Vec::new();
        for schema in session.rows(sql, &[&LOGS]).await? {
            let records = Self::in_schema(schema.get(0));
            let sql = format!("SELECT log, pipeline, version FROM {} ORDER BY 1", records.logs);
            for row in session.rows(&sql, &[]).await? {
                let log = Name::parse(row.get("log"), "")?;
                found.push(LogRecord {
                    records: records.clone(),
                    log,
                    pipeline: row.get("pipeline"),
                    version: row.get("version"),
                });
            }
        }
        Ok(found)
    }

    /// Returns where a log ends, and what it knows of each table there.
    pub async fn read(
        &self,
        session: &Session,
        log: &Name,
    ) -> Result<(LogPosition, BTreeMap<String, LoggedTable>)> {
        let Self { logs, tables } = self;
        let sql = format!(
            "SELECT head, stamp, target, description FROM {logs} LEFT JOIN {tables} USING (log) WHERE log = $1"
        );
        let mut head = LogPosition::default();
        let mut described = BTreeMap::new();
        for row in session.rows(&sql, &[&log.to_string()]).await? {
            head = LogPosition { seq: row.get("head"), stamp: row.get("stamp") };
            let Some(target) = row.get::<_, Option<String>>("target") else { continue };
            described.insert(target, decode(log, row.get("description"))?);
        }
        Ok((head, described))
    }

    /// Like [`Self::read`], for one table. One that the log does not know counts as paused.
    pub async fn read_table(
        &self,
        session: &Session,
        log: &Name,
        table: &str,
    ) -> Result<(LogPosition, LoggedTable)> {
        let Self { logs, tables } = self;
        let sql = format!(
            "SELECT head, stamp, (SELECT description FROM {tables} WHERE log = $1 AND target = $2) FROM {logs} WHERE log = $1"
        );
        let row = session.row(&sql, &[&log.to_string(), &table]).await?;
        let table = row.get::<_, Option<&str>>(2).map(|description| decode(log, description));
        Ok((
            LogPosition { seq: row.get(0), stamp: row.get(1) },
            table.transpose()?.unwrap_or_default(),
        ))
    }
}

fn decode(log: &Name, description: &str) -> Result<LoggedTable> {
    LoggedTable::decode(description).map_err(|error| Reason::StateUnreadable.at(object(log), error))
}

impl LogRecord {
    /// Fails if a later release has written the log.
    pub fn check_version(&self) -> Result<()> {
        if self.version == VERSION {
            return Ok(());
        }
        let error = FormatError::Version { found: self.version as u32, supported: VERSION as u32 };
        Err(Reason::StateUnreadable.at(object(&self.log), error))
    }
}

pub fn object(log: &Name) -> String {
    format!("change log {log}")
}
