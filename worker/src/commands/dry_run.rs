//! Tries what a stopped pipeline would write next, in target transactions that never commit.
//!
//! Only the target can say whether it accepts a row. The stall in the state store is no answer either,
//! because its cause may be gone.

use std::time::Duration;

use penstock_crds::state::{Cursors, KeyRange, Sweep};
use tokio::time::{Instant, timeout};

use crate::apply::{TableWriter, apply_writes};
use crate::batch::ChangeRouter;
use crate::checkpoint::Checkpointer;
use crate::checkpoint::cursor::{self, WriteCounts};
use crate::chunk::Throttle;
use crate::config::PipelineConfig;
use crate::connector::{
    Position, Source, SourceReader, StreamRequest, Target, TargetWriter, Transaction,
};
use crate::context::Lane;
use crate::copy::fill;
use crate::model::{Result, Table, Tables};
use crate::plan::{PipelinePlan, PlannedTable};
use crate::stream::{BUFFER_BYTES, ChangeBuffer};

/// A dry run holds locks on the target's rows, so it gives up after this long.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Returns whether it tried all that a run could have stalled on, or fails as that run would.
pub async fn try_next_writes<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    source: &S,
    target: &T,
    plan: &PipelinePlan,
    cursors: &Cursors,
) -> Result<bool> {
    // A table that is about to be swept drops its backlog.
    let continuing = plan.tables.iter().filter(|table| table.sweep.is_none());
    let ready = Vec::from_iter(continuing.filter_map(PlannedTable::ready));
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
        let has_tried_backlog = dry_run.try_backlog(&log_end).await?;
        Ok(has_every_table && has_tried_chunks && has_tried_backlog)
    };
    timeout(TIMEOUT, attempt).await.unwrap_or(Ok(false))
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
            let Lane { mut reader, mut writer } = self.open_lane().await?;
            let end = reader.chunk_end(&table.plan, &range, throttle.max_rows).await?;
            let chunk = KeyRange { after: range.after, until: end.or(range.until) };
            let mut transaction = writer.begin().await?;
            let mut counts = WriteCounts::default();
            let mut writer = self.table_writer(&mut transaction, table, &mut counts);
            fill(&mut writer, &chunk, &mut reader).await?;
            flush(&mut transaction).await?;
        }
        Ok(has_tried_all)
    }

    /// Tries the changes up to `log_end`, or as many as two batches hold.
    async fn try_backlog(&self, log_end: &S::Position) -> Result<bool> {
        let Self { source, tables, checkpointer, .. } = self;
        if checkpointer.position().covers(log_end) {
            return Ok(true);
        }
        let capture = checkpointer.cursors().slot.clone();
        let request = StreamRequest {
            capture: &capture,
            from: checkpointer.position(),
            tables: checkpointer.streamed_tables(tables)?,
            planned_at: log_end.clone(),
            encoding: tables.encoding(),
            durable: None,
        };
        let (stream, lane) = tokio::try_join!(source.open_stream(request), self.open_lane())?;
        // The log may end inside a record that an idle source is in no hurry to finish.
        source.watermark().await?;

        let buffer = ChangeBuffer::new();
        tokio::select! {
            biased;
            Err(fault) = buffer.fill_from(stream) => Err(fault.problem),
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
        buffer.wait_for_backlog(log_end).await;
        loop {
            let segment = buffer.take().await;
            bytes += segment.weight();
            let batch = router.route(self.source, &self.checkpointer, segment.changes).await?;
            for (table, writes) in batch {
                // Deleting a whole table could go on long after the dry run has given up.
                if writes.truncates() {
                    return Ok(false);
                }
                let mut counts = WriteCounts::default();
                let writer = self.table_writer(&mut transaction, table, &mut counts);
                apply_writes(writer, writes, &mut lane.reader).await?;
            }
            flush(&mut transaction).await?;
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
        &self,
        transaction: &'w mut X,
        table: &'w Table,
        counts: &'w mut WriteCounts,
    ) -> TableWriter<'w, X> {
        let may_be_stale = cursor::may_be_stale(&self.checkpointer.cursor(table.id()));
        TableWriter::new(transaction, table, may_be_stale, counts)
    }
}

/// Sends the writes that are still queued, as a transaction does before it is read from.
async fn flush(transaction: &mut impl Transaction) -> Result<()> {
    transaction.reader().await?;
    Ok(())
}
