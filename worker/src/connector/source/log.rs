//! Positions in the source's log (the WAL or the binlog), and how they relate to snapshots.

use std::fmt::Display;
use std::str::FromStr;

use penstock_crds::Problem;
use penstock_crds::state::TableEdit;

use crate::model::{Plan, Result, SourceTable};

/// A place in the source's log, between two transactions. The checkpoint stores its text.
pub trait Position: Clone + PartialEq + Display + FromStr<Err = Problem> {
    /// Whether everything before `other` is also before this position.
    fn covers(&self, other: &Self) -> bool;
}

pub trait SourceLog {
    type Position: Position;

    /// Whether only the log tells what became of a column, because the catalog gives columns no ids.
    const LOGS_COLUMN_EDITS: bool;

    /// Whether the snapshot from [`exact_snapshot`](super::SourceReader::exact_snapshot) that
    /// `snapshot` describes includes the transaction with this id.
    fn snapshot_includes(snapshot: &str, transaction: &str) -> Result<bool>;

    /// Returns the end of the log. This never writes to the source.
    async fn log_end(&self) -> Result<Self::Position>;

    /// Returns a position past everything that any snapshot has seen so far. The stream reaches it
    /// soon even on an idle source, for which the source may have to write to its log.
    async fn watermark(&self) -> Result<Self::Position>;

    /// Returns a position that a stream can start from. Each change to a captured table is either
    /// streamed after it, or seen by every snapshot once
    /// [`wait_for_open_transactions`](Self::wait_for_open_transactions) has returned.
    async fn barrier(&self) -> Result<Self::Position>;

    /// Waits, however long it takes, for the open transactions whose changes to these tables the
    /// stream may not deliver in full, or has skipped already.
    async fn wait_for_open_transactions(&self, tables: &[&SourceTable]) -> Result<()>;

    /// Fails with `PositionLost` unless the stream can continue from `position` without missing a
    /// change, on a server whose history includes everything up to `horizon`.
    async fn check_continuity(
        &self,
        capture: &str,
        position: &Self::Position,
        horizon: &Self::Position,
    ) -> Result<()>;

    /// Searches the log for each table's DDL after both the table's own position and `from`.
    async fn search_edits(
        &self,
        tables: &[(&Plan, Self::Position)],
        _from: &Self::Position,
    ) -> Result<Vec<Vec<TableEdit>>> {
        Ok(vec![Vec::new(); tables.len()])
    }
}
