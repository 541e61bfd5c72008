//! One pass over a Pipeline: apply its children, observe its worker, publish its status.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube::core::Status;
use kube_runtime::controller::Action;
use penstock_crds::Pipeline;
use penstock_crds::state::State;

use crate::cache::put;
use crate::children::{Children, full_name};
use crate::conditions::{self, Observation};
use crate::controller::Context;
use crate::memory::Memory;
use crate::patches::{publish, set_finalizer};
use crate::{deletion, events, troubles};

#[tracing::instrument(level = "debug", skip_all, fields(pipeline = full_name(&pipeline)), err(level = "debug"))]
pub async fn reconcile(pipeline: Arc<Pipeline>, context: Arc<Context>) -> kube::Result<Action> {
    let (started, name) = (Instant::now(), full_name(&pipeline));
    let mut memory = context.recall(&name);
    let outcome = pass(&context, &mut memory, Arc::unwrap_or_clone(pipeline)).await;
    context.remember(name, memory);
    context.metrics.reconciles.observe(started.elapsed().as_secs_f64());
    match outcome {
        Err(kube::Error::Api(status)) if is_stale(&status) => {
            Ok(Action::requeue(Duration::from_secs(1)))
        }
        outcome => outcome,
    }
}

/// The cache was behind, and the watch is about to say so.
fn is_stale(status: &Status) -> bool {
    status.is_conflict() || status.is_not_found()
}

async fn pass(
    context: &Context,
    memory: &mut Memory,
    mut pipeline: Pipeline,
) -> kube::Result<Action> {
    let observed = if pipeline.metadata.deletion_timestamp.is_none() {
        memory.cleaning_since = None;
        set_finalizer(context, &mut pipeline, true).await?;
        converge(context, memory, &pipeline).await
    } else if let Some(waiting) = deletion::advance(context, memory, &mut pipeline).await? {
        Ok((waiting, Action::requeue(Duration::from_secs(1))))
    } else {
        return set_finalizer(context, &mut pipeline, false).await.map(|()| Action::await_change());
    };
    let (observation, outcome) = match observed {
        Ok((observation, action)) => (observation, Ok(action)),
        Err(kube::Error::Api(status)) if !is_stale(&status) => {
            (Observation::Refused(status.message.clone()), Err(kube::Error::Api(status)))
        }
        Err(error) => return Err(error),
    };
    let status = conditions::status(&pipeline, &observation, Timestamp::now());
    context.metrics.show(&full_name(&pipeline), Some(&status), &mut memory.series);
    let before = pipeline.status.clone();
    if publish(context, &mut pipeline, status).await? {
        events::record_transitions(context, &pipeline, before.as_ref()).await;
    }
    if let Observation::Worker { state, .. } = &observation
        && let Some(report) = &state.report
    {
        events::record_notices(context, memory, &pipeline, &report.notices).await;
    }
    outcome
}

async fn converge(
    context: &Context,
    memory: &mut Memory,
    pipeline: &Pipeline,
) -> kube::Result<(Observation, Action)> {
    let object = put(context, &context.config_maps, memory, Children::state(pipeline)).await?;
    let children = Children::new(pipeline, &object);
    put(context, &context.accounts, memory, children.service_account()).await?;
    put(context, &context.roles, memory, children.role()).await?;
    put(context, &context.bindings, memory, children.role_binding()).await?;
    let deployment =
        put(context, &context.deployments, memory, children.deployment(&context.settings)).await;
    // Even if the Deployment was refused, an edit has to reach the worker that is running.
    put(context, &context.config_maps, memory, children.spec()).await?;

    let state = match State::of(&object) {
        Ok(state) => Box::new(state),
        Err(error) => {
            return Ok((Observation::Unreadable(object.name_any(), error), Action::await_change()));
        }
    };
    let ready = pipeline.status.as_ref().and_then(|status| status.condition("Ready"));
    let was_in_trouble = ready.is_some_and(|ready| ready.reason.starts_with("Worker"));
    let life = memory.observe(&state.lease, was_in_trouble, Instant::now());
    let mut pods = context.pods.state();
    pods.retain(|pod| children.is_worker(pod));
    let (rolling, trouble) = match deployment {
        Ok(found) => (is_rolling(&found), troubles::find(&found, &pods, Timestamp::now())),
        Err(kube::Error::Api(status)) if status.is_invalid() => {
            (true, Some(troubles::invalid(&status.message)))
        }
        Err(error) => return Err(error),
    };
    // A worker that dies makes no event, so look again when its lease would run out.
    let action = life.map_or(Action::await_change(), Action::requeue);
    Ok((Observation::Worker { state, alive: life.is_some(), rolling, trouble }, action))
}

/// Whether a Pod from an earlier template may still be running.
fn is_rolling(deployment: &Deployment) -> bool {
    let status = deployment.status.clone().unwrap_or_default();
    status.observed_generation < deployment.metadata.generation
        || status.replicas > status.updated_replicas
}
