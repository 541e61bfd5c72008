//! What a running pipeline knows of its views.

use std::cell::RefCell;

use penstock_crds::{PipelineSpec, Problem, ViewPhase, ViewSpec, ViewStatus};
use tokio::time::Instant;

use crate::plan::PlannedView;

#[derive(Default)]
pub struct ViewStates(pub RefCell<Vec<ViewState>>);

pub struct ViewState {
    pub planned: PlannedView,
    /// What keeps it from being built, and when to try again.
    pub failure: Option<(Problem, Instant)>,
    /// How often in a row it has failed.
    pub failures: u32,
    /// Tells the sweeps of its mirrors that it has been checked after from any later ones.
    pub checked_sweeps: Option<String>,
    /// When its last build or refresh in this session began and ended.
    pub last_build: Option<(Instant, Instant)>,
    /// The phase that the keeper has last found it in.
    pub phase: ViewPhase,
}

impl ViewState {
    pub fn new(planned: PlannedView) -> Self {
        Self {
            planned,
            failure: None,
            failures: 0,
            checked_sweeps: None,
            last_build: None,
            phase: ViewPhase::Pending,
        }
    }

    pub fn is_built(&self) -> bool {
        self.planned.outline.as_ref().is_ok_and(|outline| outline.is_built.get())
    }
}

impl ViewStates {
    /// The status of each view of the spec, which may have an edit that the states do not know of yet.
    pub fn statuses(&self, spec: &PipelineSpec) -> Vec<ViewStatus> {
        let states = self.0.borrow();
        let status = |view: &ViewSpec| {
            let state = states.iter().find(|state| state.planned.spec == *view);
            let outline = state.and_then(|state| state.planned.outline.as_ref().ok());
            let problem =
                state.and_then(|state| state.failure.as_ref()).map(|(problem, _)| problem);
            let phase = match state {
                None => ViewPhase::Pending,
                Some(state) if state.phase == ViewPhase::Synced && !state.is_built() => {
                    ViewPhase::Building
                }
                Some(state) => state.phase,
            };
            ViewStatus {
                name: view.name.clone(),
                phase,
                mode: outline.map(|outline| outline.mode),
                mode_reason: outline.map(|outline| outline.mode_reason.clone()),
                reason: problem.map(|problem| problem.reason.to_string()),
                message: problem.map(Problem::message),
            }
        };
        spec.view_list().iter().map(status).collect()
    }
}
