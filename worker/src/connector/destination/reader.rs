//! Reads the replicated columns of target tables, for a resync or a comparison. Of a table with a scope, it
//! reads only the rows in that scope.

use penstock_crds::state::{KeyPart, KeyRange};

use crate::connector::rows::Rows;
use crate::model::{Buckets, Checksums, Hashing, Result, Row, Table, Window};

pub trait TargetReader {
    /// Returns the key that is `rows` rows into `range`, in the target's own order, or `None` if the
    /// range is shorter. The range's partition is ignored, so that it cannot make a chunk long.
    async fn chunk_end(
        &mut self,
        table: &Table,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>>;

    async fn keys_in<'a>(&'a mut self, table: &'a Table, range: &KeyRange) -> Result<Rows<'a>>;

    /// Covers at most `limit` rows. Returns `None` if the database computes no checksums.
    async fn checksums(
        &mut self,
        _: &Table,
        _: &KeyRange,
        _: Hashing,
        _limit: usize,
    ) -> Result<Option<Checksums>> {
        Ok(None)
    }

    /// It may return other keys of the range too.
    async fn keys_in_buckets<'a>(
        &'a mut self,
        table: &'a Table,
        range: &KeyRange,
        _: &Buckets,
    ) -> Result<Rows<'a>> {
        self.keys_in(table, range).await
    }

    async fn rows_by_key<'a>(&'a mut self, table: &'a Table, keys: &[Row]) -> Result<Rows<'a>>;

    /// Returns those of `keys` that have a row.
    async fn existing_keys<'a>(&'a mut self, table: &'a Table, keys: &[Row]) -> Result<Rows<'a>>;

    /// Returns the keys of the `limit` oldest rows among those that have left the window.
    async fn expired_keys<'a>(
        &'a mut self,
        table: &'a Table,
        window: Window,
        limit: usize,
    ) -> Result<Rows<'a>>;

    async fn all_rows<'a>(&'a mut self, table: &'a Table) -> Result<Rows<'a>>;

    /// Returns up to `limit` keys of the rows whose `columns` equal one of `values`. A target that
    /// [`folds_text`](crate::model::TargetTable::folds_text) also returns the rows whose text differs only in case
    /// and trailing spaces, or is not printable ASCII.
    async fn keys_referring_to<'a>(
        &'a mut self,
        table: &'a Table,
        columns: &[usize],
        values: &[Row],
        limit: usize,
    ) -> Result<Rows<'a>>;

    /// Returns each key with the probability `share`.
    async fn sample_keys<'a>(&'a mut self, table: &'a Table, share: f64) -> Result<Rows<'a>>;

    /// Converts keys to [`Encoding::Text`](crate::model::Encoding::Text), to be shown to the user.
    async fn keys_as_text(&mut self, table: &Table, keys: &[Row]) -> Result<Vec<Row>>;
}
