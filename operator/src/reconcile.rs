//! One pass over a Pipeline: apply its children, observe its worker, publish its status.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use kube_runtime::controller::Action;
use penstock_crds::state::State;
use penstock_crds::{Document, FormatError, Pipeline, PipelineStatus};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::children::{Children, MANAGER};
use crate::conditions::{self, Observation};
use crate::controller::Context;
use crate::{deletion, liveness, notices};

const FINALIZER: &str = "penstock.dev/cleanup";

pub async fn reconcile(pipeline: Arc<Pipeline>, context: Arc<Context>) -> kube::Result<Action> {
    let observed = if pipeline.metadata.deletion_timestamp.is_none() {
        set_finalizer(&context, &pipeline, true).await?;
        converge(&context, &pipeline).await
    } else {
        match deletion::advance(&context, &pipeline).await.transpose() {
            Some(waiting) => waiting,
            None => {
                return set_finalizer(&context, &pipeline, false)
                    .await
                    .map(|()| Action::await_change());
            }
        }
    };
    let (observation, outcome) = match observed {
        // Looks again even if nothing happens, since a worker that dies makes no event.
        Ok(observation) => (observation, Ok(Action::requeue(liveness::SILENCE / 3))),
        Err(error) => (Observation::Refused(refusal(&error)), Err(error)),
    };
    publish(&context, &pipeline, conditions::status(&pipeline, &observation, Timestamp::now()))
        .await?;
    if let Observation::Worker { state, .. } = &observation
        && let Some(report) = &state.report
    {
        notices::record(&context, &pipeline, &report.notices).await;
    }
    outcome
}

async fn converge(context: &Context, pipeline: &Pipeline) -> kube::Result<Observation> {
    let state = apply(context, &Children::state(pipeline)).await?;
    let children = Children::new(pipeline, &state);
    apply(context, &children.service_account()).await?;
    apply(context, &children.role()).await?;
    apply(context, &children.role_binding()).await?;
    let deployment = apply(context, &children.deployment(&context.settings)).await?;
    apply(context, &children.spec()).await?;

    Ok(match read_state(&state) {
        Err(error) => Observation::Unreadable(state.name_any(), error),
        Ok(state) => Observation::Worker {
            alive: context.liveness.observe(pipeline, &state.lease, Instant::now()),
            rolling: is_rolling(&deployment),
            state: Box::new(state),
        },
    })
}

pub fn read_state(object: &ConfigMap) -> Result<State, FormatError> {
    let text = object.data.as_ref().and_then(|data| data.get(State::KEY));
    text.map_or(Ok(State::default()), |text| State::decode(text))
}

/// Whether a Pod from an earlier template may still be running.
fn is_rolling(deployment: &Deployment) -> bool {
    let status = deployment.status.clone().unwrap_or_default();
    status.observed_generation < deployment.metadata.generation
        || status.replicas > status.updated_replicas
}

fn refusal(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

pub async fn apply<K>(context: &Context, object: &K) -> kube::Result<K>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned,
{
    let params = PatchParams::apply(MANAGER).force();
    api(context, object).patch(&object.name_any(), &params, &Patch::Apply(object)).await
}

/// The API for objects of kind `K` in the namespace of `beside`.
pub fn api<K>(context: &Context, beside: &impl ResourceExt) -> Api<K>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
{
    Api::namespaced(context.client.clone(), &beside.namespace().unwrap_or_default())
}

async fn set_finalizer(context: &Context, pipeline: &Pipeline, wanted: bool) -> kube::Result<()> {
    let mut finalizers: Vec<&str> = pipeline.finalizers().iter().map(String::as_str).collect();
    if finalizers.contains(&FINALIZER) == wanted {
        return Ok(());
    }
    finalizers.retain(|finalizer| *finalizer != FINALIZER);
    finalizers.extend(wanted.then_some(FINALIZER));
    let patch = json!({"metadata": {"resourceVersion": pipeline.resource_version(), "finalizers": finalizers}});
    let pipelines: Api<Pipeline> = api(context, pipeline);
    pipelines
        .patch(&pipeline.name_any(), &PatchParams::default(), &Patch::Merge(patch))
        .await
        .map(drop)
}

async fn publish(
    context: &Context,
    pipeline: &Pipeline,
    status: PipelineStatus,
) -> kube::Result<()> {
    if pipeline.status.as_ref() == Some(&status) {
        return Ok(());
    }
    let patch = json!({"apiVersion": Pipeline::api_version(&()), "kind": Pipeline::kind(&()), "status": status});
    let pipelines: Api<Pipeline> = api(context, pipeline);
    pipelines
        .patch_status(
            &pipeline.name_any(),
            &PatchParams::apply(MANAGER).force(),
            &Patch::Apply(patch),
        )
        .await
        .map(drop)
}
