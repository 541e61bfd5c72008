//! One reconcile of a Sink or a Backfill. Each has one active worker, and needs no finalizer.

mod backfill;
mod sink;
mod worker;

use std::time::Instant;

use jiff::Timestamp;
use kube::ResourceExt;
use kube_runtime::controller::Action;
use penstock_crds::state::Leased;
pub use worker::LeasedWorkload;
use worker::{Observation, Worker};

use crate::apply::{self, is_stale_cache};
use crate::context::Context;
use crate::observation::worker_was_failing;
use crate::pod_health::Rollout;
use crate::publish;
use crate::readiness::Readiness;
use crate::reconcile_state::ReconcileState;

pub async fn reconcile<W: LeasedWorkload>(
    context: &Context<W>,
    remembered: &mut ReconcileState,
    mut object: W,
) -> kube::Result<Action> {
    if object.meta().deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let (observation, outcome) = match apply_and_observe(context, remembered, &object).await {
        Ok(observation) => {
            // A worker that dies causes no watch event, so look again when its lease would expire.
            let expiry = observation.as_ref().ok().and_then(|worker| worker.lease_expires_in);
            (observation, Ok(expiry.map_or(Action::await_change(), Action::requeue)))
        }
        Err(kube::Error::Api(status)) if !is_stale_cache(&status) => {
            (Err(Readiness::rejected(&status)), Err(kube::Error::Api(status)))
        }
        Err(error) => return Err(error),
    };
    let status = object.plan_status(observation, Timestamp::now());
    publish::status(context, remembered, &mut object, status).await?;
    outcome
}

async fn apply_and_observe<W: LeasedWorkload>(
    context: &Context<W>,
    remembered: &mut ReconcileState,
    object: &W,
) -> kube::Result<Observation<W::State>> {
    let live = apply::children(context, remembered, object).await?;
    let state = match W::State::of(&live.state) {
        Ok(state) => state,
        Err(error) => return Ok(Err(Readiness::unreadable(&live.state.name_any(), &error))),
    };
    let lease_expires_in =
        remembered.observe_lease(state.lease(), worker_was_failing(object), Instant::now());
    let rollout = Rollout::of(live.deployment, &context.pods.of(object))?;
    Ok(Ok(Worker { state, lease_expires_in, rollout }))
}
