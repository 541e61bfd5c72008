//! One reconcile of a Sink. It leaves nothing in any database, so it needs no finalizer.

mod status;

use std::time::Instant;

use jiff::Timestamp;
use kube::ResourceExt;
use kube_runtime::controller::Action;
use penstock_crds::state::{Leased, SinkState};
use penstock_crds::{Reason, Sink};
use status::{Observation, Worker};

use crate::apply::{self, is_stale_cache};
use crate::context::Context;
use crate::observation::worker_was_failing;
use crate::pod_health::Rollout;
use crate::publish;
use crate::readiness::{Phase, Readiness};
use crate::reconcile_state::ReconcileState;

pub async fn reconcile(
    context: &Context<Sink>,
    remembered: &mut ReconcileState,
    mut sink: Sink,
) -> kube::Result<Action> {
    if sink.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let (observation, outcome) = match apply_and_observe(context, remembered, &sink).await {
        // A worker that dies causes no watch event, so look again when its lease would expire.
        Ok(Observation::Worker(worker)) => {
            let action = worker.lease_expires_in.map_or(Action::await_change(), Action::requeue);
            (Observation::Worker(worker), Ok(action))
        }
        Ok(unknown) => (unknown, Ok(Action::await_change())),
        Err(kube::Error::Api(status)) if !is_stale_cache(&status) => {
            let readiness = Readiness::new(Phase::Reconciling, "ApplyFailed", &status.message);
            (Observation::Unknown(readiness), Err(kube::Error::Api(status)))
        }
        Err(error) => return Err(error),
    };
    let status = status::plan(&sink, observation, Timestamp::now());
    publish::status(context, remembered, &mut sink, status).await?;
    outcome
}

async fn apply_and_observe(
    context: &Context<Sink>,
    remembered: &mut ReconcileState,
    sink: &Sink,
) -> kube::Result<Observation> {
    let live = apply::children(context, remembered, sink).await?;
    let state = match SinkState::of(&live.state) {
        Ok(state) => state,
        Err(error) => {
            let problem =
                Reason::StateUnreadable.at(format!("ConfigMap {}", live.state.name_any()), error);
            return Ok(Observation::Unknown(Readiness::blocked_by(&problem)));
        }
    };
    let lease_expires_in =
        remembered.observe_lease(&state.lease, worker_was_failing(sink), Instant::now());
    let rollout = Rollout::of(live.deployment, &context.pods.of(sink))?;
    Ok(Observation::Worker(Box::new(Worker { state, lease_expires_in, rollout })))
}
