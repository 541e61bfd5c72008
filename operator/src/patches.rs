//! The operator's writes to a resource itself: its finalizer and its status. Each write succeeds
//! only if the object has not changed since it was read, and updates the caller's copy.

use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use penstock_crds::Pipeline;
use serde_json::json;

use crate::children::MANAGER;
use crate::context::Context;
use crate::workload::Workload;

const FINALIZER: &str = "penstock.dev/cleanup";

pub async fn add_finalizer(
    context: &Context<Pipeline>,
    pipeline: &mut Pipeline,
) -> kube::Result<()> {
    if has_finalizer(pipeline) {
        return Ok(());
    }
    let mut finalizers = pipeline.finalizers().to_vec();
    finalizers.push(FINALIZER.into());
    write_finalizers(context, pipeline, finalizers).await
}

pub async fn remove_finalizer(
    context: &Context<Pipeline>,
    pipeline: &mut Pipeline,
) -> kube::Result<()> {
    if !has_finalizer(pipeline) {
        return Ok(());
    }
    let mut finalizers = pipeline.finalizers().to_vec();
    finalizers.retain(|finalizer| finalizer != FINALIZER);
    write_finalizers(context, pipeline, finalizers).await
}

fn has_finalizer(pipeline: &Pipeline) -> bool {
    pipeline.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

async fn write_finalizers(
    context: &Context<Pipeline>,
    pipeline: &mut Pipeline,
    finalizers: Vec<String>,
) -> kube::Result<()> {
    let patch = Patch::Merge(json!({
        "metadata": {"resourceVersion": pipeline.resource_version(), "finalizers": finalizers},
    }));
    let pipelines: Api<Pipeline> = context.api(pipeline);
    context.metrics.writes.inc();
    *pipeline = pipelines.patch(&pipeline.name_any(), &PatchParams::default(), &patch).await?;
    Ok(())
}

/// Writes the status if it has changed, and returns whether it had. The write is conditional, so
/// only one reconcile sees each change and records its Events.
pub async fn write_status<W: Workload>(
    context: &Context<W>,
    object: &mut W,
    status: W::Status,
) -> kube::Result<bool> {
    if object.status() == Some(&status) {
        return Ok(false);
    }
    let patch = Patch::Apply(json!({
        "apiVersion": W::api_version(&()),
        "kind": W::kind(&()),
        "metadata": {"resourceVersion": object.resource_version()},
        "status": status,
    }));
    let api: Api<W> = context.api(object);
    let params = PatchParams::apply(MANAGER).force();
    context.metrics.writes.inc();
    *object = api.patch_status(&object.name_any(), &params, &patch).await?;
    Ok(true)
}
