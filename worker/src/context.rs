//! What the tasks of a running pipeline share.
//!
//! The tasks all run on one thread, so they share state through `Cell`s and `RefCell`s.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashSet;
use penstock_crds::state::TableCursor;
use penstock_crds::{PipelineSpec, Reason};
use tokio::sync::{Mutex, MutexGuard};

use crate::checkpoint::{Checkpointer, cursor};
use crate::config::PipelineConfig;
use crate::connector::{Durability, Source, Target, TargetWriter, Transaction};
use crate::model::{Encoding, Result, Table, TableId};
use crate::plan::{PipelinePlan, PlanInputs, Purpose, audit_coverage, plan_pipeline};
use crate::registry::{Registry, ViewStates};
use crate::status::{Coverage, StatusReporter};

pub struct Context<'a, S: Source, T: Target> {
    /// It has the spec as it was when the session began.
    pub config: PipelineConfig<'a>,
    /// The spec with the edits that the reconciler has taken in since.
    pub spec: RefCell<Rc<PipelineSpec>>,
    pub source: &'a S,
    pub target: &'a T,
    pub fence: &'a T::Fence,
    pub status: &'a StatusReporter,
    pub registry: Registry<'a, S::Position>,
    pub checkpointer: Checkpointer<S::Position>,
    /// Where the source's log ended when the session was planned.
    pub planned_at: S::Position,
    pub turns: Turns<S, T>,
    pub views: ViewStates,
}

impl<S: Source, T: Target> Context<'_, S, T> {
    pub fn spec(&self) -> Rc<PipelineSpec> {
        self.spec.borrow().clone()
    }

    pub fn suspends_table(&self, reason: Reason) -> bool {
        PipelineConfig { spec: &self.spec(), ..self.config }.suspends_table(reason)
    }

    pub async fn open_lane(&self) -> Result<Lane<S, T>> {
        Lane::open(self.source, self.target, Some(self.fence), self.registry.encoding()).await
    }

    /// Whether the target table may have old rows that the stream knows nothing about.
    pub fn may_be_stale(&self, table: &Table) -> bool {
        cursor::may_be_stale(&self.checkpointer.cursor(table.id()))
    }

    /// Commits the stream's `position` with an edit of some cursors, and with all that the stream has
    /// deferred up to there.
    pub async fn commit(
        &self,
        transaction: impl Transaction,
        durability: Durability,
        position: &S::Position,
        tables: &[TableId],
        mut edit: impl FnMut(&TableId, &mut TableCursor),
    ) -> Result<()> {
        let mut all = self.registry.noted_tables();
        let text = if all.is_empty() { String::new() } else { position.to_string() };
        all.retain(|noted| !tables.contains(noted));
        all.extend_from_slice(tables);
        let edit_all = |table: &TableId, cursor: &mut TableCursor| {
            self.registry.write_note(table, cursor, &text);
            if tables.contains(table) {
                edit(table, cursor);
            }
        };
        self.checkpointer.commit(transaction, durability, Some(position), &all, edit_all).await?;
        self.registry.clear_notes();
        Ok(())
    }

    /// Like [`Context::commit`], with no rows, and flushed. It does nothing if there is nothing to store or to flush.
    pub async fn save(
        &self,
        lane: &mut Lane<S, T>,
        position: &S::Position,
        tables: &[TableId],
        edit: impl FnMut(&TableId, &mut TableCursor),
    ) -> Result<()> {
        if tables.is_empty()
            && self.registry.noted_tables().is_empty()
            && *position == self.checkpointer.position()
            && self.checkpointer.is_flushed()
        {
            return Ok(());
        }
        self.commit(lane.writer.begin().await?, Durability::Flushed, position, tables, edit).await
    }

    /// Plans some tables again, or all, on the given connections.
    pub async fn replan(
        &self,
        source: &S,
        target: &T,
        only: Option<&HashSet<TableId>>,
    ) -> Result<PipelinePlan> {
        let cursors = self.checkpointer.snapshot();
        let running = &self.registry.tables();
        let config = PipelineConfig { spec: &self.spec(), ..self.config };
        let inputs = PlanInputs::while_running(config, source, target, &cursors);
        plan_pipeline(PlanInputs { purpose: Purpose::Reconcile { running }, only, ..inputs }).await
    }

    /// Reports what a plan of every table leaves out.
    pub async fn audit(&self, source: &S, target: &T, plan: &PipelinePlan) -> Result<Coverage> {
        let config = PipelineConfig { spec: &self.spec(), ..self.config };
        let coverage = audit_coverage(config, source, target, plan).await?;
        self.status.report_coverage(&coverage);
        Ok(coverage)
    }
}

/// The stream's lane. Whoever has it may write, and may change which tables run. So a table is never
/// held, resumed or removed in the middle of a batch or a chunk.
pub struct Turns<S: Source, T: Target> {
    lane: Mutex<Lane<S, T>>,
    waiting: Cell<usize>,
}

impl<S: Source, T: Target> Turns<S, T> {
    pub fn new(lane: Lane<S, T>) -> Self {
        Self { lane: Mutex::new(lane), waiting: Cell::new(0) }
    }

    pub async fn take(&self) -> MutexGuard<'_, Lane<S, T>> {
        self.waiting.update(|count| count + 1);
        let lane = self.lane.lock().await;
        self.waiting.update(|count| count - 1);
        lane
    }

    /// Whether another task is waiting for its turn.
    pub fn is_wanted(&self) -> bool {
        self.waiting.get() > 0
    }
}

/// A connection to each database. The stream has one lane, and a copy has several.
pub struct Lane<S: Source, T: Target> {
    pub reader: S::Reader,
    pub writer: T::Writer,
}

impl<S: Source, T: Target> Lane<S, T> {
    /// A lane without a fence is for a dry run, and cannot commit.
    pub async fn open(
        source: &S,
        target: &T,
        fence: Option<&T::Fence>,
        encoding: Encoding,
    ) -> Result<Self> {
        let (reader, writer) =
            tokio::try_join!(source.open_reader(encoding), target.open_writer(fence))?;
        Ok(Self { reader, writer })
    }
}
