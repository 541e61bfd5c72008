//! Prepares one held table, and has it run again: creates or alters its target table, and begins its sweep
//! or ends its reshape.

use std::slice::from_ref;
use std::time::Duration;

use penstock_crds::Reason;
use penstock_crds::state::{TableCursor, TableEdit};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::reconciler::{Reconciler, in_slot};
use crate::checkpoint::cursor;
use crate::connector::{Snapshot, Source, SourceReader, Target};
use crate::context::Context;
use crate::isolation;
use crate::model::{Alteration, Encoding, Result, TableId};
use crate::plan::{PlannedTable, cursor_edits, target_ddl};
use crate::registry::Retry;

/// While a target table is locked, the pauses between attempts grow to this many times an attempt's
/// length. That bounds the share of the time for which the table's other readers queue behind the request.
const MAX_PAUSE_RATIO: u32 = 16;
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(10);

pub struct Job<P> {
    pub table: PlannedTable,
    /// A barrier from before the table was planned.
    pub planned_at: P,
    /// Where the source's log ended before its catalog was read.
    pub taken_at: String,
    pub control_schema: String,
    /// How many of the cursor's edits the plan accounts for. The stream may add more.
    pub planned_edits: usize,
}

impl<S: Source, T: Target> Reconciler<'_, S, T> {
    /// The steps after the wait are boxed, for the reason that [`in_slot`] gives.
    pub(super) async fn run_job(&self, mut job: Box<Job<S::Position>>) -> Result<()> {
        let id = job.table.id().clone();
        let change =
            job.table.reshape.as_ref().and_then(|reshape| reshape.describe(&job.table.plan));
        let has_other_ways = job.table.sweep.is_none()
            && job.table.alterations().iter().any(|step| step.attempts.len() > 1);
        match self.prepare(&mut job).await {
            Ok(()) => Box::pin(self.resume(*job, change)).await,
            Err(problem)
                if problem.reason == Reason::TargetIncompatible
                    && (change.is_some() || has_other_ways) =>
            {
                tracing::info!("{} will be resynced: {}", id.source(), problem.detail);
                Box::pin(self.give_up_reshape(&id)).await
            }
            Err(problem) if isolation::may_concern_one_table(&problem) => {
                let _turn = self.context.turns.take().await;
                isolation::hold(self.context, &id, problem)
            }
            Err(problem) => Err(problem),
        }
    }

    async fn prepare(&self, job: &mut Job<S::Position>) -> Result<()> {
        let registry = &self.context.registry;
        let table = &job.table;
        let was_blocked = registry.states()[table.id()].is_blocked();
        if !table.plan.is_history() && (table.sweep.is_some() || was_blocked) {
            in_slot(&self.connections, async || self.try_source_lock(table).await).await?;
        }
        for alteration in table.alterations() {
            self.alter(table, alteration, &self.connections).await?;
        }
        if let Some(key) = table.pending_key() {
            tracing::info!("adding the primary key to {}", table.plan.target);
            self.alter(table, key, &self.builds).await?;
        }
        in_slot(&self.connections, async || self.complete_target(job).await).await
    }

    /// Creates what the target table still lacks, and describes the result.
    async fn complete_target(&self, job: &mut Job<S::Position>) -> Result<()> {
        let Context { fence, registry, .. } = self.context;
        let table = &mut job.table;
        let running = registry.tables();
        let peers = running.sharing_types_with(&[&table.plan]);
        if table.target.is_none() {
            let plans = [&[&table.plan], &peers[..]].concat();
            self.target.create_tables(fence, &plans, &[&table.plan]).await?;
        }
        let has_indexes = target_ddl::add_indexes(&self.target, fence, [&*table]).await?;
        let is_altered =
            has_indexes || !table.alterations().is_empty() || table.pending_key().is_some();
        if table.target.is_some() && !is_altered {
            return Ok(());
        }
        target_ddl::settle(&self.target, &mut [table], &peers, &job.control_schema).await
    }

    /// A chunk that waited for the source table's lock would keep the stream waiting too.
    async fn try_source_lock(&self, table: &PlannedTable) -> Result<()> {
        let mut reader = self.source.open_reader(Encoding::Text).await?;
        reader.snapshot(&table.plan).await?.close().await
    }

    /// Tries for as long as the target table is locked. Each attempt takes one of the `slots`.
    async fn alter(
        &self,
        table: &PlannedTable,
        alteration: &Alteration,
        slots: &Semaphore,
    ) -> Result<()> {
        let Context { fence, registry, .. } = self.context;
        let mut pause_ratio = 2;
        loop {
            let attempt = async || {
                let began = Instant::now();
                (target_ddl::alter(&self.target, fence, table, alteration).await, began.elapsed())
            };
            let (outcome, took) = in_slot(slots, attempt).await;
            match outcome {
                Err(problem) if problem.reason == Reason::Blocked => {
                    registry.set_problem(table.id(), Some(problem))
                }
                outcome => return outcome,
            }
            sleep(MAX_PAUSE.min(took.max(SHORTEST_ATTEMPT) * pause_ratio)).await;
            pause_ratio = MAX_PAUSE_RATIO.min(pause_ratio * 2);
        }
    }

    /// A sweep has other ways to alter a column, and then corrects the values that those leave.
    async fn give_up_reshape(&self, table: &TableId) -> Result<()> {
        let mut lane = self.context.turns.take().await;
        let edit = |_: &TableId, cursor: &mut TableCursor| {
            let cause = "the target table could not be altered in place".into();
            cursor.deferred.edits.push(TableEdit::Unknown(cause));
        };
        self.context.save(&mut lane, &self.progress.position(), from_ref(table), edit).await?;
        self.context.registry.hold(table, Retry::Now);
        Ok(())
    }

    /// `change` says what the table's reshape has followed, if anything.
    async fn resume(&self, job: Job<S::Position>, change: Option<String>) -> Result<()> {
        let Context { source, registry, checkpointer, status, turns, .. } = self.context;
        let Job { table, planned_at, taken_at, planned_edits, .. } = job;
        let id = table.id().clone();
        let watermark = source.watermark().await?.to_string();
        let since = planned_at.to_string();
        let edit = |_: &TableId, cursor: &mut TableCursor| {
            cursor_edits::after_altering(cursor, &table, [&taken_at, &since], planned_edits);
            if table.sweep.is_none() {
                cursor::catch_up_until(cursor, &watermark);
            }
            if let Some(reshape) = &table.reshape {
                cursor.refetch_until = Some(watermark.clone());
                cursor::queue_passes(cursor, &reshape.fills, &reshape.prunes);
            }
        };
        let mut lane = turns.take().await;
        checkpointer.extend_horizon(Some(planned_at.clone()));
        self.context.save(&mut lane, &self.progress.position(), from_ref(&id), edit).await?;
        if let Some(change) = &change {
            status.announce_schema_change(&id, change, &watermark);
        }
        let PlannedTable { plan, target, sweep, reshape, .. } = table;
        let target = target.expect("the table has been created");
        if registry.encoding() == Encoding::Native && !target.takes_native {
            let detail = "its values cannot travel in binary, so the stream starts again in text";
            return Err(Reason::CatalogChanged.at(id.source(), detail));
        }
        let table = registry.next_version(plan, target);
        registry.resume(checkpointer.streamed(&table, &planned_at)?, sweep.is_some());
        if change.is_some() {
            registry.state_mut(&id).failures = 0;
        }
        // A suspended table has yet to show that it can be written.
        let was_waiting = registry.states()[&id].is_blocked();
        if was_waiting || id.is_history() {
            registry.set_problem(&id, None);
        }
        if !checkpointer.cursor(&id).deferred.edits.is_empty() {
            registry.hold(&id, Retry::Now);
        }
        let has_new_rows =
            sweep.is_some() || reshape.is_some_and(|reshape| !reshape.fills.is_empty());
        let must_wait = has_new_rows || !registry.states()[&id].may_copy;
        registry.state_mut(&id).may_copy = !must_wait;
        drop(lane);
        self.buffer.wake();
        if must_wait { self.allow_copy(vec![id]).await } else { Ok(()) }
    }

    /// A transaction that was open when the stream took a table up is at best partly in the stream. So
    /// the table's copy waits for such transactions to end. The stream does not wait.
    pub(super) async fn allow_copy(&self, ids: Vec<TableId>) -> Result<()> {
        let Context { source, registry, .. } = self.context;
        let tables = registry.tables();
        let waiting = Vec::from_iter(ids.iter().filter_map(|id| tables.find(id).cloned()));
        drop(tables);
        if !waiting.is_empty() {
            source
                .wait_for_open_transactions(&Vec::from_iter(
                    waiting.iter().map(|table| &*table.plan.source),
                ))
                .await?;
        }
        for table in waiting {
            if registry.states().get(table.id()).is_some_and(|state| state.version == table.version)
            {
                registry.state_mut(table.id()).may_copy = true;
            }
        }
        self.buffer.wake();
        Ok(())
    }
}
