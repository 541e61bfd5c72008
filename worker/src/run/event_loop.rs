//! The event loop: the stream and the copy take turns, and the catalogs are polled in between.

use std::cell::Cell;
use std::time::Duration;

use foldhash::HashMap;
use penstock_crds::state::{Sweep, TableCursor};
use tokio::time::{Instant, timeout_at};

use super::catalog_watch::CatalogWatch;
use crate::checkpoint::cursor;
use crate::config::POLL_INTERVAL;
use crate::connector::{Position, Source, Target};
use crate::context::Context;
use crate::copy::Copier;
use crate::model::{Forever, Result, TableId};
use crate::stream::{Applier, ChangeBuffer, HistoryExpiry, StreamProgress};

/// Changes wait this long for the copier, and then for the chunks that it has started.
const COPY_TURN: Duration = Duration::from_millis(400);

pub struct EventLoop<'a, S: Source, T: Target> {
    context: &'a Context<'a, S, T>,
    buffer: &'a ChangeBuffer<S::Position>,
    progress: &'a StreamProgress<S::Position>,
    catalogs: &'a CatalogWatch<'a, S, T>,
    /// Turns true once new snapshots see every transaction that the stream skips.
    may_copy: &'a Cell<bool>,
    applier: Applier<'a, S, T>,
    copier: Copier<'a, S, T>,
    expiry: HistoryExpiry<'a>,
    has_unsynced_tables: bool,
    next_poll: Instant,
}

impl<'a, S: Source, T: Target> EventLoop<'a, S, T> {
    pub fn new(
        context: &'a Context<'a, S, T>,
        buffer: &'a ChangeBuffer<S::Position>,
        progress: &'a StreamProgress<S::Position>,
        catalogs: &'a CatalogWatch<'a, S, T>,
        may_copy: &'a Cell<bool>,
        applier: Applier<'a, S, T>,
    ) -> Self {
        Self {
            context,
            buffer,
            progress,
            catalogs,
            may_copy,
            applier,
            copier: Copier::new(context),
            expiry: HistoryExpiry::new(&context.tables),
            has_unsynced_tables: true,
            next_poll: Instant::now() + POLL_INTERVAL,
        }
    }

    pub async fn run(mut self) -> Forever {
        loop {
            let began = Instant::now();
            self.has_unsynced_tables |= self.applier.take_turn(self.next_poll).await?;

            if self.has_unsynced_tables && self.may_copy.get() {
                self.copy_chunks().await?;
                self.advance_sweeps().await?;
            }

            // Expiry gets as long as the writes had, so that it keeps up with a backlog.
            let allowance = began.elapsed().min(POLL_INTERVAL);
            let checkpointer = &self.context.checkpointer;
            self.expiry.take_turn(self.applier.writer(), checkpointer, allowance).await?;

            if Instant::now() >= self.next_poll {
                self.poll_catalogs().await?;
            }
            self.wait_for_work().await;
        }
    }

    async fn copy_chunks(&mut self) -> Result<()> {
        self.copier.load_passes();
        if self.copier.next_turn().is_none() {
            return Ok(());
        }
        let turn_end = Instant::now() + COPY_TURN;
        let should_stop = || {
            let now = Instant::now();
            now >= turn_end && (now >= self.next_poll || self.buffer.has_changes())
        };
        self.copier.take_turn(should_stop).await
    }

    /// Moves each table that has finished a pass to its next state. After its last pass a table waits for
    /// the stream to pass its snapshots, and is then synced.
    async fn advance_sweeps(&mut self) -> Result<()> {
        let Context { source, tables, checkpointer, .. } = self.context;
        let mut finished_pass = Vec::new();
        let mut caught_up = Vec::new();
        self.has_unsynced_tables = false;
        for table in tables.iter() {
            let cursor = checkpointer.cursor(table.id());
            self.has_unsynced_tables |= cursor.sweep != Sweep::Synced;
            if cursor::has_finished_pass(&cursor) {
                finished_pass.push(table.id().clone());
            } else if let Sweep::CatchingUp { until } = &cursor.sweep
                && self.progress.position().covers(&until.parse()?)
            {
                caught_up.push(table.id().clone());
            }
        }

        if !finished_pass.is_empty() {
            let watermark = source.watermark().await?.to_string();
            let end_pass = |_: &TableId, cursor: &mut _| cursor::end_pass(cursor, &watermark);
            self.applier.save_checkpoint(&finished_pass, end_pass).await?;
            self.copier.load_passes();
            // The stream may be at the watermark already, and then sends nothing to say so.
            self.buffer.wake();
        }
        if !caught_up.is_empty() {
            // A table whose definition changed during its sweep must not be called synced.
            self.poll_catalogs().await?;
            self.applier
                .save_checkpoint(&caught_up, |_, cursor| cursor::mark_synced(cursor))
                .await?;
        }
        Ok(())
    }

    /// Ends the session if a definition has changed, and otherwise stores the harmless differences. Its
    /// checkpoint also lets the source discard its log while the tables are idle.
    async fn poll_catalogs(&mut self) -> Result<()> {
        let Context { checkpointer, planned_at, .. } = self.context;
        let plan = self.catalogs.replan().await?;
        let has_backlog = !self.progress.position().covers(planned_at);

        let mut updates = HashMap::default();
        for mut table in plan.tables {
            let cursor = checkpointer.cursor(table.id());
            if table.plan.is_history() && has_backlog {
                // A history reads its backlog by the names that the columns had.
                table.fingerprints = cursor.stamps.clone();
            }
            let is_recounted = cursor.target_rows != table.target_rows;
            if is_recounted {
                self.applier.forget_deletes(table.id());
            }
            if is_recounted || cursor.stamps != table.fingerprints {
                updates.insert(table.id().clone(), table);
            }
        }
        self.next_poll = Instant::now() + POLL_INTERVAL;

        let update = |id: &TableId, cursor: &mut TableCursor| {
            let table = &updates[id];
            cursor.target_rows = table.target_rows;
            if cursor.stamps != table.fingerprints {
                cursor.stamps = table.fingerprints.clone();
                cursor.stamped_at = plan.taken_at.clone();
            }
        };
        self.applier.save_checkpoint(&Vec::from_iter(updates.keys().cloned()), update).await
    }

    /// Returns when changes arrive, or when the copier, the expiry or the poll is due.
    async fn wait_for_work(&self) {
        let turns = [self.copier.next_turn(), self.expiry.next_turn()];
        let deadline = turns.into_iter().flatten().fold(self.next_poll, Instant::min);
        if deadline > Instant::now() {
            let _ = timeout_at(deadline, self.buffer.wait()).await;
        }
    }
}
