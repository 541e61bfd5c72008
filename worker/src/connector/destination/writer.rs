//! Transactions that write rows to the target.

use std::time::Duration;

use super::checkpoint::CheckpointUpdate;
use super::reader::TargetReader;
use crate::model::{Result, Row, Table};

pub trait TargetWriter {
    type Transaction<'a>: Transaction
    where
        Self: 'a;

    /// Reads on the writer's connection, between transactions.
    fn reader(&mut self) -> &mut impl TargetReader;

    async fn begin(&mut self) -> Result<Self::Transaction<'_>>;
}

/// No call is given the same key twice, and none touches a row outside its table's scope.
/// A write may be queued, and fail as late as the commit.
pub trait Transaction {
    /// Returns a reader that sees what this transaction has written.
    async fn reader(&mut self) -> Result<&mut impl TargetReader>;

    /// Deletes every row, and returns how many there were.
    async fn truncate(&mut self, table: &Table) -> Result<u64>;

    async fn delete(&mut self, table: &Table, keys: &[Row]) -> Result<()>;

    /// Deletes one copy of each row from a table without a key.
    async fn delete_copies(&mut self, table: &Table, rows: &[Row]) -> Result<()>;

    /// Deletes the target's rows that have a unique value of one of `rows` under another key.
    async fn evict(&mut self, table: &Table, rows: &[Row]) -> Result<Evicted>;

    /// Inserts or overwrites whole rows. In a table without a key, it adds one copy of each.
    async fn upsert(&mut self, table: &Table, rows: &[Row], expect: Expect) -> Result<()>;

    /// Overwrites the cells that are not absent. Returns the indexes of the rows that it did not find.
    async fn patch(&mut self, table: &Table, rows: &[Row]) -> Result<Vec<usize>>;

    /// Appends to a history table, in this order. The rows have the cells of `HISTORY_COLUMNS`.
    async fn append_history(&mut self, table: &Table, rows: &[Row]) -> Result<()>;

    /// Looks at up to `rows` history rows whose `seq` is above `after`, and deletes those of this
    /// table's source that are older than `age`.
    async fn expire_history(
        &mut self,
        table: &Table,
        after: i64,
        rows: usize,
        age: Duration,
    ) -> Result<Expired>;

    /// Keeps a long transaction from timing out, and fails early if the fence has been lost.
    async fn check_fence(&mut self) -> Result<()>;

    /// Commits together with the checkpoint, provided that the fence still stands and the
    /// checkpoint has seen exactly `commits` commits.
    async fn commit(self, commits: i64, update: &CheckpointUpdate) -> Result<()>;
}

/// Whether rows are likely to be on the target already. This picks a method, never the result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expect {
    New,
    Existing,
}

#[derive(Default)]
pub struct Evicted {
    /// The keys of the target's rows that were deleted.
    pub removed: Vec<Row>,
    /// The keys of incoming rows that share a unique value with each other.
    pub colliding: Vec<Row>,
}

/// What one step of a history's expiry has done.
#[derive(Default)]
pub struct Expired {
    /// The `seq` up to which all rows are past the retention, or `None` if there are no rows.
    pub reached: Option<i64>,
    /// The highest `seq` that it deleted.
    pub last_deleted: Option<i64>,
}
