//! One round of the reconciler: plans some tables again, and acts on what each needs.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use penstock_crds::state::{Sweep, TableCursor};
use penstock_crds::{Problem, Reason};
use tokio::time::Instant;

use super::build::BuildJob;
use super::job::Job;
use super::reconciler::Reconciler;
use crate::connector::{Source, Target};
use crate::context::Context;
use crate::isolation;
use crate::model::{Result, TableId};
use crate::plan::{PipelinePlan, PlannedTable, cursor_edits, estimate_prunes};
use crate::registry::{Activity, Build, Retry};

pub enum Work<P> {
    Prepare(Box<Job<P>>),
    Build(Box<BuildJob>),
}

pub enum Failure {
    /// The planner failed, and nothing has been changed.
    Planning(Problem),
    Other(Problem),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

/// A table as it was before the catalogs were read. The stream goes on meanwhile.
pub struct Before {
    pub activity: Activity,
    pub build: Build,
    /// Whether the table was held, and its time had come.
    is_due: bool,
    /// The table's phase, if the stream had caught up with it.
    pub caught_up: Option<Sweep>,
    edits: usize,
    pub deleted_rows: i64,
    pub target_rows: i64,
}

impl<S: Source, T: Target> Reconciler<'_, S, T> {
    /// A poll plans every table that the spec selects.
    pub(super) async fn run_round(&self, is_poll: bool) -> Result<Vec<Work<S::Position>>, Failure> {
        let before = self.note_tables(is_poll)?;
        if before.is_empty() && !is_poll {
            return Ok(Vec::new());
        }
        // The stream skips a swept table's changes before this position, so the plan has to be newer.
        let has_due_tables = before.values().any(|table| table.is_due);
        let barrier = if has_due_tables { Some(self.source.barrier().await?) } else { None };
        let only = (!is_poll).then(|| HashSet::from_iter(before.keys().cloned()));
        let planning = self.context.replan(&self.source, &self.target, only.as_ref());
        let mut plan = planning.await.map_err(Failure::Planning)?;
        if let Some(lost) = &plan.lost_position {
            return Err(Reason::CatalogChanged.at(&lost.object, &lost.detail).into());
        }
        if S::LOGS_COLUMN_EDITS {
            self.confirm_renames(&plan, &before).await?;
        }
        let is_due =
            |table: &PlannedTable| before.get(table.id()).is_some_and(|table| table.is_due);
        let due = plan.tables.iter().filter(|table| is_due(table));
        for estimate in
            estimate_prunes(&self.source, &self.target, due).await.map_err(Failure::Planning)?
        {
            if let Err(problem) = estimate.check(&self.context.spec()) {
                plan.fail(&estimate.table, problem);
            }
        }
        // A table that is being altered may look like anything.
        let is_preparing = |id: &TableId| {
            before.get(id).is_some_and(|table| table.activity == Activity::Preparing)
        };
        let excused = plan
            .excuse(|id, problem| is_preparing(id) || self.context.suspends_table(problem.reason));
        let mut plan = plan.require_no_problems()?;
        let is_complete = !excused.iter().any(|(id, _)| is_preparing(id));
        self.drop_tables(&plan, &before, excused).await?;
        if is_poll && is_complete {
            self.finish_poll(&mut plan, &before).await?;
        }
        if S::LOGS_COLUMN_EDITS && has_due_tables {
            self.wait_for_stream().await?;
        }
        Ok(self.act(plan, &before, barrier).await?)
    }

    /// Returns the tables that the round is about.
    fn note_tables(&self, is_poll: bool) -> Result<HashMap<TableId, Before>> {
        let Context { registry, checkpointer, .. } = self.context;
        let (now, position) = (Instant::now(), self.progress.position());
        let no_cursor = TableCursor::default();
        let mut tables = HashMap::default();
        for (id, state) in registry.states().iter() {
            let cursor = checkpointer.find_cursor(id);
            let cursor = cursor.as_deref().unwrap_or(&no_cursor);
            let is_caught_up = state.has_caught_up(cursor, &position)?;
            let table = Before {
                activity: state.activity,
                build: state.build,
                is_due: matches!(state.activity, Activity::Held { until: Some(time) } if time <= now),
                caught_up: is_caught_up.then(|| cursor.sweep.clone()),
                edits: cursor.deferred.edits.len(),
                deleted_rows: state.deleted_rows,
                target_rows: cursor.target_rows,
            };
            let may_build =
                state.build == Build::Due && state.is_running() && cursor.sweep == Sweep::Synced;
            if is_poll || table.is_due || is_caught_up || may_build {
                tables.insert(id.clone(), table);
            }
        }
        Ok(tables)
    }

    /// Retires the tables that are no longer selected, and suspends those that cannot be planned.
    async fn drop_tables(
        &self,
        plan: &PipelinePlan,
        before: &HashMap<TableId, Before>,
        failing: Vec<(TableId, Problem)>,
    ) -> Result<()> {
        let Context { registry, checkpointer, turns, .. } = self.context;
        let planned = HashSet::from_iter(plan.tables.iter().map(PlannedTable::id));
        let is_gone =
            |id: &&TableId| !planned.contains(id) && failing.iter().all(|(other, _)| other != *id);
        let is_idle =
            |id: &TableId| before.get(id).is_none_or(|table| table.activity != Activity::Preparing);
        let gone = Vec::from_iter(before.keys().filter(is_gone).filter(|id| is_idle(id)).cloned());
        // The cursor of a target table that two entries ask for belongs to the one that has it.
        let has_cursor = |id: &TableId| {
            let source = id.source().to_string();
            checkpointer.find_cursor(id).is_some_and(|cursor| cursor.stamps.source == source)
        };
        if !gone.is_empty() {
            let mut lane = turns.take().await;
            let retired = Vec::from_iter(gone.iter().filter(|id| has_cursor(id)).cloned());
            let retire = |_: &TableId, cursor: &mut TableCursor| cursor.sweep = Sweep::Retired;
            self.context.save(&mut lane, &self.progress.position(), &retired, retire).await?;
            for id in &gone {
                tracing::info!(
                    "{} is gone from the source or the spec, and its target table stays as it is",
                    id.source()
                );
                registry.remove(id);
            }
            self.has_spare_captures.set(true);
        }
        for (id, problem) in failing.into_iter().filter(|(id, _)| is_idle(id)) {
            if registry.tables().find(&id).is_some() {
                isolation::unwatch(self.context, &mut *turns.take().await, &id).await?;
                self.has_spare_captures.set(true);
            }
            registry.hold(&id, Retry::AtNextPoll);
            registry.set_problem(&id, Some(problem));
        }
        Ok(())
    }

    /// A rename that would expose a column may be undone later in the log, so it counts only once the
    /// stream has had its say.
    async fn confirm_renames(
        &self,
        plan: &PipelinePlan,
        before: &HashMap<TableId, Before>,
    ) -> Result<(), Failure> {
        for table in &plan.failing {
            if table.problems.iter().any(|problem| problem.reason == Reason::ExcludedColumnRenamed)
            {
                self.wait_for_stream().await?;
                if before
                    .get(&table.id)
                    .is_some_and(|before| before.edits != self.count_edits(&table.id))
                {
                    let problem =
                        Reason::CatalogChanged.at(table.id.source(), "it was altered again");
                    return Err(Failure::Planning(problem));
                }
            }
        }
        Ok(())
    }

    fn count_edits(&self, table: &TableId) -> usize {
        let cursor = self.context.checkpointer.find_cursor(table);
        cursor.map_or(0, |cursor| cursor.deferred.edits.len())
    }

    /// Returns once the stream has reported all the DDL that the plan may have seen in the catalog.
    async fn wait_for_stream(&self) -> Result<()> {
        self.progress.wait_for(&self.source.log_end().await?).await;
        Ok(())
    }

    /// Holds the running tables that have changed, stores the harmless differences of the others, and
    /// returns a job for each table that was due.
    async fn act(
        &self,
        plan: PipelinePlan,
        before: &HashMap<TableId, Before>,
        barrier: Option<S::Position>,
    ) -> Result<Vec<Work<S::Position>>> {
        let Context { registry, status, turns, .. } = self.context;
        let mut lane = turns.take().await;
        let mut unchanged = IndexMap::new();
        let mut jobs = Vec::new();
        for table in plan.tables {
            let Some(before) = before.get(table.id()) else { continue };
            let id = table.id().clone();
            if registry.states().get(&id).is_none_or(|state| state.activity != before.activity) {
                continue;
            }
            match (before.activity, &barrier) {
                (Activity::Running { .. }, _) if self.check_running(&table, before)? => {
                    unchanged.insert(id, table.into());
                }
                (Activity::Held { .. }, Some(barrier)) if before.is_due => {
                    let edits = self.count_edits(&id);
                    if !table.is_captured() {
                        registry.hold(&id, Retry::AtNextPoll);
                    } else if edits == before.edits {
                        jobs.push(Job {
                            table,
                            planned_at: barrier.clone(),
                            taken_at: plan.taken_at.clone(),
                            control_schema: plan.control_schema.clone(),
                            planned_edits: edits,
                        });
                    }
                }
                _ => {}
            }
        }
        self.store_unchanged(&mut lane, &mut unchanged, before, &plan.taken_at).await?;
        let builds = self.start_builds(unchanged, before);
        let planned =
            HashMap::from_iter(jobs.iter().map(|job| (job.table.id().clone(), &job.table)));
        let prepare = |id: &TableId, cursor: &mut _| {
            cursor_edits::before_altering(cursor, planned[id], &plan.taken_at)
        };
        let ids = Vec::from_iter(planned.keys().cloned());
        if !ids.is_empty() || !registry.noted_tables().is_empty() {
            self.context.save(&mut lane, &self.progress.position(), &ids, prepare).await?;
        }
        for Job { table, .. } in &jobs {
            registry.begin_preparing(table.id());
            // A first failure may be how the need for a resync shows. Later attempts would announce it again.
            let is_news = !table.plan.is_history() && registry.states()[table.id()].failures <= 1;
            if let Some(sweep) = table.sweep.as_ref().filter(|_| is_news) {
                status.announce_sweep(sweep.cause.announcement(table.id()), &plan.taken_at);
            }
        }
        let jobs = jobs.into_iter().map(|job| Work::Prepare(job.into()));
        Ok(jobs.chain(builds.into_iter().map(|job| Work::Build(job.into()))).collect())
    }
}
