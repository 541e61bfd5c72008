//! One reconcile of a Pipeline. It first brings the children in line with the spec, and then:
//!
//! 1. observes the worker ([`crate::observation`]);
//! 2. plans the status, as a pure function of that observation ([`crate::status`]);
//! 3. applies the status to the Pipeline, its metrics and its Events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::core::Status;
use kube_runtime::controller::Action;
use penstock_crds::{Pipeline, PipelineStatus};

use crate::children::full_name;
use crate::context::Context;
use crate::deletion::{self, Cleanup};
use crate::observation::{self, Observation};
use crate::reconcile_state::ReconcileState;
use crate::{apply, events, patches, status};

const SHORT_DELAY: Duration = Duration::from_secs(1);

#[tracing::instrument(level = "debug", skip_all, fields(pipeline = full_name(&pipeline)), err(level = "debug"))]
pub async fn reconcile(pipeline: Arc<Pipeline>, context: Arc<Context>) -> kube::Result<Action> {
    let started = Instant::now();
    let name = full_name(&pipeline);
    let mut remembered = context.reconcile_states.take(&name);
    let outcome = run(&context, &mut remembered, Arc::unwrap_or_clone(pipeline)).await;
    context.reconcile_states.put_back(name, remembered);
    context.metrics.reconciles.observe(started.elapsed().as_secs_f64());
    match outcome {
        Err(kube::Error::Api(status)) if is_stale_cache(&status) => {
            Ok(Action::requeue(SHORT_DELAY))
        }
        outcome => outcome,
    }
}

async fn run(
    context: &Context,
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

    apply_status(context, remembered, &mut pipeline, status).await?;
    if let Some(report) = observation.worker().and_then(|worker| worker.state.report.as_ref()) {
        events::record_notices(context, remembered, &pipeline, &report.notices).await;
    }
    next_reconcile(observation)
}

/// Writes the status, updates the condition metric, and records an Event for each notable change.
async fn apply_status(
    context: &Context,
    remembered: &mut ReconcileState,
    pipeline: &mut Pipeline,
    status: PipelineStatus,
) -> kube::Result<()> {
    context.metrics.set_conditions(&full_name(pipeline), &status, &mut remembered.condition_series);
    let previous = pipeline.status.clone();
    let has_changed = patches::write_status(context, pipeline, status).await?;
    if has_changed {
        events::record_transitions(context, pipeline, previous.as_ref()).await;
    }
    Ok(())
}

/// Decides when to reconcile again if nothing changes in the meantime.
fn next_reconcile(observation: Observation) -> kube::Result<Action> {
    match observation {
        // A worker that dies causes no watch event, so look again when its lease would expire.
        Observation::Worker(worker) => {
            Ok(worker.lease_expires_in.map_or(Action::await_change(), Action::requeue))
        }
        Observation::UnreadableState { .. } => Ok(Action::await_change()),
        Observation::Deleting(_) => Ok(Action::requeue(SHORT_DELAY)),
        // The controller counts the error and retries.
        Observation::Rejected(status) => Err(kube::Error::Api(status)),
    }
}

/// Whether a write failed only because the cache was behind, which the watch is about to correct.
fn is_stale_cache(status: &Status) -> bool {
    status.is_conflict() || status.is_not_found()
}
