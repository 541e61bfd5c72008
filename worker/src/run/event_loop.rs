//! The event loop: the stream and the copy take turns, and the reconciler gets its turns in between.
//!
//! During the copy's turn, the stream goes on for as long as it can leave the open chunks' tables alone.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use penstock_crds::state::Sweep;
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout_at};

use crate::checkpoint::cursor;
use crate::config::POLL_INTERVAL;
use crate::connector::{Source, Target};
use crate::context::{Context, Lane};
use crate::copy::{Copier, tables_due_for_key};
use crate::isolation;
use crate::model::{Forever, Result, TableId, Tables};
use crate::registry::Retry;
use crate::status::is_under_way;
use crate::stream::{
    Applier, ChangeBuffer, HistoryExpiry, StreamProgress, WindowExpiry, refetch_deferred_rows,
};

/// The copier starts chunks for at least this long, even if the stream has to wait for it.
const COPY_TURN: Duration = Duration::from_millis(200);

pub struct EventLoop<'a, S: Source, T: Target> {
    context: &'a Context<'a, S, T>,
    buffer: &'a ChangeBuffer<S::Position>,
    progress: &'a StreamProgress<S::Position>,
    copier: Copier<'a, S, T>,
    expiry: HistoryExpiry,
    windows: WindowExpiry,
    /// The registry's revision at which every running table was found to be synced.
    all_synced_at: Option<u64>,
    /// The stream's position is stored and flushed at this time, which lets the source discard its log.
    next_checkpoint: Instant,
}

impl<'a, S: Source, T: Target> EventLoop<'a, S, T> {
    pub fn new(
        context: &'a Context<'a, S, T>,
        buffer: &'a ChangeBuffer<S::Position>,
        progress: &'a StreamProgress<S::Position>,
    ) -> Self {
        Self {
            context,
            buffer,
            progress,
            copier: Copier::new(context),
            expiry: HistoryExpiry::default(),
            windows: WindowExpiry::default(),
            all_synced_at: None,
            next_checkpoint: Instant::now() + POLL_INTERVAL,
        }
    }

    /// Writes gap rows, and takes the held tables out of `Synced`. Otherwise an idle session could report
    /// that it is caught up before it has.
    pub async fn store_what_is_owed(&self) -> Result<()> {
        let Self { context, buffer, progress, .. } = *self;
        let mut lane = context.turns.take().await;
        let tables = context.registry.tables();
        Applier::new(context, buffer, progress, &tables).write_owed_gaps(&mut lane).await?;
        context.save(&mut lane, &progress.position(), &[], |_, _| {}).await
    }

    pub async fn run(mut self) -> Forever {
        loop {
            self.run_tables(&self.context.registry.tables()).await?;
        }
    }

    /// Returns when a table has been added, replaced or removed.
    async fn run_tables(&mut self, tables: &Rc<Tables>) -> Result<()> {
        let Self { context, buffer, progress, .. } = *self;
        let mut applier = Applier::new(context, buffer, progress, tables);
        let mut is_first_turn = true;
        loop {
            let mut lane = context.turns.take().await;
            if !Rc::ptr_eq(tables, &context.registry.tables()) {
                return Ok(());
            }
            if std::mem::take(&mut is_first_turn) {
                self.expiry.follow(tables);
                self.windows.follow(tables);
                applier.write_owed_gaps(&mut lane).await?;
            }
            let began = Instant::now();
            applier.take_turn(&mut lane, self.next_checkpoint).await?;
            let has_more_rows = refetch_deferred_rows(context, &mut lane, progress).await?;
            // Open chunks would defer more keys, and some might then never have their turn.
            if !has_more_rows && self.all_synced_at != Some(context.registry.revision()) {
                self.hold_tables_due_for_key();
                self.copy_chunks(&mut applier, &mut lane).await?;
                self.hold_tables_due_for_key();
                self.advance_sweeps(&mut lane).await?;
            }
            // Expiry gets as long as the writes had, so that it keeps up with a backlog.
            let allowance = began.elapsed().min(POLL_INTERVAL);
            self.expiry.take_turn(&mut lane.writer, &context.checkpointer, allowance).await?;
            self.windows.take_turn(context, &mut lane, &progress.position(), allowance).await?;
            let is_due = Instant::now() >= self.next_checkpoint;
            if is_due || !context.registry.noted_tables().is_empty() {
                context.save(&mut lane, &progress.position(), &[], |_, _| {}).await?;
            }
            if is_due {
                let under_way = context.checkpointer.cursors().select(is_under_way);
                context.status.report_cursors(&under_way);
                self.next_checkpoint = Instant::now() + POLL_INTERVAL;
            }
            drop(lane);
            if !has_more_rows {
                self.wait_for_work().await;
            }
        }
    }

    fn hold_tables_due_for_key(&self) {
        for table in tables_due_for_key(self.context) {
            if self.context.registry.states()[&table].has_many_keys() {
                tracing::info!(
                    "{} gets its primary key now, because many of its rows have changed. Any rows that remain load more slowly.",
                    table.source()
                );
            }
            self.context.registry.hold(&table, Retry::Now);
        }
    }

    async fn copy_chunks(
        &mut self,
        applier: &mut Applier<'_, S, T>,
        lane: &mut Lane<S, T>,
    ) -> Result<()> {
        self.copier.load_passes();
        if self.copier.next_turn().is_none() {
            return Ok(());
        }
        let last_change = self.progress.last_change();
        self.copier.set_stream_busy(
            last_change.is_some_and(|change| change.received_at.elapsed() < POLL_INTERVAL),
        );
        let turn_end = Instant::now() + COPY_TURN;
        let (context, next_checkpoint) = (self.context, self.next_checkpoint);
        let is_stream_waiting = Cell::new(false);
        let should_stop = || {
            let now = Instant::now();
            now >= turn_end
                && (now >= next_checkpoint
                    || is_stream_waiting.get()
                    || context.registry.next_keys(1).is_some()
                    || context.turns.is_wanted()
                    || !tables_due_for_key(context).is_empty())
        };
        let end = SetOnce::new();
        let copying = self.copier.take_turn(should_stop).inspect(|_| drop(end.set(())));
        let streaming =
            applier.run_beside_copy(lane, &end).inspect(|_| is_stream_waiting.set(true));
        let (failures, ()) = tokio::try_join!(biased; copying, streaming)?;
        for (table, problem) in failures {
            if context.registry.is_running(&table) {
                isolation::set_aside(context, lane, &table, problem).await?;
            }
        }
        Ok(())
    }

    /// Moves each table that has finished a pass to its next state. After its last pass a table waits for
    /// the stream to pass its snapshots, and the reconciler then confirms that it is synced.
    async fn advance_sweeps(&mut self, lane: &mut Lane<S, T>) -> Result<()> {
        let Context { source, registry, checkpointer, .. } = self.context;
        let position = self.progress.position();
        let mut finished_pass = Vec::new();
        self.all_synced_at = Some(registry.revision());
        for (id, state) in registry.states().iter().filter(|(_, state)| state.is_running()) {
            let cursor = checkpointer.cursor(id);
            if cursor.sweep != Sweep::Synced {
                self.all_synced_at = None;
            }
            if cursor::has_finished_pass(&cursor) {
                finished_pass.push(id.clone());
            } else if state.has_caught_up(&cursor, &position)? {
                registry.wake_reconciler();
            }
        }
        if !finished_pass.is_empty() {
            let watermark = source.watermark().await?.to_string();
            let end_pass = |_: &TableId, cursor: &mut _| cursor::end_pass(cursor, &watermark);
            self.context.save(lane, &position, &finished_pass, end_pass).await?;
            // The stream may be at the watermark already, and then sends nothing to say so.
            self.buffer.wake();
        }
        self.copier.load_passes();
        Ok(())
    }

    /// Returns when changes arrive, or when the copier, an expiry or the checkpoint is due.
    async fn wait_for_work(&self) {
        let turns = [self.copier.next_turn(), self.expiry.next_turn(), self.windows.next_turn()];
        let deadline = turns.into_iter().flatten().fold(self.next_checkpoint, Instant::min);
        if deadline > Instant::now() && !self.context.registry.has_changes_to_replay() {
            let _ = timeout_at(deadline, self.buffer.wait()).await;
        }
    }
}
