//! Runs the chunks of every table that is being swept, on several lanes.
//!
//! The stream applies nothing during the copier's turn. Otherwise a chunk could commit after a change
//! that is newer than its snapshot, and bring an old row back.

use futures::future::try_join_all;
use penstock_crds::state::{Sweep, TableCursor};
use tokio::time::Instant;

use super::fill::fill;
use super::keyless::replace_all_rows;
use super::prune::prune;
use crate::apply::TableWriter;
use crate::checkpoint::cursor::{self, WriteCounts};
use crate::chunk::{Chunk, ChunkScheduler, Pass, Ranges};
use crate::connector::{Source, SourceReader, Target, TargetWriter, Transaction};
use crate::context::{Context, Lane};
use crate::model::{Result, Side, TableId};

pub struct Copier<'a, S: Source, T: Target> {
    context: &'a Context<'a, S, T>,
    scheduler: ChunkScheduler<'a>,
    lanes: Vec<Lane<S, T>>,
}

impl<'a, S: Source, T: Target> Copier<'a, S, T> {
    pub fn new(context: &'a Context<'a, S, T>) -> Self {
        let scheduler = ChunkScheduler::new(context.config.spec.copy.as_ref());
        Self { context, scheduler, lanes: Vec::new() }
    }

    /// Takes up the passes that the cursors have under way. To be called between turns.
    pub fn load_passes(&mut self) {
        let mut passes = Vec::new();
        for table in self.context.tables.iter() {
            let cursor = self.context.checkpointer.cursor(table.id());
            let (side, ranges) = match &cursor.sweep {
                Sweep::Filling { ranges } => (Side::Source, ranges),
                Sweep::Pruning { ranges } => (Side::Target, ranges),
                _ => continue,
            };
            // Two open chunks could not see, and so could not evict, each other's unique values.
            let is_serial = !table.target.unique_keys.is_empty();
            passes.push(Pass { table, side, ranges: Ranges::new(ranges.clone()), is_serial });
        }
        self.scheduler.set_passes(passes);
        if self.next_turn().is_none() {
            self.lanes.clear();
        }
    }

    /// When it next wants a turn, if any chunk is left to do.
    pub fn next_turn(&self) -> Option<Instant> {
        self.scheduler.next_start()
    }

    /// Starts chunks until it `should_stop`, and returns when they have all committed.
    pub async fn take_turn(&mut self, should_stop: impl Fn() -> bool) -> Result<()> {
        let Self { context, scheduler, lanes } = self;
        while lanes.len() < scheduler.parallelism() {
            lanes.push(context.open_lane().await?);
        }
        let work = lanes.iter_mut().map(async |lane| {
            while let Some(chunk) =
                scheduler.claim(&mut lane.reader, lane.writer.reader(), &should_stop).await?
            {
                copy_chunk(context, scheduler, lane, chunk).await?;
            }
            Result::<()>::Ok(())
        });
        try_join_all(work).await?;
        Ok(())
    }
}

/// Commits one chunk, together with its table's cursor.
#[tracing::instrument(
    name = "chunk",
    level = "debug",
    skip_all,
    fields(table = %chunk.table.plan.target, walks = %chunk.side),
    err(level = "debug")
)]
async fn copy_chunk<'a, S: Source, T: Target>(
    context: &Context<'_, S, T>,
    scheduler: &ChunkScheduler<'a>,
    lane: &mut Lane<S, T>,
    chunk: Chunk<'a>,
) -> Result<()> {
    let started = Instant::now();
    let table = chunk.table;
    let mut transaction = lane.writer.begin().await?;
    let mut counts = WriteCounts::default();
    let mut writer =
        TableWriter::new(&mut transaction, table, context.may_be_stale(table), &mut counts);

    let mut rows_found = 0;
    let mut copied_from = None;
    if table.plan.is_keyless() {
        copied_from =
            Some(replace_all_rows(&mut writer, &mut lane.reader, context.config.spec).await?);
    } else if chunk.side == Side::Source {
        rows_found = fill(&mut writer, &chunk.range, &mut lane.reader).await?;
    } else {
        rows_found = prune(&mut writer, &chunk.range, &mut lane.reader).await?;
    }
    let rows_read = scheduler.measure(&chunk, rows_found, started.elapsed());

    let advance = |_: &TableId, cursor: &mut TableCursor| {
        if let Sweep::Filling { ranges } | Sweep::Pruning { ranges } = &mut cursor.sweep {
            *ranges = scheduler.finish(&chunk);
        }
        cursor.rows_read += rows_read as i64;
        cursor.copied_from = copied_from.clone();
        if copied_from.is_some() {
            // Every old row has been deleted, so there is nothing to prune.
            cursor.began_with_rows = false;
        }
        cursor::add_counts(cursor, &counts);
    };
    // The queued writes finish first, because the other lanes wait while this one commits.
    transaction.check_fence().await?;
    context.checkpointer.extend_horizon(lane.reader.horizon());
    context.checkpointer.commit(transaction, None, std::slice::from_ref(table.id()), advance).await
}
