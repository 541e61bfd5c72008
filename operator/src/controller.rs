//! What is watched, and which Pipeline each event belongs to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{Stream, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::{Api, Client, Resource, ResourceExt};
use kube_runtime::controller::{self, Action, Controller};
use kube_runtime::reflector::{self, ObjectRef, Store};
use kube_runtime::{WatchStreamExt, watcher};
use penstock_crds::Pipeline;

use crate::cache::Child;
use crate::children::{MANAGED, PIPELINE_ANNOTATION};
use crate::deletion;
use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::reconcile::reconcile;
use crate::settings::Settings;

const RETRY: Duration = Duration::from_secs(5);

pub struct Context {
    pub client: Client,
    pub settings: Arc<Settings>,
    pub metrics: Metrics,
    pub config_maps: Store<ConfigMap>,
    pub accounts: Store<ServiceAccount>,
    pub roles: Store<Role>,
    pub bindings: Store<RoleBinding>,
    pub deployments: Store<Deployment>,
    pub pods: Store<Pod>,
    /// By `namespace/name`.
    memories: Mutex<HashMap<String, Memory>>,
}

impl Context {
    /// The API for objects of kind `K` in the namespace of `beside`.
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
        &self,
        beside: &impl ResourceExt,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), &beside.namespace().unwrap_or_default())
    }

    /// One pass over a Pipeline runs at a time, so it takes its memory and then puts it back.
    pub fn recall(&self, pipeline: &str) -> Memory {
        self.memories
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(pipeline)
            .unwrap_or_default()
    }

    pub fn remember(&self, pipeline: String, memory: Memory) {
        self.memories.lock().unwrap_or_else(PoisonError::into_inner).insert(pipeline, memory);
    }
}

impl Child for Pipeline {
    fn slim(&mut self) {
        self.annotations_mut().retain(|name, _| name == Self::RESYNC);
    }
}

pub async fn run(client: Client, settings: &Arc<Settings>, metrics: &Metrics) {
    let scopes = match &settings.namespace[..] {
        [] => vec![None],
        named => named.iter().map(|namespace| Some(&**namespace)).collect(),
    };
    futures::future::join_all(
        scopes.into_iter().map(|scope| control(&client, scope, settings, metrics)),
    )
    .await;
}

async fn control(
    client: &Client,
    namespace: Option<&str>,
    settings: &Arc<Settings>,
    metrics: &Metrics,
) {
    tracing::info!("watching Pipelines in {}", namespace.unwrap_or("every namespace"));
    let (pipelines, pipeline_events) = watch::<Pipeline>(client, namespace, "");
    let (config_maps, config_map_events) = watch(client, namespace, MANAGED);
    let (accounts, account_events) = watch(client, namespace, MANAGED);
    let (roles, role_events) = watch(client, namespace, MANAGED);
    let (bindings, binding_events) = watch(client, namespace, MANAGED);
    let (deployments, deployment_events) = watch(client, namespace, MANAGED);
    let (pods, pod_events) = watch(client, namespace, MANAGED);
    let context = Arc::new(Context {
        client: client.clone(),
        settings: settings.clone(),
        metrics: metrics.clone(),
        memories: Mutex::default(),
        config_maps,
        accounts,
        roles,
        bindings,
        deployments,
        pods,
    });
    let retry = |pipeline: Arc<Pipeline>, error: &kube::Error, context: Arc<Context>| {
        context.metrics.errors.inc();
        tracing::warn!(namespace = pipeline.namespace(), name = pipeline.name_any(), "{error}");
        Action::requeue(RETRY)
    };
    Controller::for_stream(pipeline_events, pipelines)
        .watches_stream(config_map_events, pipeline_of)
        .watches_stream(account_events, pipeline_of)
        .watches_stream(role_events, pipeline_of)
        .watches_stream(binding_events, pipeline_of)
        .watches_stream(deployment_events, pipeline_of)
        .watches_stream(pod_events, pipeline_of)
        .with_config(controller::Config::default().concurrency(32))
        .run(reconcile, retry, context.clone())
        .for_each_concurrent(None, async |outcome| match outcome {
            Ok(_) | Err(controller::Error::ReconcilerFailed(..)) => {}
            Err(controller::Error::ObjectNotFound(gone)) => {
                let namespace = gone.namespace.as_deref().unwrap_or_default();
                if let Err(error) = deletion::remove_orphan(&context, namespace, &gone.name).await {
                    tracing::warn!(pipeline = %gone, "its state was not removed: {error}");
                }
            }
            Err(error) => tracing::warn!(?error, "a watch failed"),
        })
        .await;
}

fn watch<K: Child>(
    client: &Client,
    namespace: Option<&str>,
    labels: &str,
) -> (Store<K>, impl Stream<Item = watcher::Result<K>> + use<K>) {
    let api =
        namespace.map_or(Api::all(client.clone()), |name| Api::namespaced(client.clone(), name));
    let (store, writer) = reflector::store();
    let events = watcher(api, watcher::Config::default().labels(labels).page_size(100))
        .default_backoff()
        .modify(|object: &mut K| {
            object.meta_mut().managed_fields = None;
            object.slim();
        });
    (store, events.reflect(writer).touched_objects())
}

/// By annotation, because the state ConfigMap and the Pods are not the Pipeline's own dependents.
fn pipeline_of(child: impl ResourceExt) -> Option<ObjectRef<Pipeline>> {
    Some(ObjectRef::new(child.annotations().get(PIPELINE_ANNOTATION)?).within(&child.namespace()?))
}
