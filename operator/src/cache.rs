//! The operator's caches of the resources and their children. A watch fills each cache, with objects
//! that are trimmed to the fields that the operator reads.

use std::hash::{DefaultHasher, Hash, Hasher};

use futures::{Stream, TryStreamExt};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::ObjectMeta;
use kube::{Api, Client, ResourceExt};
use kube_runtime::reflector::{self, Store};
use kube_runtime::{WatchStreamExt, watcher};
use penstock_crds::{
    Assignment, Backfill, BackfillAssignment, Feed, FeedAssignment, Pipeline, Sink, SinkAssignment,
};
use serde::Serialize;

use crate::worker_pods::WorkerPods;
use crate::workload::{Object, Workload};

/// `kubectl rollout restart` sets this annotation, so the operator must not undo it.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

const SPEC_KEYS: [&str; 4] =
    [Assignment::KEY, FeedAssignment::KEY, SinkAssignment::KEY, BackfillAssignment::KEY];

/// Returns a cache of the objects that match `labels`, and the stream of changes that fills it.
/// The cache is updated only while the stream is polled.
pub fn watch<K: Cached>(
    client: &Client,
    namespace: Option<&str>,
    labels: &str,
) -> (Store<K>, impl Stream<Item = watcher::Result<K>> + use<K>) {
    let (cache, writer) = reflector::store();
    (cache, events(client, namespace, labels).reflect(writer).touched_objects())
}

/// Like [`watch`], for Pods.
pub fn watch_pods<W: Workload>(
    client: &Client,
    namespace: Option<&str>,
    labels: &str,
) -> (WorkerPods<W>, impl Stream<Item = watcher::Result<Pod>> + use<W>) {
    let cache = WorkerPods::new();
    let writer = cache.clone();
    let changes = events(client, namespace, labels).inspect_ok(move |event| writer.apply(event));
    (cache, changes.touched_objects())
}

fn events<K: Cached>(
    client: &Client,
    namespace: Option<&str>,
    labels: &str,
) -> impl Stream<Item = watcher::Result<watcher::Event<K>>> + use<K> {
    let api = match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    watcher(api, watcher::Config::default().labels(labels).page_size(100)).default_backoff().modify(
        |object: &mut K| {
            object.meta_mut().managed_fields = None;
            object.trim();
        },
    )
}

/// A kind of object that the operator watches.
pub trait Cached: Object {
    /// Server-side apply keeps fields that someone else added. A kind that must not keep them sets
    /// this to a function from the live and the desired object to a full replacement.
    const OVERWRITE: Option<fn(Self, Self) -> Self> = None;

    /// Drops the fields that the operator never reads, to save memory.
    fn trim(&mut self) {}

    /// Returns a number that changes whenever a field that the operator writes changes.
    fn version(&self) -> u64 {
        digest(&self.resource_version())
    }
}

impl Cached for ServiceAccount {}
impl Cached for RoleBinding {}
impl Cached for Service {}

impl Cached for Feed {
    fn trim(&mut self) {
        self.annotations_mut().clear();
    }
}

impl Cached for Sink {
    fn trim(&mut self) {
        self.annotations_mut().clear();
    }
}

impl Cached for Backfill {
    fn trim(&mut self) {
        self.annotations_mut().clear();
    }
}

impl Cached for PodDisruptionBudget {
    fn version(&self) -> u64 {
        digest(&(managed_metadata(self), self.metadata.generation))
    }
}

impl Cached for Pipeline {
    fn trim(&mut self) {
        self.annotations_mut().retain(|name, _| name == Self::RESYNC);
    }
}

impl Cached for Role {
    fn trim(&mut self) {
        self.rules = None;
    }
}

impl Cached for Pod {
    fn trim(&mut self) {
        self.spec = None;
    }
}

impl Cached for ConfigMap {
    fn trim(&mut self) {
        for (_, spec) in
            self.data.iter_mut().flatten().filter(|(key, _)| SPEC_KEYS.contains(&key.as_str()))
        {
            *spec = digest(spec).to_string();
        }
    }

    /// The version ignores the state, which the worker writes.
    fn version(&self) -> u64 {
        let spec = SPEC_KEYS.map(|key| self.data.as_ref()?.get(key));
        digest(&(managed_metadata(self), spec))
    }
}

impl Cached for Deployment {
    const OVERWRITE: Option<fn(Self, Self) -> Self> = Some(overwrite_deployment);

    fn trim(&mut self) {
        self.spec = None;
    }

    fn version(&self) -> u64 {
        digest(&(managed_metadata(self), self.metadata.generation))
    }
}

/// Replaces the whole spec, but keeps a requested restart and other tools' labels and annotations.
fn overwrite_deployment(mut live: Deployment, mut desired: Deployment) -> Deployment {
    let restart = pod_metadata(&mut live)
        .and_then(|pod| pod.annotations.as_mut())
        .and_then(|annotations| annotations.remove_entry(RESTARTED_AT));
    if let Some(pod) = pod_metadata(&mut desired) {
        pod.annotations.get_or_insert_default().extend(restart);
    }
    live.labels_mut().append(desired.labels_mut());
    live.annotations_mut().append(desired.annotations_mut());
    live.metadata.owner_references = desired.metadata.owner_references;
    live.spec = desired.spec;
    live
}

fn pod_metadata(deployment: &mut Deployment) -> Option<&mut ObjectMeta> {
    deployment.spec.as_mut()?.template.metadata.as_mut()
}

/// The child's identity, and the parts of its metadata that the operator writes.
fn managed_metadata(child: &impl Cached) -> impl Serialize {
    (
        child.uid(),
        child.labels(),
        child.owner_references(),
        [Pipeline::ANNOTATION, Feed::ANNOTATION, Sink::ANNOTATION, Backfill::ANNOTATION]
            .map(|name| child.annotations().get(name)),
    )
}

/// A hash for comparisons within this process. It is never stored.
pub fn digest(value: &impl Serialize) -> u64 {
    let mut hasher = DefaultHasher::new();
    serde_json::to_vec(value).expect("objects are plain data").hash(&mut hasher);
    hasher.finish()
}
