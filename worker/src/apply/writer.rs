//! One table in one target transaction, and the counts of what is done to it.

use crate::checkpoint::cursor::WriteCounts;
use crate::connector::{Evicted, Transaction};
use crate::model::{Result, Row, Table};
use crate::transform::RowValidator;

pub struct TableWriter<'a, T> {
    pub transaction: &'a mut T,
    pub table: &'a Table,
    /// Whether the target table may have old rows that the stream knows nothing about.
    pub may_be_stale: bool,
    pub validator: RowValidator<'a>,
    pub counts: &'a mut WriteCounts,
}

impl<'a, T: Transaction> TableWriter<'a, T> {
    pub fn new(
        transaction: &'a mut T,
        table: &'a Table,
        may_be_stale: bool,
        counts: &'a mut WriteCounts,
    ) -> Self {
        Self { transaction, table, may_be_stale, validator: RowValidator::new(table), counts }
    }

    /// Whether the target table has a unique key besides the one that rows are matched by.
    pub(super) fn has_unique_keys(&self) -> bool {
        !self.table.target.unique_keys.is_empty()
    }

    pub(super) async fn truncate(&mut self) -> Result<()> {
        self.counts.deleted += self.transaction.truncate(self.table).await? as i64;
        Ok(())
    }

    pub(super) async fn delete(&mut self, mut keys: Vec<Row>) -> Result<()> {
        keys.retain(|key| self.validator.key_fits(key));
        self.counts.deleted += keys.len() as i64;
        self.transaction.delete(self.table, &keys).await
    }

    /// Deletes the target's rows that would collide with these on a unique key.
    pub(super) async fn evict(&mut self, rows: &[Row]) -> Result<Evicted> {
        let evicted = self.transaction.evict(self.table, rows).await?;
        self.counts.deleted += evicted.removed.len() as i64;
        Ok(evicted)
    }
}
