//! Applies the stream's changes: whole source transactions, in one target transaction with the checkpoint.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use penstock_crds::state::TableCursor;
use tokio::time::Instant;

use super::buffer::ChangeBuffer;
use super::progress::StreamProgress;
use crate::apply::{TableWriter, apply_writes};
use crate::batch::{ChangeRouter, Writes};
use crate::checkpoint::cursor::{self, WriteCounts};
use crate::connector::{Source, SourceReader, Target, TargetWriter, Transaction};
use crate::context::{Context, Lane};
use crate::model::{Result, Table, TableId};

pub struct Applier<'a, S: Source, T: Target> {
    context: &'a Context<'a, S, T>,
    batches: Batches<'a, S, T>,
    lane: Lane<S, T>,
    /// For each table, the deleted rows that have not been subtracted from its cursor's `target_rows` yet.
    unrecorded_deletes: HashMap<TableId, i64>,
    has_had_changes: bool,
}

/// Where the applier gets its writes from.
struct Batches<'a, S: Source, T: Target> {
    context: &'a Context<'a, S, T>,
    buffer: &'a ChangeBuffer<S::Position>,
    progress: &'a StreamProgress<S::Position>,
    router: ChangeRouter<'a>,
}

/// A whole batch, or a part of one whose last transaction is too large for the buffer.
struct BatchPart<'a, P> {
    writes: Vec<(&'a Table, Writes)>,
    changes: usize,
    /// The position after it, or `None` if another part follows.
    end: Option<P>,
    committed_at: Option<std::time::Instant>,
}

type CountsByTable = IndexMap<TableId, WriteCounts, RandomState>;

impl<'a, S: Source, T: Target> Applier<'a, S, T> {
    pub async fn open(
        context: &'a Context<'a, S, T>,
        buffer: &'a ChangeBuffer<S::Position>,
        progress: &'a StreamProgress<S::Position>,
    ) -> Result<Self> {
        let router = ChangeRouter::new(&context.tables);
        let mut applier = Self {
            context,
            batches: Batches { context, buffer, progress, router },
            lane: context.open_lane().await?,
            unrecorded_deletes: HashMap::default(),
            has_had_changes: false,
        };
        // The gap rows are written now, or an idle session would report that it is caught up without them.
        applier.write_owed_gaps().await?;
        Ok(applier)
    }

    /// Applies what has arrived, and goes on until `deadline` for as long as there is a backlog. Returns
    /// whether any table now needs a resync.
    pub async fn take_turn(&mut self, deadline: Instant) -> Result<bool> {
        let buffer = self.batches.buffer;
        if !self.has_had_changes && buffer.has_changes() {
            self.has_had_changes = true;
            buffer.wait_for_backlog(&self.context.planned_at).await;
        }
        let mut needs_resync = false;
        let mut has_more = !buffer.is_empty();
        while has_more {
            needs_resync |= self.apply_batch().await?;
            has_more = buffer.is_full() && Instant::now() < deadline;
        }
        Ok(needs_resync)
    }

    /// Commits the stream's position and an edit of these tables' cursors, with no rows.
    pub async fn save_checkpoint(
        &mut self,
        tables: &[TableId],
        edit: impl FnMut(&TableId, &mut TableCursor),
    ) -> Result<()> {
        let checkpointer = &self.context.checkpointer;
        let position = self.batches.progress.position();
        if tables.is_empty() && position == checkpointer.position() {
            return Ok(());
        }
        checkpointer.commit(self.lane.writer.begin().await?, Some(&position), tables, edit).await
    }

    /// The stream's connection to the target, for other work between batches.
    pub fn writer(&mut self) -> &mut T::Writer {
        &mut self.lane.writer
    }

    /// To be called when the table's rows have been counted anew.
    pub fn forget_deletes(&mut self, table: &TableId) {
        self.unrecorded_deletes.remove(table);
    }

    /// Returns whether any table now needs a resync.
    #[tracing::instrument(
        name = "batch",
        level = "debug",
        skip_all,
        fields(changes),
        err(level = "debug")
    )]
    async fn apply_batch(&mut self) -> Result<bool> {
        let context = self.context;
        let progress = self.batches.progress;
        self.batches.router.begin_batch();
        let mut part = self.batches.next_part().await?;
        let mut changes = part.changes;
        if part.writes.is_empty()
            && let Some(end) = part.end
        {
            // The next poll stores this position. Until then it is not acknowledged.
            progress.note_applied(end, changes, part.committed_at);
            return Ok(false);
        }

        let Lane { reader, writer } = &mut self.lane;
        let mut transaction = writer.begin().await?;
        let mut counts = CountsByTable::default();
        let end = loop {
            for (table, writes) in part.writes {
                let counts = counts.entry(table.id().clone()).or_default();
                let may_be_stale = context.may_be_stale(table);
                let writer = TableWriter::new(&mut transaction, table, may_be_stale, counts);
                apply_writes(writer, writes, reader).await?;
            }
            if let Some(end) = part.end {
                break end;
            }
            transaction.check_fence().await?;
            part = self.batches.next_part().await?;
            changes += part.changes;
        };

        defer_delete_counts(context, &mut counts, &mut self.unrecorded_deletes);
        counts.retain(|_, counts| *counts != WriteCounts::default());
        let tables = Vec::from_iter(counts.keys().cloned());
        context.checkpointer.extend_horizon(reader.horizon());
        let add_counts =
            |table: &TableId, cursor: &mut TableCursor| cursor::add_counts(cursor, &counts[table]);
        context.checkpointer.commit(transaction, Some(&end), &tables, add_counts).await?;

        progress.note_applied(end, changes, part.committed_at);
        tracing::Span::current().record("changes", changes);
        Ok(counts.values().any(|counts| counts.needs_resync))
    }

    /// Writes a gap row to each history that the planner found to have missed changes.
    async fn write_owed_gaps(&mut self) -> Result<()> {
        let Context { tables, checkpointer, status, .. } = self.context;
        let ids = tables.iter().map(|table| table.id());
        let owed = Vec::from_iter(ids.filter(|id| checkpointer.cursor(id).owes_gap).cloned());
        if owed.is_empty() {
            return Ok(());
        }
        let mut transaction = self.lane.writer.begin().await?;
        for (table, writes) in self.batches.router.gap_rows(&owed) {
            transaction.append_history(table, &writes.rows).await?;
        }
        checkpointer.commit(transaction, None, &owed, |_, cursor| cursor.owes_gap = false).await?;
        for table in &owed {
            status.announce_gap(table, &checkpointer.position().to_string());
        }
        Ok(())
    }
}

impl<'a, S: Source, T: Target> Batches<'a, S, T> {
    async fn next_part(&mut self) -> Result<BatchPart<'a, S::Position>> {
        let segment = self.buffer.take().await;
        self.progress.note_received(&segment.changes);
        let changes = segment.changes.len();
        let Context { source, checkpointer, .. } = self.context;
        let writes = self.router.route(*source, checkpointer, segment.changes).await?;
        Ok(BatchPart { writes, changes, end: segment.end, committed_at: segment.committed_at })
    }
}

/// Writing a table's cursor in every batch that deletes a row would be slow. So the count of deleted rows
/// is kept in memory until it reaches an eighth of the table. The deletes themselves are not delayed.
fn defer_delete_counts<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    counts: &mut CountsByTable,
    unrecorded_deletes: &mut HashMap<TableId, i64>,
) {
    for (table, counts) in counts.iter_mut().filter(|(_, counts)| counts.deleted > 0) {
        let unrecorded = unrecorded_deletes.entry(table.clone()).or_default();
        *unrecorded += counts.deleted;
        let target_rows = context.checkpointer.cursor(table).target_rows;
        let is_due = target_rows > 0 && *unrecorded > target_rows / 8;
        counts.deleted = if is_due { std::mem::take(unrecorded) } else { 0 };
    }
}
