//! Tries what a stopped pipeline would write next, in target transactions that never commit.
//!
//! Only the target can say whether it accepts a row. The stall in the state store is no answer either,
//! because its cause may be gone.

use std::time::Duration;

use futures::TryStreamExt;
use penstock_crds::state::{Cursors, KeyRange, Sweep};
use penstock_crds::{Problem, Reason};
use tokio::time::{Instant, timeout};

use super::rejected_row::{is_rejection, try_rows};
use crate::apply::{TableWriter, Written, apply_writes, flush};
use crate::batch::{ChangeRouter, Writes};
use crate::checkpoint::Checkpointer;
use crate::checkpoint::cursor;
use crate::chunk::{Throttle, WideRows};
use crate::config::PipelineConfig;
use crate::connector::{
    Position, Snapshot, Source, SourceReader, StreamRequest, TableUpdates, Target, TargetWriter,
    Transaction,
};
use crate::context::Lane;
use crate::copy::fill;
use crate::model::{Result, Row, Table, TableMode, Tables};
use crate::plan::{PipelinePlan, PlannedTable};
use crate::registry::DeferredKeys;
use crate::stream::{BUFFER_BYTES, ChangeBuffer};

/// A dry run holds locks on the target's rows, so it gives up after this long.
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// No worker is running, so every table and the backlog can be tried.
    Everything,
    /// A worker is writing all but these target tables, which it has suspended.
    Suspended(&'a [&'a str]),
}

/// Returns whether it tried all that a run could have stalled on, or fails as that run would.
pub async fn try_next_writes<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    source: &S,
    target: &T,
    plan: &PipelinePlan,
    cursors: &Cursors,
    scope: Scope<'_>,
) -> Result<bool> {
    // A table that is about to be swept drops its backlog.
    let continuing =
        plan.tables.iter().filter(|table| table.sweep.is_none() && table.reshape.is_none());
    let is_in_scope = |table: &&PlannedTable| match scope {
        Scope::Everything => true,
        Scope::Suspended(targets) => targets.contains(&table.plan.target.to_string().as_str()),
    };
    let ready = Vec::from_iter(continuing.filter(is_in_scope).filter_map(PlannedTable::ready));
    if ready.is_empty() {
        return Ok(false);
    }
    let has_every_table = ready.len() == plan.tables.len();
    let checkpointer = Checkpointer::new(cursors.clone())?;
    let log_end: S::Position = plan.taken_at.parse()?;
    let throttle = Throttle::new(config.spec.copy.as_ref(), Instant::now());

    let dry_run = DryRun { source, target, tables: Tables::new(ready), checkpointer };
    let attempt = async {
        let has_tried_chunks = dry_run.try_chunks(&throttle).await?;
        let has_tried_keys = dry_run.try_deferred_keys().await?;
        let has_tried_backlog =
            matches!(scope, Scope::Everything) && dry_run.try_backlog(&log_end).await?;
        Ok(has_every_table && has_tried_chunks && has_tried_keys && has_tried_backlog)
    };
    match timeout(TIMEOUT, attempt).await {
        // A run would go on in text.
        Ok(Err(Problem { reason: Reason::BinaryRefused, .. })) | Err(_) => Ok(false),
        Ok(outcome) => outcome,
    }
}

struct DryRun<'a, S: Source, T> {
    source: &'a S,
    target: &'a T,
    tables: Tables,
    checkpointer: Checkpointer<S::Position>,
}

impl<S: Source, T: Target> DryRun<'_, S, T> {
    /// Tries the next chunk of each range that the copier's lanes could have been working on.
    async fn try_chunks(&self, throttle: &Throttle) -> Result<bool> {
        let mut waiting = Vec::new();
        for table in self.tables.iter() {
            if let Sweep::Filling { ranges } = &self.checkpointer.cursor(table.id()).sweep {
                waiting.extend(ranges.iter().map(|range| (table, range.clone())));
            }
        }
        waiting.truncate(throttle.parallelism + 1);

        let mut has_tried_all = true;
        for (table, range) in waiting {
            if table.plan.is_keyless() {
                // Such a table is copied whole, and that may lock it on the source.
                has_tried_all = false;
                continue;
            }
            let mut reader = self.source.open_reader(table.encoding).await?;
            let end = reader.chunk_end(&table.plan, &range, throttle.max_rows).await?;
            let chunk = KeyRange { until: end.or(range.until), ..range };
            match self.try_chunk(table, &chunk).await {
                Err(problem) if is_rejection(&problem) => {
                    let mut snapshot = reader.snapshot(&table.plan).await?;
                    let keys =
                        snapshot.rows_in(&chunk).await?.map_ok(|row| table.key_of(&row).detached());
                    let keys: Vec<Row> = keys.try_collect().await?;
                    snapshot.close().await?;
                    try_rows(self.source, self.target, &self.tables, table, &keys).await?;
                    return Err(problem);
                }
                outcome => outcome?,
            }
        }
        Ok(has_tried_all)
    }

    async fn try_chunk(&self, table: &Table, chunk: &KeyRange) -> Result<()> {
        let Lane { mut reader, mut writer } = self.open_lane().await?;
        let mut transaction = writer.begin().await?;
        let mut written = Written::default();
        fill(
            &mut self.table_writer(&mut transaction, table, &mut written),
            chunk,
            None,
            &mut reader,
            &mut WideRows::default().permit(table.id()).await,
        )
        .await?;
        flush(&mut transaction).await
    }

    /// Tries the rows that changed while their tables were held.
    async fn try_deferred_keys(&self) -> Result<bool> {
        let mut has_tried_all = true;
        for table in self.tables.iter() {
            let keys = DeferredKeys::load(&self.checkpointer.cursor(table.id()).deferred, table);
            match keys {
                Some(keys) if keys.is_empty() => {}
                Some(keys) => {
                    try_rows(self.source, self.target, &self.tables, table, &keys.last(usize::MAX))
                        .await?
                }
                None => has_tried_all = false,
            }
        }
        Ok(has_tried_all)
    }

    /// Tries the changes up to `log_end`, or as many as two batches hold.
    async fn try_backlog(&self, log_end: &S::Position) -> Result<bool> {
        let Self { source, tables, checkpointer, .. } = self;
        if checkpointer.position().covers(log_end) {
            return Ok(true);
        }
        let capture = checkpointer.cursors().slot().to_owned();
        let mut streamed = Vec::new();
        for table in tables.iter() {
            let mut one = checkpointer.streamed(table, log_end)?;
            // If a logged row is refused, a run goes by the row that the source has now.
            if table.plan.mode == TableMode::Keyed {
                one.refetch_until = Some(log_end.clone());
            }
            streamed.push(one);
        }
        let request = StreamRequest {
            capture: &capture,
            from: checkpointer.position(),
            tables: streamed,
            updates: TableUpdates::new(),
            encoding: tables.encoding(),
            durable: None,
        };
        let (stream, lane) = tokio::try_join!(source.open_stream(request), self.open_lane())?;
        // The log may end inside a record that an idle source is in no hurry to finish.
        source.watermark().await?;

        let buffer = ChangeBuffer::new();
        tokio::select! {
            biased;
            Err(problem) = buffer.fill_from(stream) => Err(problem),
            applied = self.apply_backlog(&buffer, lane, log_end) => applied,
        }
    }

    async fn apply_backlog(
        &self,
        buffer: &ChangeBuffer<S::Position>,
        mut lane: Lane<S, T>,
        log_end: &S::Position,
    ) -> Result<bool> {
        let mut router = ChangeRouter::new(&self.tables);
        let mut transaction = lane.writer.begin().await?;
        let mut bytes = 0;
        loop {
            let segment = buffer.take().await;
            bytes += segment.weight();
            let batch = router
                .route(self.source, &self.checkpointer, &segment.changes)
                .await
                .map_err(|fault| fault.problem)?;
            for (table, writes) in batch {
                // Deleting a whole table could go on long after the dry run has given up.
                if writes.truncates() {
                    return Ok(false);
                }
                let keys = match &writes {
                    Writes::Keyed(writes) => writes.refetches.clone(),
                    Writes::Keyless(_) | Writes::History(_) => Vec::new(),
                };
                let mut written = Written::default();
                let mut writer = self.table_writer(&mut transaction, table, &mut written);
                let outcome = match apply_writes(&mut writer, writes, &mut lane.reader).await {
                    Ok(_) => flush(&mut transaction).await,
                    Err(problem) => Err(problem),
                };
                if let Err(problem) = outcome {
                    // The search needs the rows that this transaction has locked.
                    drop(transaction);
                    drop(lane);
                    if is_rejection(&problem) {
                        try_rows(self.source, self.target, &self.tables, table, &keys).await?;
                    }
                    return Err(problem);
                }
            }
            if segment.end.is_some_and(|end| end.covers(log_end) || bytes > 2 * BUFFER_BYTES) {
                return Ok(true);
            }
        }
    }

    /// Closing the lane rolls its transaction back.
    async fn open_lane(&self) -> Result<Lane<S, T>> {
        Lane::open(self.source, self.target, None, self.tables.encoding()).await
    }

    fn table_writer<'w, X: Transaction>(
        &'w self,
        transaction: &'w mut X,
        table: &'w Table,
        written: &'w mut Written,
    ) -> TableWriter<'w, X> {
        let may_be_stale = cursor::may_be_stale(&self.checkpointer.cursor(table.id()));
        TableWriter::new(transaction, &self.tables, table, may_be_stale, written)
    }
}
