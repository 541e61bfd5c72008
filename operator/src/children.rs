//! Builds the Kubernetes objects that run a Pipeline, without writing them:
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
use penstock_crds::{Assignment, Document, Pipeline};

use crate::pod;
use crate::settings::Settings;

/// The operator's name as a field manager and in labels and Events.
pub const MANAGER: &str = "penstock-operator";
/// Selects the objects that the operator created.
pub const MANAGED_SELECTOR: &str = "app.kubernetes.io/managed-by=penstock-operator";
/// Names the Pipeline that a child or a Pod belongs to.
pub const PIPELINE_ANNOTATION: &str = "penstock.dev/pipeline";

const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

/// Leaves room for a suffix within Kubernetes' limit of 63 characters.
const MAX_PREFIX_LENGTH: usize = 40;

/// The prefix of the children's names. It is the Pipeline's name if that is short and has no dot.
/// Otherwise it is the start of the name followed by a hash.
fn name_prefix(name: &str) -> String {
    if name.len() <= MAX_PREFIX_LENGTH && !name.contains('.') {
        return name.into();
    }
    let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    let start: String = name.replace('.', "-").chars().take(MAX_PREFIX_LENGTH - 9).collect();
    format!("{start}-{}", hex::encode(&digest.as_ref()[..4]))
}

/// The Pipeline's `namespace/name`.
pub fn full_name(pipeline: &Pipeline) -> String {
    format!("{}/{}", pipeline.namespace().unwrap_or_default(), pipeline.name_any())
}

pub fn state_name(pipeline: &str) -> String {
    format!("{}-penstock-state", name_prefix(pipeline))
}

/// A name alone does not prove that an object is a child. The object could be unrelated, or belong
/// to another Pipeline with the same prefix.
pub fn is_child_of(pipeline: &str, object: &impl Resource) -> bool {
    object.annotations().get(PIPELINE_ANNOTATION).is_some_and(|owner| owner == pipeline)
}

/// Finds a child's Pipeline by annotation, because the state ConfigMap and the Pods have no owner
/// reference to the Pipeline.
pub fn pipeline_of(child: &impl ResourceExt) -> Option<ObjectRef<Pipeline>> {
    let name = child.annotations().get(PIPELINE_ANNOTATION)?;
    Some(ObjectRef::new(name).within(&child.namespace()?))
}

fn selector_labels(pipeline: &Pipeline) -> BTreeMap<String, String> {
    [
        ("app.kubernetes.io/name".into(), "penstock-worker".into()),
        (INSTANCE_LABEL.into(), name_prefix(&pipeline.name_any())),
    ]
    .into()
}

fn unowned_metadata(pipeline: &Pipeline, name: String) -> ObjectMeta {
    let mut labels = selector_labels(pipeline);
    labels.insert("app.kubernetes.io/managed-by".into(), MANAGER.into());
    ObjectMeta {
        name: Some(name),
        namespace: pipeline.namespace(),
        labels: Some(labels),
        annotations: Some([(PIPELINE_ANNOTATION.into(), pipeline.name_any())].into()),
        ..ObjectMeta::default()
    }
}

pub struct Children<'a> {
    pipeline: &'a Pipeline,
    /// Names the Deployment, the ServiceAccount, the Role and its binding.
    worker_name: String,
    spec_name: String,
    state_name: String,
    owners: Vec<OwnerReference>,
}

impl<'a> Children<'a> {
    /// The state ConfigMap. It has no data, because only the worker writes the state.
    pub fn state(pipeline: &Pipeline) -> ConfigMap {
        let mut state = ConfigMap {
            metadata: unowned_metadata(pipeline, state_name(&pipeline.name_any())),
            ..ConfigMap::default()
        };
        // Argo CD would prune an ownerless object whose instance label matches an Application's name.
        state.labels_mut().remove(INSTANCE_LABEL);
        state
    }

    pub fn new(pipeline: &'a Pipeline, state: &ConfigMap) -> Self {
        let mut owners = Vec::new();
        // The garbage collector removes a Pipeline that is being deleted from its children's owners.
        // The operator must not add it back.
        if pipeline.metadata.deletion_timestamp.is_none() {
            owners.extend(pipeline.controller_owner_ref(&()));
        }
        owners.extend(state.owner_ref(&()));
        let worker_name = format!("{}-penstock", name_prefix(&pipeline.name_any()));
        Self {
            pipeline,
            spec_name: format!("{worker_name}-spec"),
            state_name: state.name_any(),
            worker_name,
            owners,
        }
    }

    fn metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta {
            owner_references: Some(self.owners.clone()),
            ..unowned_metadata(self.pipeline, name.into())
        }
    }

    pub fn spec(&self) -> ConfigMap {
        let Pipeline { metadata, spec, .. } = self.pipeline;
        let assignment = Assignment {
            id: self.pipeline.id(),
            generation: metadata.generation.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            resync: self.pipeline.resync_token().cloned(),
            spec: spec.clone(),
        };
        let data = Some([(Assignment::KEY.into(), assignment.encode())].into());
        ConfigMap { metadata: self.metadata(&self.spec_name), data, ..ConfigMap::default() }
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
                namespace: self.pipeline.namespace(),
                api_group: None,
            }]),
        }
    }

    /// The Pod template depends only on `spec.worker` and on the Secrets that the spec refers to,
    /// so other edits of the spec restart no Pod.
    pub fn deployment(&self, settings: &Settings) -> Deployment {
        let worker = self.pipeline.spec.worker.clone().unwrap_or_default();
        let selector = LabelSelector {
            match_labels: Some(selector_labels(self.pipeline)),
            match_expressions: None,
        };
        // The operator's own labels and annotations override the user's.
        let own = unowned_metadata(self.pipeline, String::new());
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
            (Assignment::PIPELINE_VARIABLE, full_name(self.pipeline)),
            (Assignment::SPEC_VARIABLE, self.spec_name.clone()),
            (Assignment::STATE_VARIABLE, self.state_name.clone()),
        ];
        let pod = PodSpec {
            service_account_name: Some(self.worker_name.clone()),
            ..pod::spec(self.pipeline, settings, &selector, variables)
        };
        let spec = DeploymentSpec {
            replicas: worker.replicas.or(Some(1)),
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
        let names = ["a.b", "a-b", &format!("{long}x"), &format!("{long}y")].map(state_name);
        assert_eq!(names[1], "a-b-penstock-state");
        assert_eq!(std::collections::BTreeSet::from(names.clone()).len(), names.len());
        assert!(names.iter().all(|name| name.len() <= 63 && !name.contains('.')));
    }
}
