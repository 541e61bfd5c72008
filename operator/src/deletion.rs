//! Deleting a Pipeline. The running worker cleans up, because only it holds the credentials.
//!
//! Foreground deletion removes an object's dependents before the object. So the state ConfigMap has
//! no owner, the other children have it as a second owner, and they stay until it is deleted here.

use std::time::Instant;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};
use penstock_crds::state::{Activity, Notice, State};
use penstock_crds::{DeletionPolicy, Pipeline, PipelineStatus};

use crate::cache::put;
use crate::children::{Children, full_name, is_child_of, state_name};
use crate::conditions::Observation;
use crate::controller::Context;
use crate::events;
use crate::memory::Memory;
use crate::patches::publish;

/// Returns what it is waiting for, or `None` once the Pipeline may go.
pub async fn advance(
    context: &Context,
    memory: &mut Memory,
    pipeline: &mut Pipeline,
) -> kube::Result<Option<Observation>> {
    let maps: Api<ConfigMap> = context.api(pipeline);
    let state = state_of(&maps, &pipeline.name_any()).await?;
    // The state and the worker may have gone first, as they do with their namespace.
    let left = match &state {
        Some(object) => leftovers(object),
        None => pipeline.status.as_ref().and_then(|status| status.slot.as_deref()).map(footprint),
    };
    let retains = pipeline.spec.deletion_policy == Some(DeletionPolicy::Retain);
    if let (Some(object), Some(left), false) =
        (&state, &left, retains || is_overdue(context, memory))
    {
        put(context, &context.config_maps, memory, Children::new(pipeline, object).spec()).await?;
        return Ok(Some(Observation::Deleting(left.clone())));
    }

    // A later pass must not take the missing state for a clean-up that failed.
    if let Some(status) = pipeline.status.clone() {
        publish(context, pipeline, PipelineStatus { slot: None, ..status }).await?;
    }
    if let Some(left) = left {
        tell(context, pipeline, &left, retains).await;
    }
    if let Some(object) = state {
        remove(&maps, &object).await?;
    }
    Ok(None)
}

async fn state_of(maps: &Api<ConfigMap>, pipeline: &str) -> kube::Result<Option<ConfigMap>> {
    Ok(maps.get_opt(&state_name(pipeline)).await?.filter(|found| is_child_of(pipeline, found)))
}

/// Counted from when this operator first asked, since the worker learns of a deletion only from it.
fn is_overdue(context: &Context, memory: &mut Memory) -> bool {
    let waited = memory.cleaning_since.get_or_insert_with(Instant::now).elapsed();
    waited.as_secs() >= context.settings.cleanup_deadline.into()
}

/// Forgets a Pipeline that is gone, and removes its children if it went without its finalizer.
pub async fn remove_orphan(context: &Context, namespace: &str, name: &str) -> kube::Result<()> {
    let pipeline = format!("{namespace}/{name}");
    context.metrics.show(&pipeline, None, &mut context.recall(&pipeline).series);
    let pipelines: Api<Pipeline> = Api::namespaced(context.client.clone(), namespace);
    let maps: Api<ConfigMap> = Api::namespaced(context.client.clone(), namespace);
    let Some(object) = state_of(&maps, name).await? else { return Ok(()) };
    // The cache may merely be behind.
    if pipelines.get_opt(name).await?.is_some() {
        return Ok(());
    }
    remove(&maps, &object).await?;
    if let Some(left) = leftovers(&object) {
        context.metrics.incomplete_cleanups.inc();
        tracing::warn!(pipeline, "the Pipeline is gone, and clean-up did not remove {left}");
    }
    Ok(())
}

fn footprint(slot: &str) -> String {
    format!("the slot and publication {slot}, and the checkpoint")
}

/// What may still exist in the databases, and why if the worker has said.
fn leftovers(object: &ConfigMap) -> Option<String> {
    let Ok(State { cursors, report, .. }) = State::of(object) else {
        return Some("the pipeline's slot, publication and checkpoint".into());
    };
    let left = footprint(&cursors?.slot);
    Some(match report.map(|report| report.activity) {
        Some(Activity::Blocked(problem)) => {
            format!("{left} ({}: {}: {})", problem.reason, problem.object, problem.detail)
        }
        _ => left,
    })
}

/// Only as it was read: a worker records its slot's name here before it makes the slot.
async fn remove(maps: &Api<ConfigMap>, object: &ConfigMap) -> kube::Result<()> {
    let unchanged =
        Preconditions { resource_version: object.resource_version(), uid: object.uid() };
    maps.delete(&object.name_any(), &DeleteParams::background().preconditions(unchanged))
        .await
        .map(drop)
}

async fn tell(context: &Context, pipeline: &Pipeline, left: &str, as_asked: bool) {
    let name = full_name(pipeline);
    let (reason, outcome) = if as_asked {
        ("Retained", "kept, as its deletionPolicy says,")
    } else {
        ("CleanupIncomplete", "could not remove")
    };
    let message = format!(
        "Pipeline {name} {outcome} {left}. A slot retains log until it is dropped, which `penstock cleanup` does."
    );
    tracing::warn!("{message}");
    context.metrics.incomplete_cleanups.inc_by((!as_asked).into());
    let notice =
        Notice { id: "deleted".into(), warning: !as_asked, reason: reason.into(), message };
    // A namespace that is being deleted takes no new Event, so that one goes to the operator's own.
    if !events::record(context, context.api(pipeline), pipeline, &notice).await {
        events::record(context, Api::default_namespaced(context.client.clone()), pipeline, &notice)
            .await;
    }
}
