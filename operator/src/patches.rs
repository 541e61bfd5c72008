//! The operator's writes to a Pipeline itself. Each lands only on the version that was read.

use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use penstock_crds::{Pipeline, PipelineStatus};
use serde_json::json;

use crate::children::MANAGER;
use crate::controller::Context;

const FINALIZER: &str = "penstock.dev/cleanup";

pub async fn set_finalizer(
    context: &Context,
    pipeline: &mut Pipeline,
    wanted: bool,
) -> kube::Result<()> {
    let mut finalizers: Vec<&str> = pipeline.finalizers().iter().map(String::as_str).collect();
    if finalizers.contains(&FINALIZER) == wanted {
        return Ok(());
    }
    finalizers.retain(|finalizer| *finalizer != FINALIZER);
    finalizers.extend(wanted.then_some(FINALIZER));
    let patch = json!({"metadata": {"resourceVersion": pipeline.resource_version(), "finalizers": finalizers}});
    let pipelines: Api<Pipeline> = context.api(pipeline);
    context.metrics.writes.inc();
    *pipeline = pipelines
        .patch(&pipeline.name_any(), &PatchParams::default(), &Patch::Merge(patch))
        .await?;
    Ok(())
}

/// Returns whether it differed. No other pass sees the same transition.
pub async fn publish(
    context: &Context,
    pipeline: &mut Pipeline,
    status: PipelineStatus,
) -> kube::Result<bool> {
    if pipeline.status.as_ref() == Some(&status) {
        return Ok(false);
    }
    let patch = json!({
        "apiVersion": Pipeline::api_version(&()), "kind": Pipeline::kind(&()),
        "metadata": {"resourceVersion": pipeline.resource_version()}, "status": status,
    });
    let (pipelines, params): (Api<Pipeline>, _) =
        (context.api(pipeline), PatchParams::apply(MANAGER).force());
    context.metrics.writes.inc();
    *pipeline = pipelines.patch_status(&pipeline.name_any(), &params, &Patch::Apply(patch)).await?;
    Ok(true)
}
