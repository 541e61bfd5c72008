//! Children as the watches last saw them, cut down to what is read. A child is written only when
//! what is wanted has changed, or somebody else has changed the child.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::core::Status;
use kube::{Api, Resource, ResourceExt};
use kube_runtime::reflector::{ObjectRef, Store};
use penstock_crds::Assignment;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::children::{MANAGER, PIPELINE_ANNOTATION, is_child_of};
use crate::controller::Context;
use crate::memory::Memory;

/// Set by `kubectl rollout restart`, which is no edit to undo.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

pub trait Child:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// Drops what is never read.
    fn slim(&mut self) {}

    /// Changes when the part of it that the operator writes does.
    fn version(&self) -> u64 {
        digest(&self.resource_version())
    }

    /// `live` as it should be, for a kind whose added fields an apply would leave.
    fn restore(&self) -> Option<impl FnOnce(Self) -> Self + Send> {
        None::<fn(Self) -> Self>
    }
}

impl Child for ServiceAccount {}
impl Child for RoleBinding {}

impl Child for Role {
    fn slim(&mut self) {
        self.rules = None;
    }
}

impl Child for Pod {
    fn slim(&mut self) {
        self.spec = None;
    }
}

impl Child for ConfigMap {
    fn slim(&mut self) {
        if let Some(spec) = self.data.as_mut().and_then(|data| data.get_mut(Assignment::KEY)) {
            *spec = digest(spec).to_string();
        }
    }

    /// The state is the worker's to write.
    fn version(&self) -> u64 {
        digest(&(own_metadata(self), self.data.as_ref().and_then(|data| data.get(Assignment::KEY))))
    }
}

impl Child for Deployment {
    fn slim(&mut self) {
        self.spec = None;
    }

    fn version(&self) -> u64 {
        digest(&(own_metadata(self), self.metadata.generation))
    }

    fn restore(&self) -> Option<impl FnOnce(Self) -> Self + Send> {
        let mut wanted = self.clone();
        Some(move |mut live: Self| {
            let annotations = |deployment: &mut Self| {
                deployment.spec.as_mut()?.template.metadata.as_mut()?.annotations.take()
            };
            let restart = annotations(&mut live).and_then(|mut all| all.remove_entry(RESTARTED_AT));
            if let Some(pod) = wanted.spec.as_mut().and_then(|spec| spec.template.metadata.as_mut())
            {
                pod.annotations.get_or_insert_default().extend(restart);
            }
            live.labels_mut().append(wanted.labels_mut());
            live.annotations_mut().append(wanted.annotations_mut());
            live.metadata.owner_references = wanted.metadata.owner_references;
            Self { spec: wanted.spec, ..live }
        })
    }
}

fn own_metadata(child: &impl Child) -> impl Serialize {
    (
        child.uid(),
        child.labels(),
        child.owner_references(),
        child.annotations().get(PIPELINE_ANNOTATION),
    )
}

fn digest(value: &impl Serialize) -> u64 {
    let mut hasher = DefaultHasher::new();
    serde_json::to_vec(value).expect("objects are plain data").hash(&mut hasher);
    hasher.finish()
}

/// Makes the cluster hold `wanted`, and returns the child as it is then.
pub async fn put<K: Child>(
    context: &Context,
    store: &Store<K>,
    memory: &mut Memory,
    wanted: K,
) -> kube::Result<Arc<K>> {
    let (reference, name) = (ObjectRef::from_obj(&wanted), wanted.name_any());
    let (key, cached) = (format!("{} {name}", K::kind(&())), store.get(&reference));
    if let Some(cached) = cached
        .clone()
        .filter(|cached| memory.applied.get(&key) == Some(&(digest(&wanted), cached.version())))
    {
        return Ok(cached);
    }

    let api: Api<K> = context.api(&wanted);
    refuse_foreign(&api, &wanted, cached.as_deref()).await?;
    context.metrics.writes.inc();
    let mut written = match wanted.restore().filter(|_| cached.is_some()) {
        Some(restore) => {
            let params =
                PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
            api.replace(&name, &params, &restore(api.get(&name).await?)).await?
        }
        None => {
            api.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(&wanted)).await?
        }
    };
    written.slim();
    memory.applied.insert(key, (digest(&wanted), written.version()));
    // The next pass would take a cache that is behind for somebody else's edit.
    for _ in 0..100 {
        if store.get(&reference).is_some_and(|cached| cached.version() == written.version()) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(written.into())
}

/// Or a Pipeline's name could choose an existing service account, with all its rights.
async fn refuse_foreign<K: Child>(
    api: &Api<K>,
    wanted: &K,
    cached: Option<&K>,
) -> kube::Result<()> {
    let (name, pipeline) = (wanted.name_any(), &wanted.annotations()[PIPELINE_ANNOTATION]);
    let is_ours = match cached {
        // It has the operator's label, so a missing annotation is an edit to undo.
        Some(found) => {
            found.annotations().get(PIPELINE_ANNOTATION).is_none_or(|owner| owner == pipeline)
        }
        None => {
            let named = ListParams::default().fields(&format!("metadata.name={name}"));
            api.list(&named).await?.iter().all(|found| is_child_of(pipeline, found))
        }
    };
    if is_ours {
        return Ok(());
    }
    let message = format!(
        "{} {name} exists, and was not made for this Pipeline. Fix: Give the Pipeline another name.",
        K::kind(&())
    );
    Err(kube::Error::Api(Status::failure(&message, "Forbidden").with_code(403).boxed()))
}
