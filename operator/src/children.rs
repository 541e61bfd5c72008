//! Builds the Kubernetes objects that run a resource, without writing them:
//!
//! - the spec ConfigMap, which the operator writes and the worker reads;
//! - the state ConfigMap, which the worker writes and the operator reads;
//! - a ServiceAccount, a Role and a RoleBinding that give access to those two ConfigMaps only;
//! - the worker's Deployment.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{ConfigMap, PodSpec, PodTemplateSpec, ServiceAccount};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use kube_runtime::reflector::ObjectRef;
use penstock_crds::Assignment;

use crate::pod;
use crate::settings::Settings;
use crate::workload::Workload;

/// The operator's name as a field manager and in labels and Events.
pub const MANAGER: &str = "penstock-operator";
/// Selects the objects that the operator created.
pub const MANAGED_SELECTOR: &str = "app.kubernetes.io/managed-by=penstock-operator";

const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

/// Leaves room for a suffix within Kubernetes' limit of 63 characters.
const MAX_PREFIX_LENGTH: usize = 40;

/// The prefix of the children's names. It is their owner's name if that is short and has no dot.
/// Otherwise it is the start of the name followed by a hash.
fn name_prefix(name: &str) -> String {
    if name.len() <= MAX_PREFIX_LENGTH && !name.contains('.') {
        return name.into();
    }
    let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    let start: String = name.replace('.', "-").chars().take(MAX_PREFIX_LENGTH - 9).collect();
    format!("{start}-{}", hex::encode(&digest.as_ref()[..4]))
}

/// Names the Deployment, the ServiceAccount, the Role and its binding, and any Service.
pub fn worker_name<W: Workload>(owner: &str) -> String {
    format!("{}-{}", name_prefix(owner), W::SUFFIX)
}

pub fn state_name<W: Workload>(owner: &str) -> String {
    format!("{}-state", worker_name::<W>(owner))
}

/// A name alone does not prove that an object is a child. The object could be unrelated, or belong
/// to another owner with the same prefix.
pub fn is_child_of<W: Workload>(owner: &str, object: &impl Resource) -> bool {
    object.annotations().get(W::ANNOTATION).is_some_and(|named| named == owner)
}

/// Finds a child's owner by annotation, because the Pods and a Pipeline's state ConfigMap have no reference to it.
pub fn owner_of<W: Workload>(child: &impl ResourceExt) -> Option<ObjectRef<W>> {
    let name = child.annotations().get(W::ANNOTATION)?;
    Some(ObjectRef::new(name).within(&child.namespace()?))
}

pub fn selector_labels<W: Workload>(owner: &W) -> BTreeMap<String, String> {
    [
        ("app.kubernetes.io/name".into(), W::APP.into()),
        (INSTANCE_LABEL.into(), name_prefix(&owner.name_any())),
    ]
    .into()
}

fn unowned_metadata<W: Workload>(owner: &W, name: String) -> ObjectMeta {
    let mut labels = selector_labels(owner);
    labels.insert("app.kubernetes.io/managed-by".into(), MANAGER.into());
    ObjectMeta {
        name: Some(name),
        namespace: owner.namespace(),
        labels: Some(labels),
        annotations: Some([(W::ANNOTATION.into(), owner.name_any())].into()),
        ..ObjectMeta::default()
    }
}

pub struct Children<'a, W> {
    pub owner: &'a W,
    pub worker_name: String,
    spec_name: String,
    state_name: String,
    owners: Vec<OwnerReference>,
}

impl<'a, W: Workload> Children<'a, W> {
    /// The state ConfigMap. It has no data, because only the worker writes the state.
    pub fn state(owner: &W) -> ConfigMap {
        let mut state = ConfigMap {
            metadata: unowned_metadata(owner, state_name::<W>(&owner.name_any())),
            ..ConfigMap::default()
        };
        if W::CLEANS_UP {
            // Argo CD would prune an ownerless object whose instance label matches an Application's name.
            state.labels_mut().remove(INSTANCE_LABEL);
        } else {
            state.owner_references_mut().extend(owner.controller_owner_ref(&()));
        }
        state
    }

    pub fn new(owner: &'a W, state: &ConfigMap) -> Self {
        let mut owners = Vec::new();
        // The garbage collector removes an owner that is being deleted from its children's owners.
        // The operator must not add it back.
        if owner.meta().deletion_timestamp.is_none() {
            owners.extend(owner.controller_owner_ref(&()));
        }
        owners.extend(state.owner_ref(&()).filter(|_| W::CLEANS_UP));
        let worker_name = worker_name::<W>(&owner.name_any());
        Self {
            owner,
            spec_name: format!("{worker_name}-spec"),
            state_name: state.name_any(),
            worker_name,
            owners,
        }
    }

    pub fn metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta {
            owner_references: Some(self.owners.clone()),
            ..unowned_metadata(self.owner, name.into())
        }
    }

    pub fn spec(&self) -> ConfigMap {
        let (key, text) = self.owner.assignment();
        ConfigMap {
            metadata: self.metadata(&self.spec_name),
            data: Some([(key.into(), text)].into()),
            ..ConfigMap::default()
        }
    }

    pub fn service_account(&self) -> ServiceAccount {
        ServiceAccount { metadata: self.metadata(&self.worker_name), ..ServiceAccount::default() }
    }

    pub fn role(&self) -> Role {
        let allow = |name: &String, verbs: &[&str]| PolicyRule {
            api_groups: Some(vec![String::new()]),
            resources: Some(vec!["configmaps".into()]),
            resource_names: Some(vec![name.clone()]),
            verbs: verbs.iter().map(|&verb| verb.into()).collect(),
            ..PolicyRule::default()
        };
        let rules = vec![
            allow(&self.spec_name, &["get", "list", "watch"]),
            allow(&self.state_name, &["get", "list", "watch", "update"]),
        ];
        Role { metadata: self.metadata(&self.worker_name), rules: Some(rules) }
    }

    pub fn role_binding(&self) -> RoleBinding {
        let name = self.worker_name.clone();
        RoleBinding {
            metadata: self.metadata(&name),
            role_ref: RoleRef {
                api_group: "rbac.authorization.k8s.io".into(),
                kind: "Role".into(),
                name: name.clone(),
            },
            subjects: Some(vec![Subject {
                kind: "ServiceAccount".into(),
                name,
                namespace: self.owner.namespace(),
                api_group: None,
            }]),
        }
    }

    /// The Pod template depends only on `spec.worker` and on the Secrets that the spec refers to,
    /// so other edits of the spec restart no Pod.
    pub fn deployment(&self, settings: &Settings) -> Deployment {
        let worker = self.owner.worker().cloned().unwrap_or_default();
        let selector = LabelSelector {
            match_labels: Some(selector_labels(self.owner)),
            match_expressions: None,
        };
        // The operator's own labels and annotations override the user's.
        let own = unowned_metadata(self.owner, String::new());
        let mut labels = worker.pod_labels.unwrap_or_default();
        labels.extend(own.labels.unwrap_or_default());
        let mut annotations = worker.pod_annotations.unwrap_or_default();
        annotations.extend(own.annotations.unwrap_or_default());
        let metadata = ObjectMeta {
            labels: Some(labels),
            annotations: Some(annotations),
            ..ObjectMeta::default()
        };
        let variables = [
            (W::NAME_VARIABLE, self.owner.full_name()),
            (Assignment::SPEC_VARIABLE, self.spec_name.clone()),
            (Assignment::STATE_VARIABLE, self.state_name.clone()),
        ];
        let pod = PodSpec {
            service_account_name: Some(self.worker_name.clone()),
            ..pod::spec(self.owner, settings, &selector, variables)
        };
        let spec = DeploymentSpec {
            replicas: Some(self.owner.replicas()),
            revision_history_limit: Some(1),
            template: PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) },
            selector,
            ..DeploymentSpec::default()
        };
        Deployment { metadata: self.metadata(&self.worker_name), spec: Some(spec), status: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_and_dotted_names_stay_valid_and_distinct() {
        let long = "a".repeat(252);
        let names = ["a.b", "a-b", &format!("{long}x"), &format!("{long}y")]
            .map(state_name::<penstock_crds::Pipeline>);
        assert_eq!(names[1], "a-b-penstock-state");
        assert_eq!(std::collections::BTreeSet::from(names.clone()).len(), names.len());
        assert!(names.iter().all(|name| name.len() <= 63 && !name.contains('.')));
    }
}
