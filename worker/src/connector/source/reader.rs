//! Reads rows from the source's tables, for a copy, a refetch or a comparison.

use penstock_crds::state::{KeyPart, KeyRange};

use crate::connector::rows::Rows;
use crate::model::{Buckets, Checksums, Hashing, Plan, Reference, Result, Row};

pub trait SourceReader {
    type Position;
    type Snapshot<'a>: Snapshot
    where
        Self: 'a;

    /// Returns the key that is `rows` rows into `range`, or `None` if the range is shorter. The
    /// filter is ignored, so that a selective filter cannot make a chunk long.
    async fn chunk_end(
        &mut self,
        plan: &Plan,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>>;

    /// Fails if the table is no longer as the plan describes it.
    async fn snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<Self::Snapshot<'a>>;

    /// Returns a snapshot, and a text that says exactly which of the table's transactions it includes.
    async fn exact_snapshot<'a>(
        &'a mut self,
        plan: &'a Plan,
    ) -> Result<(Self::Snapshot<'a>, String)>;

    /// Returns a position past all that this reader's closed snapshots saw, which the source will not
    /// forget in a crash.
    fn horizon(&self) -> Option<Self::Position>;
}

/// One table at one moment. It shows only the rows that pass the filter, up to the plan's `read_width`.
/// Whether their parents are selected is for the caller to find out.
pub trait Snapshot {
    async fn rows_in(&mut self, range: &KeyRange) -> Result<Rows<'_>>;

    /// Returns `None` if the database computes no checksums.
    async fn checksums(&mut self, _: &KeyRange, _: Hashing) -> Result<Option<Checksums>> {
        Ok(None)
    }

    /// It may return other rows of the range too.
    async fn rows_in_buckets(&mut self, range: &KeyRange, _: &Buckets) -> Result<Rows<'_>> {
        self.rows_in(range).await
    }

    /// Reads the whole table, with no time limit.
    async fn all_rows(&mut self) -> Result<Rows<'_>>;

    async fn rows_by_key(&mut self, keys: &[Row]) -> Result<Rows<'_>>;

    /// Returns up to `limit` rows that refer to the parents with these keys.
    async fn rows_referring_to(
        &mut self,
        reference: &Reference,
        parents: &[Row],
        limit: usize,
    ) -> Result<Rows<'_>>;

    /// Returns those of `keys` that have a row, written as the source stores them. An absent cell
    /// stands for its column's default.
    async fn existing_keys(&mut self, keys: &[Row]) -> Result<Rows<'_>>;

    async fn close(self) -> Result<()>;
}
