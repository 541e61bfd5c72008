//! The writes of one target transaction to any number of tables, with all that they mean for those tables'
//! children.

use std::mem::take;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use penstock_crds::state::TableCursor;

use super::progress::StreamProgress;
use crate::apply::{KnownKeys, TableWriter, Written, apply_writes, flush, follow_moves};
use crate::batch::{KeyedWrites, Writes};
use crate::checkpoint::cursor::{self, WriteCounts};
use crate::connector::{Durability, Source, SourceReader, Target, Transaction};
use crate::context::Context;
use crate::model::{Fault, Moves, Result, Row, Table, TableId, Tables};

pub struct TransactionWrites<'a, S: Source, T: Target, X> {
    context: &'a Context<'a, S, T>,
    tables: &'a Tables,
    pub transaction: X,
    pub written: IndexMap<TableId, Written, RandomState>,
    known: KnownKeys,
}

/// A change to one table's cursor.
type CursorEdit<'a> = (&'a TableId, &'a dyn Fn(&mut TableCursor));

impl<'a, S: Source, T: Target, X: Transaction> TransactionWrites<'a, S, T, X> {
    pub fn new(context: &'a Context<'a, S, T>, tables: &'a Tables, transaction: X) -> Self {
        Self {
            context,
            tables,
            transaction,
            written: IndexMap::default(),
            known: KnownKeys::default(),
        }
    }

    pub fn writer<'w>(&'w mut self, table: &'w Table) -> TableWriter<'w, X> {
        let written = self.written.entry(table.id().clone()).or_default();
        let may_be_stale = self.context.may_be_stale(table);
        TableWriter::new(&mut self.transaction, self.tables, table, may_be_stale, written)
            .sharing(&mut self.known)
    }

    /// Makes the rows with these keys match the source.
    pub async fn refetch(
        &mut self,
        table: &Table,
        keys: Vec<Row>,
        source: &mut S::Reader,
    ) -> Result<(), Fault> {
        let writes = Writes::Keyed(KeyedWrites { refetches: keys, ..KeyedWrites::default() });
        apply_writes(&mut self.writer(table), writes, source)
            .await
            .map_err(Fault::of(table.id()))?;
        flush(&mut self.transaction).await.map_err(Fault::of(table.id()))
    }

    /// Passes the moves so far on to the children, and theirs to the grandchildren.
    pub async fn propagate(&mut self, source: &mut S::Reader) -> Result<(), Fault> {
        let tables = self.tables;
        loop {
            let moved = self.written.iter_mut().filter(|(_, written)| !written.moves.is_empty());
            // The shallowest goes first, so that a table in a diamond is passed on only once.
            let Some((parent, written)) = moved.min_by_key(|(id, _)| tables.get(id).plan.depth)
            else {
                self.known = KnownKeys::default();
                return Ok(());
            };
            let (parent, moves) = (parent.clone(), take(&mut written.moves));
            for child in tables.children_of(&parent) {
                if !self.context.registry.defer_moves(child, &parent, &moves) {
                    self.follow(tables.get(child), &parent, &moves, source).await?;
                }
            }
        }
    }

    /// Writes and deletes the rows of `table` whose parents have moved.
    pub async fn follow(
        &mut self,
        table: &Table,
        parent: &TableId,
        moves: &Moves,
        source: &mut S::Reader,
    ) -> Result<(), Fault> {
        let was_to_be_swept = self.context.may_be_stale(table);
        let mut writer = self.writer(table);
        let was_known = was_to_be_swept || writer.counts.needs_resync;
        follow_moves(&mut writer, parent, moves, source).await.map_err(Fault::of(table.id()))?;
        if writer.counts.needs_resync && !was_known {
            tracing::info!(
                "{} will be resynced, because very many of its rows follow a change of {}",
                table.id().source(),
                parent.source()
            );
        }
        flush(&mut self.transaction).await.map_err(Fault::of(table.id()))
    }

    /// Tells a cutover that the source is still being written, if the transaction has changed a row.
    pub fn note_effect(&self, progress: &StreamProgress<S::Position>) {
        if let Some((table, _)) = self.written.iter().find(|(_, written)| written.has_effect) {
            progress.note_write(table);
        }
    }

    /// Commits with the stream's `position`. `edit` gets the cursor of the table that is named, besides its counts.
    pub async fn commit(
        self,
        durability: Durability,
        position: &S::Position,
        source: &S::Reader,
        edit: Option<CursorEdit<'_>>,
    ) -> Result<()> {
        let Self { context, transaction, mut written, .. } = self;
        let deletes = defer_delete_counts(context, &mut written);
        let is_edited = |id: &TableId| edit.is_some_and(|(edited, _)| edited == id);
        written.retain(|id, written| written.counts != WriteCounts::default() || is_edited(id));
        let ids = Vec::from_iter(written.keys().cloned());
        let edit_all = |id: &TableId, cursor: &mut TableCursor| {
            if let Some((_, edit)) = edit.filter(|_| is_edited(id)) {
                edit(cursor);
            }
            cursor::add_counts(cursor, &written[id].counts);
        };
        context.checkpointer.extend_horizon(source.horizon());
        context.commit(transaction, durability, position, &ids, edit_all).await?;
        for (table, deleted) in deletes {
            let recorded = written.get(&table).map_or(0, |written| written.counts.deleted);
            context.registry.count_deletes(&table, deleted, recorded);
        }
        if written.values().any(|written| written.counts.needs_resync) {
            context.registry.note_new_sweep();
        }
        Ok(())
    }
}

/// Writing a table's cursor in every batch that deletes a row would be slow. So the count of deleted rows
/// is kept in memory until it reaches an eighth of the table. The deletes themselves are not delayed.
///
/// Leaves in `written` what the cursors get now, and returns what the transaction has deleted.
fn defer_delete_counts<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    written: &mut IndexMap<TableId, Written, RandomState>,
) -> Vec<(TableId, i64)> {
    let states = context.registry.states();
    let mut deletes = Vec::new();
    for (table, Written { counts, .. }) in
        written.iter_mut().filter(|(_, written)| written.counts.deleted > 0)
    {
        deletes.push((table.clone(), counts.deleted));
        let unrecorded = states[table].unrecorded_deletes + counts.deleted;
        let target_rows = context.checkpointer.cursor(table).target_rows;
        let is_due = target_rows > 0 && unrecorded > target_rows / 8;
        counts.deleted = if is_due { unrecorded } else { 0 };
    }
    deletes
}
