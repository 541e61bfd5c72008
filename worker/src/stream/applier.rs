//! Applies the stream's changes: whole source transactions, in one target transaction with the checkpoint.
//!
//! A batch that fails is tried again without the table at fault (`recovery.rs`), so the stream goes on.

use penstock_crds::state::Sweep;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::batch::Batch;
use super::buffer::ChangeBuffer;
use super::cascade_trail::CascadeTrail;
use super::progress::StreamProgress;
use super::recovery::Recovery;
use super::writes::TransactionWrites;
use crate::apply::{Cascaded, TableWriter, apply_writes, flush};
use crate::batch::{ChangeRouter, Writes};
use crate::connector::{
    Durability, Position, Source, SourceReader, Target, TargetWriter, Transaction,
};
use crate::context::{Context, Lane};
use crate::model::{Fault, Result, Segment, Table, TableId, Tables};

/// It is made for one set of tables, and replaced when that changes.
pub struct Applier<'a, S: Source, T: Target> {
    context: &'a Context<'a, S, T>,
    buffer: &'a ChangeBuffer<S::Position>,
    progress: &'a StreamProgress<S::Position>,
    tables: &'a Tables,
    router: ChangeRouter<'a>,
    cascades: CascadeTrail<'a, S::Position>,
}

impl<'a, S: Source, T: Target> Applier<'a, S, T> {
    pub fn new(
        context: &'a Context<'a, S, T>,
        buffer: &'a ChangeBuffer<S::Position>,
        progress: &'a StreamProgress<S::Position>,
        tables: &'a Tables,
    ) -> Self {
        let cascades = CascadeTrail::new(context.checkpointer.horizon());
        Self { context, buffer, progress, tables, router: ChangeRouter::new(tables), cascades }
    }

    /// Applies what has arrived. While there is a backlog, it goes on until `deadline` or until another
    /// task wants a turn.
    pub async fn take_turn(&mut self, lane: &mut Lane<S, T>, deadline: Instant) -> Result<()> {
        let mut has_more = !self.buffer.is_empty() || self.context.registry.has_changes_to_replay();
        while has_more {
            self.apply_batch(lane, false).await?;
            has_more = self.buffer.is_full()
                && Instant::now() < deadline
                && !self.context.turns.is_wanted();
        }
        Ok(())
    }

    /// Applies what arrives while chunks are open. Returns at the `end` of the copier's turn, or earlier if the
    /// next batch has to wait for that.
    pub async fn run_beside_copy(
        &mut self,
        lane: &mut Lane<S, T>,
        end: &SetOnce<()>,
    ) -> Result<()> {
        let Context { registry, checkpointer, .. } = self.context;
        let is_being_copied = |table: &TableId| {
            checkpointer.find_cursor(table).is_some_and(|cursor| !cursor.sweep.ranges().is_empty())
        };
        loop {
            tokio::select! {
                biased;
                _ = end.wait() => return Ok(()),
                () = self.buffer.wait() => {}
            }
            if self.buffer.is_empty() {
                continue;
            }
            let _lock = registry.lock_for_batch().await;
            if !self
                .buffer
                .is_next_batch(|changes| registry.admits_beside_copy(changes, is_being_copied))
            {
                return Ok(());
            }
            // A commit that failed would keep the chunks from committing, so the writes are waited for first.
            self.apply_batch(lane, true).await?;
        }
    }

    /// Writes a gap row to each history that the planner found to have missed changes.
    pub async fn write_owed_gaps(&mut self, lane: &mut Lane<S, T>) -> Result<()> {
        let Context { checkpointer, status, .. } = self.context;
        let histories = self.tables.iter().map(|table| table.id()).filter(|id| id.is_history());
        let owed = Vec::from_iter(histories.filter(|id| checkpointer.cursor(id).owes_gap).cloned());
        if owed.is_empty() {
            return Ok(());
        }
        let mut transaction = lane.writer.begin().await?;
        for (table, writes) in self.router.gap_rows(&owed) {
            transaction.append_history(table, &writes.rows).await?;
        }
        checkpointer
            .commit(transaction, Durability::Flushed, None, &owed, |_, cursor| {
                cursor.owes_gap = false;
                // The table may have been made again, with `seq` starting over.
                cursor.expiry = None;
            })
            .await?;
        for table in &owed {
            status.announce_gap(table, &checkpointer.position().to_string());
        }
        Ok(())
    }

    #[tracing::instrument(
        name = "batch",
        level = "debug",
        skip_all,
        fields(changes),
        err(level = "debug")
    )]
    async fn apply_batch(&mut self, lane: &mut Lane<S, T>, is_careful: bool) -> Result<()> {
        let mut batch =
            Batch { part: Segment::default(), has_earlier_parts: false, is_careful, changes: 0 };
        self.take_part(&mut batch).await;
        let mut recovery = Recovery::new(self.context);
        loop {
            match self.write_batch(lane, &mut batch).await {
                Ok(()) => {
                    tracing::Span::current().record("changes", batch.changes);
                    return Ok(());
                }
                Err(fault) => recovery.prepare_retry(lane, &mut batch, fault).await?,
            }
        }
    }

    async fn take_part(&self, batch: &mut Batch<S::Position>) {
        let registry = &self.context.registry;
        batch.part = if !batch.has_earlier_parts && self.buffer.is_empty() {
            Segment { end: Some(self.progress.position()), ..Segment::default() }
        } else {
            self.buffer.take().await
        };
        batch.changes += batch.part.changes.len();
        batch.is_careful |= batch.part.end.is_none();
        self.progress.note_received(&batch.part.changes, self.tables);
        if !batch.has_earlier_parts {
            registry.replay_postponed(&mut batch.part.changes);
        }
        registry.defer(&mut batch.part.changes);
    }

    async fn route(
        &mut self,
        part: &Segment<S::Position>,
    ) -> Result<Vec<(&'a Table, Writes)>, Fault> {
        let Context { source, checkpointer, .. } = self.context;
        self.router.route(*source, checkpointer, &part.changes).await
    }

    async fn write_table(
        &mut self,
        mut writer: TableWriter<'_, impl Transaction>,
        table: &'a Table,
        mut writes: Writes,
        reader: &mut S::Reader,
    ) -> Result<()> {
        if table.plan.source.cascades.is_empty() {
            return apply_writes(&mut writer, writes, reader).await.map(drop);
        }
        self.cascades.follow(table, &mut writes);
        let (has_cascades, has_refetches) = match &writes {
            Writes::Keyed(writes) => {
                (!writes.cascades.is_empty() && !writes.truncate, !writes.refetches.is_empty())
            }
            Writes::Keyless(_) | Writes::History(_) => (false, false),
        };
        let Cascaded { hit, has_read_ahead } = apply_writes(&mut writer, writes, reader).await?;
        let is_synced = self.context.checkpointer.cursor(table.id()).sweep == Sweep::Synced;
        if has_cascades && !has_refetches && is_synced && !writer.counts.needs_resync {
            self.cascades.note_hit(table, hit, &self.progress.position());
        }
        if has_read_ahead {
            self.cascades.note_refetch(table, reader.horizon());
        }
        Ok(())
    }

    /// A history's row has to survive a crash once a consumer has seen it. So has the backlog that the session
    /// began with, because a run may end as soon as that is applied.
    fn durability<'t>(&self, mut written: impl Iterator<Item = &'t TableId>) -> Durability {
        let is_backlog = !self.progress.position().covers(&self.context.planned_at);
        if is_backlog || written.any(TableId::is_history) {
            Durability::Flushed
        } else {
            Durability::Unflushed
        }
    }

    async fn write_batch(
        &mut self,
        lane: &mut Lane<S, T>,
        batch: &mut Batch<S::Position>,
    ) -> Result<(), Fault> {
        let Self { context, progress, .. } = *self;
        self.router.begin_batch();
        let mut writes = self.route(&batch.part).await?;
        if let Some(end) = &batch.part.end
            && writes.is_empty()
            && context.registry.noted_tables().is_empty()
        {
            // This position is stored a little later. Until then it is not acknowledged.
            progress.note_applied(end.clone(), batch.changes, batch.part.committed_at);
            return Ok(());
        }
        let Lane { reader, writer } = lane;
        let mut open = TransactionWrites::new(context, self.tables, writer.begin().await?);
        let end = loop {
            self.cascades.begin_part(&mut writes);
            for (table, writes) in writes {
                self.write_table(open.writer(table), table, writes, reader)
                    .await
                    .map_err(Fault::of(table.id()))?;
                if batch.is_careful {
                    flush(&mut open.transaction).await.map_err(Fault::of(table.id()))?;
                }
            }
            open.propagate(reader).await?;
            if let Some(end) = &batch.part.end {
                break end.clone();
            }
            open.transaction.check_fence().await?;
            batch.has_earlier_parts = true;
            self.take_part(batch).await;
            writes = self.route(&batch.part).await?;
        };
        open.note_effect(progress);
        let durability = self.durability(open.written.keys());
        open.commit(durability, &end, reader, None).await?;
        progress.note_applied(end, batch.changes, batch.part.committed_at);
        Ok(())
    }
}
