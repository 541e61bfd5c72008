//! Runs the chunks of every table that is being swept, on several lanes.
//!
//! Meanwhile the stream writes only to the tables that have no open chunk (`registry/exclusion.rs`).

use std::cell::RefCell;

use futures::future::try_join_all;
use penstock_crds::state::{Sweep, TableCursor};
use penstock_crds::{CopySpec, Problem};
use tokio::time::Instant;

use super::fill::fill;
use super::keyless::replace_all_rows;
use super::parents::{note_moved_parents, waiting_for_parents};
use super::prune::prune;
use crate::apply::{TableWriter, Written};
use crate::checkpoint::cursor;
use crate::chunk::{Chunk, ChunkScheduler, Pass, Ranges};
use crate::connector::{Durability, Source, SourceReader, Target, TargetWriter, Transaction};
use crate::context::{Context, Lane};
use crate::isolation;
use crate::model::{Fault, Result, Side, TableId};

pub struct Copier<'a, S: Source, T: Target> {
    context: &'a Context<'a, S, T>,
    /// What the spec said when the scheduler was made.
    limits: Option<CopySpec>,
    scheduler: ChunkScheduler,
    lanes: Vec<Lane<S, T>>,
}

impl<'a, S: Source, T: Target> Copier<'a, S, T> {
    pub fn new(context: &'a Context<'a, S, T>) -> Self {
        let limits = context.spec().copy.clone();
        let scheduler = ChunkScheduler::new(limits.as_ref());
        Self { context, limits, scheduler, lanes: Vec::new() }
    }

    /// Takes up the passes that the cursors have under way. To be called between turns.
    pub fn load_passes(&mut self) {
        if self.context.spec().copy != self.limits {
            *self = Self::new(self.context);
        }
        let mut passes = Vec::new();
        let tables = self.context.registry.tables();
        let states = self.context.registry.states();
        let waiting = waiting_for_parents(self.context, &tables);
        for table in tables.iter() {
            let state = &states[table.id()];
            if !state.is_running() || !state.may_copy || waiting.contains(table.id()) {
                continue;
            }
            let cursor = self.context.checkpointer.cursor(table.id());
            let (side, ranges) = match &cursor.sweep {
                Sweep::Filling { ranges } => (Side::Source, ranges),
                Sweep::Pruning { ranges } => (Side::Target, ranges),
                _ => continue,
            };
            // Two open chunks could not see, and so could not evict, each other's unique values.
            let is_serial = !table.target.unique_keys.is_empty();
            passes.push(Pass {
                table: table.clone(),
                side,
                ranges: Ranges::new(ranges.clone()),
                is_serial,
            });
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

    /// While changes are arriving, chunks are kept short.
    pub fn set_stream_busy(&mut self, is_busy: bool) {
        self.scheduler.set_stream_busy(is_busy);
    }

    /// Starts chunks until it `should_stop` or one fails, and returns when the others have committed.
    /// It returns the tables whose chunks have failed, which have to be set aside.
    pub async fn take_turn(
        &mut self,
        should_stop: impl Fn() -> bool,
    ) -> Result<Vec<(TableId, Problem)>> {
        let Self { context, scheduler, lanes, .. } = self;
        while lanes.len() < scheduler.parallelism() {
            lanes.push(context.open_lane().await?);
        }
        let failures = RefCell::new(Vec::new());
        let should_stop = || should_stop() || !failures.borrow().is_empty();
        let work = std::mem::take(lanes).into_iter().map(async |mut lane| {
            match copy_chunks(context, scheduler, &mut lane, &should_stop).await {
                Ok(is_usable) => Ok(is_usable.then_some(lane)),
                Err(Fault { problem, table: Some(table) })
                    if isolation::may_concern_one_table(&problem) =>
                {
                    failures.borrow_mut().push((table, problem));
                    // Closing the lane rolls its transaction back.
                    Ok(None)
                }
                Err(fault) => Err(fault.problem),
            }
        });
        lanes.extend(try_join_all(work).await?.into_iter().flatten());
        Ok(failures.take())
    }
}

/// Returns `false` if the lane has to be closed.
async fn copy_chunks<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    scheduler: &ChunkScheduler,
    lane: &mut Lane<S, T>,
    should_stop: impl Fn() -> bool,
) -> Result<bool, Fault> {
    while let Some(chunk) =
        scheduler.claim(&mut lane.reader, lane.writer.reader(), &should_stop).await?
    {
        if !copy_chunk(context, scheduler, lane, chunk).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Commits one chunk, together with its table's cursor. Returns `false` if the lane has to be closed,
/// because it has met very large rows or its table is held. The chunk may then have been given up.
#[tracing::instrument(
    name = "chunk",
    level = "debug",
    skip_all,
    fields(table = %chunk.table.plan.target, walks = %chunk.side),
    err(level = "debug")
)]
async fn copy_chunk<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    scheduler: &ChunkScheduler,
    lane: &mut Lane<S, T>,
    chunk: Chunk,
) -> Result<bool, Fault> {
    let table = &*chunk.table;
    let is_fill = chunk.side == Side::Source && !table.plan.is_keyless();
    let mut permit = if is_fill { Some(scheduler.permit(&chunk).await) } else { None };
    let Some(_open) = context.registry.open_chunk(table.id()).await else { return Ok(false) };
    let started = Instant::now();
    let of_table = || Fault::of(table.id());
    let mut transaction = lane.writer.begin().await?;
    let tables = context.registry.tables();
    let mut written = Written::default();
    let mut writer = TableWriter::new(
        &mut transaction,
        &tables,
        table,
        context.may_be_stale(table),
        &mut written,
    );
    let mut rows_found = 0;
    let mut is_pruned = false;
    let mut copied_from = None;
    if table.plan.is_keyless() {
        let is_limited = !context.checkpointer.cursor(table.id()).follows_source;
        let spec = context.spec();
        let copying = replace_all_rows(&mut writer, &mut lane.reader, is_limited.then_some(&*spec));
        copied_from = Some(copying.await.map_err(of_table())?);
    } else if let Some(permit) = &mut permit {
        let checksum_rows = writer.may_be_stale.then(|| scheduler.checksum_rows(&chunk)).flatten();
        let filling = fill(&mut writer, &chunk.range, checksum_rows, &mut lane.reader, permit);
        let Some(filled) = filling.await.map_err(of_table())? else { return Ok(false) };
        (rows_found, is_pruned) = (filled.rows, filled.is_pruned);
        if checksum_rows.is_some() && !is_pruned {
            scheduler.pause_checksums(&chunk);
        }
    } else {
        rows_found = prune(&mut writer, &chunk.range, &mut lane.reader).await.map_err(of_table())?;
    }
    // The queued writes finish first. They count towards the chunk's time, and the other lanes wait
    // while this one commits.
    transaction.check_fence().await.map_err(of_table())?;
    let rows_read = scheduler.measure(&chunk, rows_found, started.elapsed());

    let Written { counts, moves, .. } = written;
    let mut edited = vec![table.id().clone()];
    if !moves.is_empty() {
        edited.extend_from_slice(tables.children_of(table.id()));
    }
    let advance = |id: &TableId, cursor: &mut TableCursor| {
        if id != table.id() {
            return note_moved_parents(cursor, &counts);
        }
        if let Sweep::Filling { ranges } | Sweep::Pruning { ranges } = &mut cursor.sweep {
            *ranges = scheduler.finish(&chunk);
        }
        cursor.rows_read += rows_read as i64;
        cursor.is_pruned_so_far &= is_pruned;
        cursor.copied_from = copied_from.clone();
        if copied_from.is_some() {
            // Every old row has been deleted, so there is nothing to prune.
            cursor.began_with_rows = false;
        }
        cursor::add_counts(cursor, &counts);
    };
    context.registry.count_deletes(table.id(), counts.deleted, counts.deleted);
    context.checkpointer.extend_horizon(lane.reader.horizon());
    context.checkpointer.commit(transaction, Durability::Unflushed, None, &edited, advance).await?;
    Ok(!permit.is_some_and(|permit| permit.has_had_wide_rows()))
}
