//! One table in one target transaction, and the record of what is done to it.

use foldhash::HashSet;

use super::known::KnownKeys;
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
    known: Option<&'a mut KnownKeys>,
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
        Self {
            transaction,
            tables,
            table,
            may_be_stale,
            validator,
            counts,
            moves,
            has_effect,
            known: None,
        }
    }

    /// Every writer of the transaction has to be given the same `known`.
    pub fn sharing(self, known: &'a mut KnownKeys) -> Self {
        let is_related = self.moves.is_some() || !self.table.plan.references.is_empty();
        Self { known: is_related.then_some(known), ..self }
    }

    async fn present(&mut self, keys: Vec<Row>) -> Result<HashSet<Row>> {
        let target = self.transaction.reader().await?;
        present_keys(self.table, target, keys, self.known.as_deref()).await
    }

    fn note_deletes(&mut self, count: usize) {
        *self.has_effect |= count > 0;
        self.counts.deleted += count as i64;
        if let Some(known) = self.known.as_mut().filter(|_| count > 0) {
            known.forget(self.table);
        }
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
        let sorted =
            sort_by_parents(self.tables, self.table, target, rows, self.known.as_deref()).await?;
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
        let present = self.present(keys).await?;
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
        if let Some(known) = &mut self.known {
            known.forget(self.table);
        }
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
            keys = Vec::from_iter(self.present(keys).await?);
        }
        self.note_moves(&keys);
        self.note_deletes(keys.len());
        self.transaction.delete(self.table, &keys).await?;
        Ok(keys.len() as i64)
    }

    pub(super) async fn delete_copies(&mut self, rows: &[Row]) -> Result<()> {
        self.note_deletes(rows.len());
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
        if let Some(known) = &mut self.known {
            known.note(self.table, rows);
        }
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
        self.note_deletes(evicted.removed.len());
        Ok(evicted)
    }
}
