//! What is watched, and which Pipeline each event belongs to.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};
use kube_runtime::controller::{self, Action, Controller};
use kube_runtime::events::Recorder;
use kube_runtime::reflector::ObjectRef;
use kube_runtime::watcher;
use penstock_crds::Pipeline;

use crate::children::{MANAGED, MANAGER, PIPELINE_ANNOTATION};
use crate::deletion;
use crate::liveness::Liveness;
use crate::notices::Recorded;
use crate::reconcile::reconcile;
use crate::settings::Settings;

const RETRY: Duration = Duration::from_secs(5);

pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub liveness: Liveness,
    pub recorder: Recorder,
    pub recorded: Recorded,
}

pub async fn run(client: Client, settings: Settings) {
    let recorder = Recorder::new(client.clone(), MANAGER.into());
    let context = Arc::new(Context {
        client: client.clone(),
        settings,
        liveness: Liveness::default(),
        recorder,
        recorded: Recorded::default(),
    });
    let ours = watcher::Config::default().labels(MANAGED);
    let retry = |pipeline: Arc<Pipeline>, error: &kube::Error, _| {
        tracing::warn!(namespace = pipeline.namespace(), name = pipeline.name_any(), "{error}");
        Action::requeue(RETRY)
    };
    tracing::info!("watching Pipelines in every namespace");
    Controller::new(Api::<Pipeline>::all(client.clone()), watcher::Config::default())
        .watches(Api::<ConfigMap>::all(client.clone()), ours.clone(), pipeline_of)
        .watches(Api::<Deployment>::all(client), ours, pipeline_of)
        .with_config(controller::Config::default().concurrency(16))
        .shutdown_on_signal()
        .run(reconcile, retry, context.clone())
        .for_each(async |outcome| match outcome {
            Ok(_) | Err(controller::Error::ReconcilerFailed(..)) => {}
            Err(controller::Error::ObjectNotFound(gone)) => {
                if let Err(error) = deletion::remove_orphan(
                    &context,
                    gone.namespace.as_deref().unwrap_or_default(),
                    &gone.name,
                )
                .await
                {
                    tracing::warn!(pipeline = %gone, "its state was not removed: {error}");
                }
            }
            Err(error) => tracing::warn!(?error, "a watch failed"),
        })
        .await;
}

/// By annotation, because the state ConfigMap has no owner.
fn pipeline_of(child: impl ResourceExt) -> Option<ObjectRef<Pipeline>> {
    Some(ObjectRef::new(child.annotations().get(PIPELINE_ANNOTATION)?).within(&child.namespace()?))
}
