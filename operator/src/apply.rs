//! Writes the children of a resource. A child is written only if the desired object has changed, or if
//! someone else has changed the child, so an idle owner causes no writes.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::core::Status;
use kube::{Api, ResourceExt};
use kube_runtime::reflector::{ObjectRef, Store};

use crate::cache::{Cached, digest};
use crate::children::{Children, MANAGER, is_child_of};
use crate::context::Context;
use crate::reconcile_state::{Applied, ReconcileState};
use crate::workload::Workload;

const CACHE_POLLS: u32 = 100;
const CACHE_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The two children that show what the worker is doing.
pub struct LiveChildren {
    pub state: Arc<ConfigMap>,
    /// An error here does not end the reconcile, because the worker's old Pods may still be running.
    pub deployment: kube::Result<Arc<Deployment>>,
}

/// Creates or updates the children that every kind has.
pub async fn children<W: Workload>(
    context: &Context<W>,
    remembered: &mut ReconcileState,
    owner: &W,
) -> kube::Result<LiveChildren> {
    // The state ConfigMap comes first, because it may own the other children.
    let state = child(context, &context.config_maps, remembered, Children::state(owner)).await?;
    let desired = Children::new(owner, &state);
    child(context, &context.service_accounts, remembered, desired.service_account()).await?;
    child(context, &context.roles, remembered, desired.role()).await?;
    child(context, &context.role_bindings, remembered, desired.role_binding()).await?;
    let deployment = desired.deployment(&context.settings);
    let deployment = child(context, &context.deployments, remembered, deployment).await;
    // Even if the Deployment was rejected, an edit of the spec has to reach the running worker.
    child(context, &context.config_maps, remembered, desired.spec()).await?;
    Ok(LiveChildren { state, deployment })
}

/// Makes one child match `desired`, and returns the child as it is afterwards.
pub async fn child<W: Workload, K: Cached>(
    context: &Context<W>,
    cache: &Store<K>,
    remembered: &mut ReconcileState,
    desired: K,
) -> kube::Result<Arc<K>> {
    let key = format!("{} {}", K::kind(&()), desired.name_any());
    let desired_digest = digest(&desired);
    let cached = cache.get(&ObjectRef::from_obj(&desired));
    if let Some(cached) = &cached {
        let current = Applied { desired: desired_digest, version: cached.version() };
        if remembered.applied.get(&key) == Some(&current) {
            return Ok(cached.clone());
        }
    }

    let api: Api<K> = context.api(&desired);
    ensure_not_foreign::<W, K>(&api, &desired, cached.as_deref()).await?;
    context.metrics.writes.inc();
    let mut written = write(&api, &desired, cached.is_some()).await?;
    written.trim();
    remembered.applied.insert(key, Applied { desired: desired_digest, version: written.version() });
    wait_for_cache(cache, &ObjectRef::from_obj(&desired), written.version()).await;
    Ok(written.into())
}

async fn write<K: Cached>(api: &Api<K>, desired: &K, exists: bool) -> kube::Result<K> {
    let name = desired.name_any();
    if exists && let Some(overwrite) = K::OVERWRITE {
        let live = api.get(&name).await?;
        let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        api.replace(&name, &params, &overwrite(live, desired.clone())).await
    } else {
        api.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(desired)).await
    }
}

/// Waits briefly for the watch to deliver a write. Otherwise the next reconcile would mistake the
/// old object in the cache for someone else's edit.
async fn wait_for_cache<K: Cached>(cache: &Store<K>, child: &ObjectRef<K>, version: u64) {
    for _ in 0..CACHE_POLLS {
        if cache.get(child).is_some_and(|cached| cached.version() == version) {
            return;
        }
        tokio::time::sleep(CACHE_POLL_INTERVAL).await;
    }
}

/// Fails if the child's name belongs to an object that was not created for this owner. Otherwise
/// a user could name a Pipeline so as to take over an existing service account and its privileges.
async fn ensure_not_foreign<W: Workload, K: Cached>(
    api: &Api<K>,
    desired: &K,
    cached: Option<&K>,
) -> kube::Result<()> {
    let name = desired.name_any();
    let owner = &desired.annotations()[W::ANNOTATION];
    let is_ours = match cached {
        // A cached object has the operator's label, so a missing annotation is an edit to undo.
        Some(found) => found.annotations().get(W::ANNOTATION).is_none_or(|named| named == owner),
        None => {
            let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
            api.list(&by_name).await?.iter().all(|found| is_child_of::<W>(owner, found))
        }
    };
    if is_ours {
        return Ok(());
    }
    let (kind, owner_kind) = (K::kind(&()), W::kind(&()));
    let message = format!(
        "{kind} {name} exists, but was not created for this {owner_kind}. Fix: Give the {owner_kind} another name."
    );
    Err(kube::Error::Api(Status::failure(&message, "Forbidden").with_code(403).boxed()))
}

/// Whether a write failed only because the cache was behind, which the watch is about to correct.
pub fn is_stale_cache(status: &Status) -> bool {
    status.is_conflict() || status.is_not_found()
}
