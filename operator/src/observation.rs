//! The observe step of a reconcile: what a Pipeline's children show about its worker.

use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::core::Status;
use penstock_crds::state::State;
use penstock_crds::{FormatError, Pipeline};

use crate::apply::LiveChildren;
use crate::context::Context;
use crate::leftovers::Leftovers;
use crate::pod_health::{OTHER_CONTAINER, PodFailure, Rollout};
use crate::reconcile_state::ReconcileState;
use crate::workload::Workload;

pub enum Observation {
    Worker(Box<Worker>),
    /// The state ConfigMap cannot be decoded.
    UnreadableState {
        config_map: String,
        error: FormatError,
    },
    /// The API server rejected a write of a child.
    Rejected(Box<Status>),
    /// The Pipeline is being deleted, and the worker has not finished cleaning up.
    Deleting(Leftovers),
}

impl Observation {
    pub fn worker(&self) -> Option<&Worker> {
        match self {
            Self::Worker(worker) => Some(worker),
            _ => None,
        }
    }
}

pub struct Worker {
    pub state: State,
    /// `None` if the lease has expired.
    pub lease_expires_in: Option<Duration>,
    /// Whether a Pod from an earlier template may still be running.
    pub is_rolling_out: bool,
    pub pod_failure: Option<PodFailure>,
}

impl Worker {
    pub fn is_alive(&self) -> bool {
        self.lease_expires_in.is_some()
    }

    /// Whether the cutover is complete, and the worker's report is about the reverse replication.
    pub fn is_reversed(&self) -> bool {
        self.state.cursors.as_ref().is_some_and(|cursors| cursors.is_reverse)
    }
}

pub fn observe(
    context: &Context<Pipeline>,
    remembered: &mut ReconcileState,
    pipeline: &Pipeline,
    children: LiveChildren,
) -> kube::Result<Observation> {
    let state = match State::of(&children.state) {
        Ok(state) => state,
        Err(error) => {
            let config_map = children.state.name_any();
            return Ok(Observation::UnreadableState { config_map, error });
        }
    };
    let lease_expires_in =
        remembered.observe_lease(&state.lease, worker_was_failing(pipeline), Instant::now());
    let Rollout { is_rolling_out, pod_failure } =
        Rollout::of(children.deployment, &context.pods.of(pipeline))?;
    let worker = Worker { state, lease_expires_in, is_rolling_out, pod_failure };
    Ok(Observation::Worker(Box::new(worker)))
}

/// Whether the last status blames the worker or its Pod, with a reason such as `WorkerUnavailable`.
pub fn worker_was_failing(workload: &impl Workload) -> bool {
    let ready = workload.conditions().iter().find(|condition| condition.type_ == "Ready");
    ready.is_some_and(|ready| ready.reason.starts_with("Worker") || ready.reason == OTHER_CONTAINER)
}
