//! One reconcile of a Pipeline. It first brings the children in line with the spec, and then:
//!
//! 1. observes the worker ([`crate::observation`]);
//! 2. plans the status, as a pure function of that observation ([`crate::status`]);
//! 3. applies the status to the Pipeline, its metrics and its Events.

use std::time::Duration;

use jiff::Timestamp;
use kube_runtime::controller::Action;
use penstock_crds::Pipeline;

use crate::apply::is_stale_cache;
use crate::context::Context;
use crate::deletion::{self, Cleanup};
use crate::observation::{self, Observation};
use crate::reconcile_state::ReconcileState;
use crate::{apply, events, patches, publish, status};

const CLEANUP_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub async fn reconcile(
    context: &Context<Pipeline>,
    remembered: &mut ReconcileState,
    mut pipeline: Pipeline,
) -> kube::Result<Action> {
    let observed = if pipeline.metadata.deletion_timestamp.is_some() {
        match deletion::advance(context, remembered, &mut pipeline).await? {
            Cleanup::Waiting(leftovers) => Ok(Observation::Deleting(leftovers)),
            Cleanup::Over => {
                patches::remove_finalizer(context, &mut pipeline).await?;
                return Ok(Action::await_change());
            }
        }
    } else {
        remembered.cleanup_started = None;
        patches::add_finalizer(context, &mut pipeline).await?;
        let children = apply::children(context, remembered, &pipeline).await;
        children.and_then(|children| observation::observe(context, remembered, &pipeline, children))
    };
    let observation = match observed {
        Ok(observation) => observation,
        Err(kube::Error::Api(status)) if !is_stale_cache(&status) => Observation::Rejected(status),
        Err(error) => return Err(error),
    };

    let status = status::plan(&pipeline, &observation, Timestamp::now());

    publish::status(context, remembered, &mut pipeline, status).await?;
    if let Some(report) = observation.worker().and_then(|worker| worker.state.report.as_ref()) {
        events::record_notices(context, remembered, &pipeline, &report.notices).await;
    }
    next_reconcile(observation)
}

/// Decides when to reconcile again if nothing changes in the meantime.
fn next_reconcile(observation: Observation) -> kube::Result<Action> {
    match observation {
        // A worker that dies causes no watch event, so look again when its lease would expire.
        Observation::Worker(worker) => {
            Ok(worker.lease_expires_in.map_or(Action::await_change(), Action::requeue))
        }
        Observation::UnreadableState { .. } => Ok(Action::await_change()),
        Observation::Deleting(_) => Ok(Action::requeue(CLEANUP_POLL_INTERVAL)),
        // The controller counts the error and retries.
        Observation::Rejected(status) => Err(kube::Error::Api(status)),
    }
}
