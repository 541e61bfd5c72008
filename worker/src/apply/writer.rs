//! One table in one target transaction, and the record of what is done to it.

use super::parents::{Sorted, present_keys, sort_by_parents};
use crate::checkpoint::cursor::WriteCounts;
use crate::connector::{Evicted, Expect, Transaction};
use crate::model::{Moves, Result, Row, Table, Tables};
use crate::transform::RowValidator;

/// What a transaction has done to one table.
#[derive(Default)]
pub struct Written {
    pub counts: WriteCounts,
    /// These are noted only if other tables have references to this one.
    pub moves: Moves,
    /// Whether it may have changed a row. For a subset, a delete of a row that was not there does not count.
    pub has_effect: bool,
}

pub struct TableWriter<'a, T> {
    pub transaction: &'a mut T,
    pub tables: &'a Tables,
    pub table: &'a Table,
    /// Whether the target table may have old rows that the stream knows nothing about.
    pub may_be_stale: bool,
    pub validator: RowValidator<'a>,
    pub counts: &'a mut WriteCounts,
    moves: Option<&'a mut Moves>,
    has_effect: &'a mut bool,
}

impl<'a, T: Transaction> TableWriter<'a, T> {
    pub fn new(
        transaction: &'a mut T,
        tables: &'a Tables,
        table: &'a Table,
        may_be_stale: bool,
        Written { counts, moves, has_effect }: &'a mut Written,
    ) -> Self {
        let moves = (!tables.children_of(table.id()).is_empty()).then_some(moves);
        let validator = RowValidator::new(table);
        Self { transaction, tables, table, may_be_stale, validator, counts, moves, has_effect }
    }

    /// Whether the target table has a unique key besides the one that rows are matched by.
    pub(super) fn has_unique_keys(&self) -> bool {
        !self.table.target.unique_keys.is_empty()
    }

    /// Returns those of the source's rows that have all their parents, and the keys of the others.
    pub async fn sort(&mut self, rows: Vec<Row>) -> Result<Sorted> {
        if self.table.plan.references.is_empty() || rows.is_empty() {
            return Ok(Sorted { selected: rows, orphans: Vec::new() });
        }
        let target = self.transaction.reader().await?;
        let sorted = sort_by_parents(self.tables, self.table, target, rows).await?;
        self.counts.needs_resync |= sorted.is_none();
        Ok(sorted.unwrap_or_default())
    }

    /// Like [`Self::sort`], and deletes the rows that lack a parent.
    pub async fn select(&mut self, rows: Vec<Row>) -> Result<Vec<Row>> {
        let Sorted { selected, orphans } = self.sort(rows).await?;
        self.delete(orphans).await?;
        Ok(selected)
    }

    /// Masks and validates selected rows.
    pub fn prepare(&mut self, rows: &mut [Row]) -> Result<()> {
        self.counts.nulled += self.validator.prepare_all(rows)?;
        Ok(())
    }

    /// Returns those of `rows` whose keys the target table does not have.
    pub(super) async fn missing(&mut self, mut rows: Vec<Row>) -> Result<Vec<Row>> {
        let table = self.table;
        let keys = rows.iter().map(|row| table.key_of(row)).collect();
        let present = present_keys(table, self.transaction.reader().await?, keys).await?;
        rows.retain(|row| !present.contains(&table.key_of(row)));
        Ok(rows)
    }

    /// Has the children of the rows with these keys looked at.
    pub(super) fn note_moves<'r>(&mut self, rows: impl IntoIterator<Item = &'r Row>) {
        if let Some(moves) = &mut self.moves {
            moves.extend(rows.into_iter().map(|row| self.table.key_of(row)));
        }
    }

    /// Returns how many rows there were.
    pub async fn truncate(&mut self) -> Result<i64> {
        let rows = self.transaction.truncate(self.table).await? as i64;
        *self.has_effect = true;
        if let Some(moves) = self.moves.as_mut().filter(|_| rows > 0) {
            **moves = Moves::everything();
        }
        Ok(rows)
    }

    /// Returns at least as many rows as it has deleted.
    pub async fn delete(&mut self, mut keys: Vec<Row>) -> Result<i64> {
        keys.retain(|key| self.validator.key_fits(key));
        // In a subset, most deletes are for the rows of other tenants, and must not count as moves or as writes.
        if !keys.is_empty() && self.tables.is_subset(self.table) {
            keys = Vec::from_iter(
                present_keys(self.table, self.transaction.reader().await?, keys).await?,
            );
        }
        self.note_moves(&keys);
        *self.has_effect |= !keys.is_empty();
        self.counts.deleted += keys.len() as i64;
        self.transaction.delete(self.table, &keys).await?;
        Ok(keys.len() as i64)
    }

    pub(super) async fn delete_copies(&mut self, rows: &[Row]) -> Result<()> {
        *self.has_effect |= !rows.is_empty();
        self.counts.deleted += rows.len() as i64;
        self.transaction.delete_copies(self.table, rows).await
    }

    pub async fn upsert(&mut self, rows: &[Row], expect: Expect) -> Result<()> {
        if self.moves.is_some() && expect == Expect::Existing && !rows.is_empty() {
            let entering = self.missing(rows.to_vec()).await?;
            self.note_moves(&entering);
        } else {
            self.note_moves(rows);
        }
        *self.has_effect |= !rows.is_empty();
        self.transaction.upsert(self.table, rows, expect).await
    }

    /// Returns the indexes of the rows that it did not find.
    pub(super) async fn patch(&mut self, rows: &[Row]) -> Result<Vec<usize>> {
        *self.has_effect |= !rows.is_empty();
        self.transaction.patch(self.table, rows).await
    }

    /// Deletes the target's rows that would collide with these on a unique key.
    pub(super) async fn evict(&mut self, rows: &[Row]) -> Result<Evicted> {
        let evicted = self.transaction.evict(self.table, rows).await?;
        self.note_moves(&evicted.removed);
        self.counts.deleted += evicted.removed.len() as i64;
        Ok(evicted)
    }
}
