//! What every reconcile of one kind shares: the API client, the settings, the metrics and the caches.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::{Api, Client, Resource, ResourceExt};
use kube_runtime::reflector::Store;

use crate::metrics::Metrics;
use crate::reconcile_state::ReconcileState;
use crate::settings::Settings;
use crate::worker_pods::WorkerPods;
use crate::workload::Workload;

pub struct Context<W: Workload> {
    pub client: Client,
    pub settings: Arc<Settings>,
    pub metrics: Metrics,
    pub config_maps: Store<ConfigMap>,
    pub service_accounts: Store<ServiceAccount>,
    pub roles: Store<Role>,
    pub role_bindings: Store<RoleBinding>,
    pub deployments: Store<Deployment>,
    pub pods: WorkerPods<W>,
    pub reconcile_states: ReconcileStates,
}

impl<W: Workload> Context<W> {
    /// Returns the API for objects of kind `K` in the same namespace as `neighbour`.
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
        &self,
        neighbour: &impl ResourceExt,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), &neighbour.namespace().unwrap_or_default())
    }
}

/// Each object's reconcile state, keyed by `namespace/name`. Only one reconcile of an object
/// runs at a time, so a reconcile takes the state out and puts it back when it is done.
#[derive(Default)]
pub struct ReconcileStates(Mutex<HashMap<String, ReconcileState>>);

impl ReconcileStates {
    pub fn take(&self, name: &str) -> ReconcileState {
        self.lock().remove(name).unwrap_or_default()
    }

    pub fn put_back(&self, name: String, state: ReconcileState) {
        self.lock().insert(name, state);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, ReconcileState>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
