//! What has changed in a table, and the two sessions that see the tables before and after.

use std::collections::HashMap;

use super::copy::CopiedRows;
use super::values::{MAX_BYTES, MAX_ROWS, Params, Values};
use crate::model::{Name, Result, Row};
use crate::postgres::connect::{Reply, Session};

#[derive(Clone)]
pub enum Change {
    /// The values of the table's locator, for every row that it has lost or gained.
    Rows(Values),
    /// The same, with a copy of those rows that each session has until its transaction ends.
    Copied(Values, CopiedRows),
    /// Any row may have changed.
    All,
}

pub type Changes = HashMap<Name, Change>;

impl Change {
    pub fn of_hashes(hashes: Vec<i64>) -> Option<Self> {
        match hashes.len() {
            0 => None,
            MAX_ROWS.. => Some(Self::All),
            _ => Some(Self::Rows(Values::of_hashes(hashes))),
        }
    }

    /// Returns `None` if any row may have changed.
    pub fn locators(&self) -> Option<&Values> {
        match self {
            Self::Rows(values) | Self::Copied(values, _) => Some(values),
            Self::All => None,
        }
    }

    /// The change in a form that outlasts the transaction.
    pub fn to_lasting(&self) -> Self {
        self.locators().cloned().map_or(Self::All, Self::Rows)
    }

    /// Adds a later change of the same table.
    pub fn merge(&mut self, later: &Self) {
        match (&mut *self, later.locators()) {
            (Self::Rows(own), Some(more))
                if own.decoders == more.decoders && own.rows.len() < MAX_ROWS / 2 =>
            {
                own.rows.extend(more.rows.iter().cloned());
                if more.bytes() / more.rows.len().max(1) * own.rows.len() > MAX_BYTES {
                    *self = Self::All;
                }
            }
            _ => *self = Self::All,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Sessions<'a> {
    /// Sees the tables as they were when the stage's table was last right.
    pub before: &'a Session,
    /// Has the changes in its open transaction, and writes the stages' tables.
    pub after: &'a Session,
}

impl Sessions<'_> {
    /// Runs the same work on both at once. Neither is left with a request under way.
    pub async fn both<T>(self, work: impl AsyncFn(&Session) -> Reply<T>) -> Reply<(T, T)> {
        let (before, after) = tokio::join!(work(self.before), work(self.after));
        Ok((before?, after?))
    }

    /// Runs statements on both.
    pub async fn batch(self, sql: &str) -> Result<()> {
        let (before, after) = tokio::join!(self.before.batch(sql), self.after.batch(sql));
        before.and(after)
    }

    /// Returns a query's rows before and after, or `None` if they are too many to hold.
    pub async fn fetch(self, params: &Params, sql: &str) -> Reply<Option<(Vec<Row>, Vec<Row>)>> {
        let (before, after) = self.both(async |session| params.fetch(session, sql).await).await?;
        Ok(before.zip(after))
    }
}
