//! What a round does with the tables that are running: it holds those that have changed, and brings the
//! cursors of the others up to date.

use std::time::Duration;

use foldhash::HashMap;
use indexmap::IndexMap;
use penstock_crds::Reason;
use penstock_crds::state::{Fingerprints, Sweep, TableCursor};

use super::build::BuildJob;
use super::reconciler::Reconciler;
use super::round::Before;
use crate::checkpoint::cursor;
use crate::connector::{Position, Source, Target};
use crate::context::{Context, Lane};
use crate::model::{Result, TableId};
use crate::plan::{ObjectPlan, PlannedTable, SweepCause};
use crate::registry::{Activity, Build, Retry};

/// A table that has run for this long since it failed counts as healthy again.
const PROBATION: Duration = Duration::from_secs(10);

/// What is still needed of the plan of a table that goes on as it is.
pub struct Unchanged {
    fingerprints: Fingerprints,
    target_rows: i64,
    is_complete: bool,
    objects: ObjectPlan,
}

impl From<PlannedTable> for Unchanged {
    fn from(PlannedTable { plan, fingerprints, target_rows, objects, .. }: PlannedTable) -> Self {
        Self { fingerprints, target_rows, is_complete: plan.is_complete, objects }
    }
}

impl<S: Source, T: Target> Reconciler<'_, S, T> {
    /// Returns whether the table goes on as it is. Otherwise it is held.
    pub(super) fn check_running(&self, table: &PlannedTable, before: &Before) -> Result<bool> {
        let registry = &self.context.registry;
        let id = table.id();
        if table.can_go_on_as(registry.tables().get(id)) {
            return Ok(true);
        }
        if table.plan.is_history() {
            // A history cannot be held, so the next session reads its changes under the new plan.
            return Err(Reason::CatalogChanged
                .at(id.source(), "the source table or its history table was altered"));
        }
        // The rows may have been counted just after the stream had deleted them.
        let has_lost_rows =
            table.sweep.as_ref().is_some_and(|sweep| sweep.cause == SweepCause::TargetLostRows);
        let deleted_rows = registry.states()[id].deleted_rows - before.deleted_rows;
        if !has_lost_rows || deleted_rows <= before.target_rows / 8 {
            registry.hold(id, Retry::Now);
        }
        Ok(false)
    }

    /// Returns a job for each synced table that lacks objects, unless its plan is older than its last build.
    pub(super) fn start_builds(
        &self,
        tables: IndexMap<TableId, Unchanged>,
        before: &HashMap<TableId, Before>,
    ) -> Vec<BuildJob> {
        let Context { registry, checkpointer, .. } = self.context;
        let mut jobs = Vec::new();
        for (id, table) in tables {
            let is_idle = before[&id].build != Build::Running;
            if !table.is_complete || !is_idle || checkpointer.cursor(&id).sweep != Sweep::Synced {
                continue;
            }
            let build = if table.objects.needs_build() { Build::Running } else { Build::Done };
            if build != before[&id].build {
                registry.state_mut(&id).build = build;
            }
            if build == Build::Running {
                let version = registry.states()[&id].version;
                jobs.push(BuildJob { id, version, objects: table.objects });
            }
        }
        jobs
    }

    /// Updates the cursors of the tables that go on, and calls those that have caught up synced. A table
    /// whose definition changed during its sweep is not among them.
    pub(super) async fn store_unchanged(
        &self,
        lane: &mut Lane<S, T>,
        tables: &mut IndexMap<TableId, Unchanged>,
        before: &HashMap<TableId, Before>,
        taken_at: &str,
    ) -> Result<()> {
        let Context { registry, checkpointer, planned_at, .. } = self.context;
        let position = self.progress.position();
        let mut changed = Vec::new();
        for (id, table) in tables.iter_mut() {
            let before = &before[id];
            let cursor = checkpointer.cursor(id);
            if id.is_history() && !position.covers(planned_at) {
                // A history reads its backlog by the names that the columns had.
                table.fingerprints = cursor.stamps.clone();
            }
            if table.target_rows == before.target_rows {
                table.target_rows = cursor.target_rows;
            } else {
                let mut state = registry.state_mut(id);
                let deleted = state.deleted_rows - before.deleted_rows;
                table.target_rows = cursor::rows_expected_after(table.target_rows, deleted);
                state.unrecorded_deletes = 0;
            }
            let is_synced = before.caught_up.as_ref() == Some(&cursor.sweep);
            if is_synced
                || cursor.stamps != table.fingerprints
                || cursor.target_rows != table.target_rows
            {
                changed.push(id.clone());
            }
            let has_proved_itself = matches!(before.activity, Activity::Running { since } if since.elapsed() >= PROBATION);
            let has_failed = registry.states()[id].has_failed();
            if has_failed && (is_synced || has_proved_itself) {
                registry.state_mut(id).failures = 0;
                registry.set_problem(id, None);
            }
        }
        let update = |id: &TableId, cursor: &mut TableCursor| {
            let table = &tables[id];
            cursor.target_rows = table.target_rows;
            if cursor.stamps != table.fingerprints {
                cursor.stamps = table.fingerprints.clone();
                cursor.stamped_at = taken_at.into();
            }
            if before[id].caught_up.as_ref() == Some(&cursor.sweep) {
                cursor::mark_synced(cursor);
            }
        };
        if changed.is_empty() {
            Ok(())
        } else {
            self.context.save(lane, &position, &changed, update).await
        }
    }
}
