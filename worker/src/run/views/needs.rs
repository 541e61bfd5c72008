//! Decides which phase a view is in, and what has to be done for it next.

use std::time::Duration;

use penstock_crds::state::Sweep;
use penstock_crds::{ViewMode, ViewPhase};
use tokio::time::Instant;

use crate::connector::{Position, Source, Target};
use crate::context::Context;
use crate::model::{TableId, digest};
use crate::plan::may_read;
use crate::registry::ViewState;
use crate::stream::StreamProgress;

/// Before a cutover, a full view is refreshed until that begins this long after the last change has arrived.
const LAST_WRITES: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// Its query has been refused.
    Plan,
    Build,
    /// It is a full view whose interval has passed.
    Refresh,
    /// The planner has had one of its mirrors swept. Commits maintain the view through any other resync.
    Audit,
}

pub struct Needs<'a, S: Source, T: Target> {
    pub context: &'a Context<'a, S, T>,
    pub progress: &'a StreamProgress<S::Position>,
}

impl<S: Source, T: Target> Needs<'_, S, T> {
    pub fn assess(&self, view: &ViewState, all: &[ViewState]) -> (ViewPhase, Option<Need>) {
        let (phase, need) = self.assess_healthy(view, all);
        match &view.failure {
            Some((problem, retry)) if phase != ViewPhase::Synced => {
                let phase =
                    if problem.reason.is_transient() { phase } else { ViewPhase::Suspended };
                (phase, need.filter(|_| Instant::now() >= *retry))
            }
            _ => (phase, need),
        }
    }

    fn assess_healthy(&self, view: &ViewState, all: &[ViewState]) -> (ViewPhase, Option<Need>) {
        let Context { config, registry, planned_at, .. } = self.context;
        let Ok(outline) = &view.planned.outline else {
            // A table may yet get the column, or the key, that the query needs.
            let tables = registry.tables();
            let is_ready = |id: &TableId| {
                registry.is_running(id)
                    && tables.find(id).is_some_and(|table| !table.target.lacks_key())
            };
            let states = registry.states();
            let is_final =
                states.keys().filter(|id| may_read(&view.planned.spec, id.target())).all(is_ready);
            return (ViewPhase::Pending, is_final.then_some(Need::Plan));
        };
        let upstream =
            Vec::from_iter(all.iter().filter(|other| outline.inputs.contains(&other.planned.name)));
        let sweeps = self.sweeps(view);
        let is_upstream_ready =
            upstream.iter().all(|other| other.phase == ViewPhase::Synced && other.is_built());
        if sweeps.is_none() || !is_upstream_ready {
            return (ViewPhase::Pending, None);
        }
        if outline.mode == ViewMode::Incremental {
            return match (view.is_built(), view.checked_sweeps == sweeps) {
                (false, _) => (ViewPhase::Building, Some(Need::Build)),
                (true, false) => (ViewPhase::Building, Some(Need::Audit)),
                (true, true) => (ViewPhase::Synced, None),
            };
        }

        let Some((began, ended)) =
            view.last_build.filter(|_| view.is_built() && view.checked_sweeps == sweeps)
        else {
            // A run may end as soon as it is synced, so the first refresh waits for the backlog.
            return (
                ViewPhase::Building,
                self.progress.position().covers(planned_at).then_some(Need::Build),
            );
        };
        let is_behind = self
            .progress
            .last_change()
            .is_some_and(|change| change.received_at + LAST_WRITES > began)
            || upstream
                .iter()
                .any(|other| other.last_build.is_some_and(|(_, other_ended)| other_ended > began));
        if config.wants_cutover() && is_behind {
            return (ViewPhase::Building, Some(Need::Refresh));
        }
        (
            ViewPhase::Synced,
            (ended.elapsed() >= view.planned.spec.refresh_interval()).then_some(Need::Refresh),
        )
    }

    /// Returns what tells the last sweeps of the view's mirrors from any others, or `None` while one is under way.
    pub fn sweeps(&self, view: &ViewState) -> Option<String> {
        let Context { registry, checkpointer, .. } = self.context;
        let inputs = &view.planned.outline.as_ref().ok()?.inputs;
        let mut positions = Vec::new();
        for (id, state) in registry.states().iter().filter(|(id, _)| inputs.contains(id.target())) {
            let cursor = checkpointer.find_cursor(id)?;
            if !state.is_running() || cursor.sweep != Sweep::Synced {
                return None;
            }
            positions.push(cursor.since.clone());
        }
        Some(digest(&positions))
    }
}
