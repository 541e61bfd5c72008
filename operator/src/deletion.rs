//! Deletes a Pipeline. The running worker cleans up the databases, because only the worker has the
//! credentials. The operator holds the finalizer until the worker is done or a deadline passes.
//!
//! Foreground deletion removes an object's dependents before the object, which would remove the
//! worker too early. So the state ConfigMap has no owner, and is a second owner of the other
//! children. They all stay until this module deletes the state ConfigMap.

use std::time::Instant;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};
use penstock_crds::state::Notice;
use penstock_crds::{DeletionPolicy, Pipeline, PipelineStatus};

use crate::children::{Children, is_child_of, state_name};
use crate::context::Context;
use crate::leftovers::{self, Leftovers};
use crate::reconcile_state::ReconcileState;
use crate::workload::Workload;
use crate::{apply, events, patches};

pub enum Cleanup {
    /// The worker has not yet removed these.
    Waiting(Leftovers),
    /// The clean-up succeeded, timed out or was not wanted, so the Pipeline may go.
    Over,
}

/// Takes the next step in deleting `pipeline`.
pub async fn advance(
    context: &Context<Pipeline>,
    remembered: &mut ReconcileState,
    pipeline: &mut Pipeline,
) -> kube::Result<Cleanup> {
    let config_maps: Api<ConfigMap> = context.api(pipeline);
    let state = get_state(&config_maps, &pipeline.name_any()).await?;
    let leftovers = match &state {
        Some(state) => Leftovers::from_state(state),
        // Deleting a namespace removes the state and the worker before the Pipeline.
        None => Leftovers::from_status(pipeline),
    };
    let is_retained = pipeline.spec.deletion_policy == Some(DeletionPolicy::Retain);
    let may_wait = !is_retained && !is_past_deadline(context, remembered);
    if may_wait
        && let Some(state) = &state
        && let Some(leftovers) = leftovers
    {
        // The spec ConfigMap now says `deleting`, which tells the worker to clean up.
        let spec = Children::new(pipeline, state).spec();
        apply::child(context, &context.config_maps, remembered, spec).await?;
        return Ok(Cleanup::Waiting(leftovers));
    }

    // Clear `status.slot` first, or a later reconcile that finds no state would report leftovers.
    if let Some(status) = pipeline.status.clone() {
        patches::write_status(context, pipeline, PipelineStatus { slot: None, ..status }).await?;
    }
    if let Some(leftovers) = &leftovers {
        report_leftovers(context, pipeline, leftovers, is_retained).await;
    }
    if let Some(state) = &state {
        delete_state(&config_maps, state).await?;
    }
    Ok(Cleanup::Over)
}

/// Deletes the children of a Pipeline that no longer exists. They are still there if someone removed its finalizer by hand.
pub async fn remove_orphan(
    context: &Context<Pipeline>,
    namespace: &str,
    name: &str,
) -> kube::Result<()> {
    let pipeline = format!("{namespace}/{name}");
    let pipelines: Api<Pipeline> = Api::namespaced(context.client.clone(), namespace);
    let config_maps: Api<ConfigMap> = Api::namespaced(context.client.clone(), namespace);
    let Some(state) = get_state(&config_maps, name).await? else { return Ok(()) };
    // The Pipeline may be missing from the cache only because the cache is behind.
    if pipelines.get_opt(name).await?.is_some() {
        return Ok(());
    }
    delete_state(&config_maps, &state).await?;
    if let Some(leftovers) = Leftovers::from_state(&state) {
        context.metrics.incomplete_cleanups.inc();
        tracing::warn!(
            pipeline,
            "the Pipeline is gone, but its worker did not remove {leftovers}. To remove them, run `penstock cleanup`"
        );
    }
    Ok(())
}

async fn get_state(
    config_maps: &Api<ConfigMap>,
    pipeline: &str,
) -> kube::Result<Option<ConfigMap>> {
    let found = config_maps.get_opt(&state_name::<Pipeline>(pipeline)).await?;
    Ok(found.filter(|found| is_child_of::<Pipeline>(pipeline, found)))
}

/// The first call starts the clock. The deletion timestamp would be too early if the operator was
/// down, because the worker learns of a deletion only from the operator.
fn is_past_deadline(context: &Context<Pipeline>, remembered: &mut ReconcileState) -> bool {
    let started = remembered.cleanup_started.get_or_insert_with(Instant::now);
    started.elapsed().as_secs() >= context.settings.cleanup_deadline.into()
}

/// Deletes the state only if it has not changed since it was read. A worker saves its slot's name
/// in the state before it creates the slot, so no slot can go unnoticed.
async fn delete_state(config_maps: &Api<ConfigMap>, state: &ConfigMap) -> kube::Result<()> {
    let unchanged = Preconditions { resource_version: state.resource_version(), uid: state.uid() };
    let params = DeleteParams::background().preconditions(unchanged);
    config_maps.delete(&state.name_any(), &params).await?;
    Ok(())
}

async fn report_leftovers(
    context: &Context<Pipeline>,
    pipeline: &Pipeline,
    leftovers: &Leftovers,
    is_retained: bool,
) {
    let (reason, outcome) = if is_retained {
        ("Retained", "with deletionPolicy: Retain, which keeps")
    } else {
        context.metrics.incomplete_cleanups.inc();
        ("CleanupIncomplete", "before its worker could remove")
    };
    let name = pipeline.full_name();
    let advice = leftovers::advice(pipeline);
    let message = format!("Pipeline {name} was deleted {outcome} {leftovers}. {advice}");
    tracing::warn!("{message}");

    let notice =
        Notice { id: "deleted".into(), warning: !is_retained, reason: reason.into(), message };
    let is_recorded = events::record(context, context.api(pipeline), pipeline, &notice).await;
    if !is_recorded {
        // A namespace that is being deleted accepts no new Event, so use the operator's namespace.
        let own_namespace = Api::default_namespaced(context.client.clone());
        events::record(context, own_namespace, pipeline, &notice).await;
    }
}
