//! Deleting a Pipeline. The running worker cleans up, because only it holds the credentials.
//!
//! Foreground deletion removes an object's dependents before the object. So the state ConfigMap has
//! no owner, the other children have it as a second owner, and they stay until it is deleted here.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use kube_runtime::events::{Event, EventType};
use penstock_crds::Pipeline;
use penstock_crds::state::{Activity, State};

use crate::children::{Children, state_name};
use crate::conditions::Observation;
use crate::controller::Context;
use crate::reconcile::{api, apply, read_state};

/// Returns what it is waiting for, or `None` once the Pipeline may go.
pub async fn advance(context: &Context, pipeline: &Pipeline) -> kube::Result<Option<Observation>> {
    let maps: Api<ConfigMap> = api(context, pipeline);
    if let Some(object) = maps.get_opt(&state_name(&pipeline.name_any())).await? {
        if let Some(left) = leftovers(&object) {
            let allowed = SignedDuration::from_secs(context.settings.cleanup_deadline.into());
            let began = pipeline
                .metadata
                .deletion_timestamp
                .as_ref()
                .map_or_else(Timestamp::now, |time| time.0);
            if Timestamp::now().duration_since(began) < allowed {
                apply(context, &Children::new(pipeline, &object).spec()).await?;
                return Ok(Some(Observation::Deleting(left)));
            }
            warn(context, pipeline, &left).await;
        }
        remove(&maps, &object).await?;
    } else if let Some(slot) = pipeline
        .status
        .as_ref()
        .and_then(|status| status.slot.as_ref())
        .filter(|_| context.liveness.knows(pipeline))
    {
        // The state and the worker went first, as they do with their namespace.
        warn(context, pipeline, &format!("the slot and publication {slot}, and the checkpoint"))
            .await;
    }
    context.liveness.forget(&pipeline.namespace().unwrap_or_default(), &pipeline.name_any());
    context.recorded.forget(pipeline);
    Ok(None)
}

/// Removes the children of a Pipeline that went without its finalizer.
pub async fn remove_orphan(context: &Context, namespace: &str, name: &str) -> kube::Result<()> {
    let pipelines: Api<Pipeline> = Api::namespaced(context.client.clone(), namespace);
    let maps: Api<ConfigMap> = Api::namespaced(context.client.clone(), namespace);
    let Some(object) = maps.get_opt(&state_name(name)).await? else { return Ok(()) };
    // The cache may merely be behind.
    if pipelines.get_opt(name).await?.is_some() {
        return Ok(());
    }
    context.liveness.forget(namespace, name);
    remove(&maps, &object).await?;
    if let Some(left) = leftovers(&object) {
        tracing::warn!(namespace, name, "the Pipeline is gone, and clean-up did not remove {left}");
    }
    Ok(())
}

/// What may still exist in the databases, and why if the worker has said.
fn leftovers(object: &ConfigMap) -> Option<String> {
    let Ok(State { cursors, report, .. }) = read_state(object) else {
        return Some("the pipeline's slot, publication and checkpoint".into());
    };
    let left = format!("the slot and publication {}, and the checkpoint", cursors?.slot);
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

async fn warn(context: &Context, pipeline: &Pipeline, left: &str) {
    let mut note = format!(
        "Clean-up did not finish. A slot retains log until it is dropped: run `penstock cleanup` for {left}."
    );
    tracing::warn!(namespace = pipeline.namespace(), name = pipeline.name_any(), "{note}");
    note.truncate(note.floor_char_boundary(1024));
    let event = Event {
        type_: EventType::Warning,
        reason: "CleanupIncomplete".into(),
        note: Some(note),
        action: "Delete".into(),
        secondary: None,
    };
    // A namespace that is being deleted takes no new Event, and must not be held up for one.
    if let Err(error) = context.recorder.publish(&event, &pipeline.object_ref(&())).await {
        tracing::warn!("the Event was not recorded: {error}");
    }
}
