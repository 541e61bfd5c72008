//! Watches Pipelines and their children, and reconciles a Pipeline whenever one of them changes.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::{Client, ResourceExt};
use kube_runtime::controller::{self, Action, Controller};
use penstock_crds::Pipeline;

use crate::cache::{watch, watch_pods};
use crate::children::{MANAGED_SELECTOR, pipeline_of};
use crate::context::{Context, ReconcileStates};
use crate::deletion;
use crate::metrics::Metrics;
use crate::reconcile::reconcile;
use crate::settings::Settings;

const RETRY_DELAY: Duration = Duration::from_secs(5);

/// Runs one controller for each `--namespace`, or a single one for the whole cluster.
pub async fn run(client: Client, settings: &Arc<Settings>, metrics: &Metrics) {
    if settings.namespace.is_empty() {
        return run_controller(&client, None, settings, metrics).await;
    }
    let namespaces = settings.namespace.iter();
    let controllers = namespaces.map(|name| run_controller(&client, Some(name), settings, metrics));
    futures::future::join_all(controllers).await;
}

async fn run_controller(
    client: &Client,
    namespace: Option<&str>,
    settings: &Arc<Settings>,
    metrics: &Metrics,
) {
    tracing::info!("watching Pipelines in {}", namespace.unwrap_or("every namespace"));
    let (pipelines, pipeline_changes) = watch::<Pipeline>(client, namespace, "");
    let (config_maps, config_map_changes) = watch(client, namespace, MANAGED_SELECTOR);
    let (service_accounts, account_changes) = watch(client, namespace, MANAGED_SELECTOR);
    let (roles, role_changes) = watch(client, namespace, MANAGED_SELECTOR);
    let (role_bindings, binding_changes) = watch(client, namespace, MANAGED_SELECTOR);
    let (deployments, deployment_changes) = watch(client, namespace, MANAGED_SELECTOR);
    let (pods, pod_changes) = watch_pods(client, namespace, MANAGED_SELECTOR);
    let context = Arc::new(Context {
        client: client.clone(),
        settings: settings.clone(),
        metrics: metrics.clone(),
        reconcile_states: ReconcileStates::default(),
        config_maps,
        service_accounts,
        roles,
        role_bindings,
        deployments,
        pods,
    });
    Controller::for_stream(pipeline_changes, pipelines)
        .watches_stream(config_map_changes, |child| pipeline_of(&child))
        .watches_stream(account_changes, |child| pipeline_of(&child))
        .watches_stream(role_changes, |child| pipeline_of(&child))
        .watches_stream(binding_changes, |child| pipeline_of(&child))
        .watches_stream(deployment_changes, |child| pipeline_of(&child))
        .watches_stream(pod_changes, |child| pipeline_of(&child))
        .with_config(controller::Config::default().concurrency(32))
        .run(reconcile, retry_later, context.clone())
        .for_each_concurrent(None, async |outcome| match outcome {
            Ok(_) | Err(controller::Error::ReconcilerFailed(..)) => {}
            Err(controller::Error::ObjectNotFound(gone)) => {
                let namespace = gone.namespace.as_deref().unwrap_or_default();
                if let Err(error) = deletion::remove_orphan(&context, namespace, &gone.name).await {
                    tracing::warn!(pipeline = %gone, "could not remove the deleted Pipeline's state ConfigMap: {error}");
                }
            }
            Err(error) => tracing::warn!(?error, "a watch failed, and will be restarted"),
        })
        .await;
}

fn retry_later(pipeline: Arc<Pipeline>, error: &kube::Error, context: Arc<Context>) -> Action {
    context.metrics.errors.inc();
    tracing::warn!(
        namespace = pipeline.namespace(),
        name = pipeline.name_any(),
        "could not reconcile the Pipeline, and will try again: {error}"
    );
    Action::requeue(RETRY_DELAY)
}
