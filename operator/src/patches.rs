//! The operator's writes to a Pipeline itself: its finalizer and its status. Each write succeeds
//! only if the Pipeline has not changed since it was read, and updates the caller's copy.

use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use penstock_crds::{Pipeline, PipelineStatus};
use serde_json::json;

use crate::children::MANAGER;
use crate::context::Context;

const FINALIZER: &str = "penstock.dev/cleanup";

pub async fn add_finalizer(context: &Context, pipeline: &mut Pipeline) -> kube::Result<()> {
    if has_finalizer(pipeline) {
        return Ok(());
    }
    let mut finalizers = pipeline.finalizers().to_vec();
    finalizers.push(FINALIZER.into());
    write_finalizers(context, pipeline, finalizers).await
}

pub async fn remove_finalizer(context: &Context, pipeline: &mut Pipeline) -> kube::Result<()> {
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
    context: &Context,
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
pub async fn write_status(
    context: &Context,
    pipeline: &mut Pipeline,
    status: PipelineStatus,
) -> kube::Result<bool> {
    if pipeline.status.as_ref() == Some(&status) {
        return Ok(false);
    }
    let patch = Patch::Apply(json!({
        "apiVersion": Pipeline::api_version(&()),
        "kind": Pipeline::kind(&()),
        "metadata": {"resourceVersion": pipeline.resource_version()},
        "status": status,
    }));
    let pipelines: Api<Pipeline> = context.api(pipeline);
    let params = PatchParams::apply(MANAGER).force();
    context.metrics.writes.inc();
    *pipeline = pipelines.patch_status(&pipeline.name_any(), &params, &patch).await?;
    Ok(true)
}
