//! The objects that run a Pipeline. Pure builders.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, PodSpec, PodTemplateSpec, ServiceAccount};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use penstock_crds::{Assignment, Document, Pipeline};

use crate::pod;
use crate::settings::Settings;

pub const MANAGER: &str = "penstock-operator";
pub const MANAGED: &str = "app.kubernetes.io/managed-by=penstock-operator";
pub const PIPELINE_ANNOTATION: &str = "penstock.dev/pipeline";

const INSTANCE: &str = "app.kubernetes.io/instance";

/// Leaves room in 63 characters for what is added to it.
const MAX_STEM: usize = 40;

/// The Pipeline's name where that is a short label value, and otherwise a digest with its start.
fn stem(name: &str) -> String {
    if name.len() <= MAX_STEM && !name.contains('.') {
        return name.into();
    }
    let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    let start: String = name.replace('.', "-").chars().take(MAX_STEM - 9).collect();
    format!("{start}-{}", hex::encode(&digest.as_ref()[..4]))
}

pub fn full_name(pipeline: &Pipeline) -> String {
    format!("{}/{}", pipeline.namespace().unwrap_or_default(), pipeline.name_any())
}

pub fn state_name(pipeline: &str) -> String {
    format!("{}-penstock-state", stem(pipeline))
}

/// Another object can have a child's name: a stranger's, or that of a Pipeline with the same stem.
pub fn is_child_of(pipeline: &str, object: &impl Resource) -> bool {
    object.annotations().get(PIPELINE_ANNOTATION).is_some_and(|owner| owner == pipeline)
}

fn selector(pipeline: &Pipeline) -> BTreeMap<String, String> {
    [
        ("app.kubernetes.io/name".into(), "penstock-worker".into()),
        (INSTANCE.into(), stem(&pipeline.name_any())),
    ]
    .into()
}

fn unowned(pipeline: &Pipeline, name: String) -> ObjectMeta {
    let mut labels = selector(pipeline);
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
    worker: String,
    spec_map: String,
    state_map: String,
    owners: Vec<OwnerReference>,
}

impl<'a> Children<'a> {
    /// It has no data here, because only the worker writes that.
    pub fn state(pipeline: &Pipeline) -> ConfigMap {
        let mut state = ConfigMap {
            metadata: unowned(pipeline, state_name(&pipeline.name_any())),
            ..ConfigMap::default()
        };
        // Argo CD prunes an object that has no owner and an Application's name in this label.
        state.labels_mut().remove(INSTANCE);
        state
    }

    pub fn new(pipeline: &'a Pipeline, state: &ConfigMap) -> Self {
        let worker = format!("{}-penstock", stem(&pipeline.name_any()));
        // Once the Pipeline is being deleted, the garbage collector removes it as an owner.
        let owner = pipeline
            .controller_owner_ref(&())
            .filter(|_| pipeline.metadata.deletion_timestamp.is_none());
        let owners = owner.into_iter().chain(state.owner_ref(&())).collect();
        Self {
            pipeline,
            spec_map: format!("{worker}-spec"),
            state_map: state.name_any(),
            worker,
            owners,
        }
    }

    fn metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta {
            owner_references: Some(self.owners.clone()),
            ..unowned(self.pipeline, name.into())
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
        ConfigMap { metadata: self.metadata(&self.spec_map), data, ..ConfigMap::default() }
    }

    pub fn service_account(&self) -> ServiceAccount {
        ServiceAccount { metadata: self.metadata(&self.worker), ..ServiceAccount::default() }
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
            allow(&self.spec_map, &["get", "list", "watch"]),
            allow(&self.state_map, &["get", "list", "watch", "update"]),
        ];
        Role { metadata: self.metadata(&self.worker), rules: Some(rules) }
    }

    pub fn role_binding(&self) -> RoleBinding {
        let (name, namespace) = (self.worker.clone(), self.pipeline.namespace());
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
                namespace,
                api_group: None,
            }]),
        }
    }

    /// The template holds nothing of the spec but `worker` and its Secrets' names, so other edits restart no Pod.
    pub fn deployment(&self, settings: &Settings) -> Deployment {
        let (worker, labels) =
            (self.pipeline.spec.worker.clone().unwrap_or_default(), selector(self.pipeline));
        let selector = LabelSelector { match_labels: Some(labels), match_expressions: None };
        let own = unowned(self.pipeline, String::new());
        let over = |given: &Option<BTreeMap<_, _>>, own: Option<BTreeMap<_, _>>| {
            Some(given.clone().into_iter().chain(own).flatten().collect())
        };
        let metadata = ObjectMeta {
            labels: over(&worker.pod_labels, own.labels),
            annotations: over(&worker.pod_annotations, own.annotations),
            ..ObjectMeta::default()
        };
        let variables = [
            (Assignment::PIPELINE_VARIABLE, full_name(self.pipeline)),
            (Assignment::SPEC_VARIABLE, self.spec_map.clone()),
            (Assignment::STATE_VARIABLE, self.state_map.clone()),
        ];
        let pod = PodSpec {
            service_account_name: Some(self.worker.clone()),
            ..pod::spec(self.pipeline, settings, &selector, variables)
        };
        let spec = DeploymentSpec {
            replicas: worker.replicas.or(Some(1)),
            revision_history_limit: Some(1),
            template: PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) },
            selector,
            ..DeploymentSpec::default()
        };
        Deployment { metadata: self.metadata(&self.worker), spec: Some(spec), status: None }
    }

    pub fn is_worker(&self, pod: &Pod) -> bool {
        pod.annotations().get(PIPELINE_ANNOTATION) == self.pipeline.metadata.name.as_ref()
            && pod.metadata.namespace == self.pipeline.metadata.namespace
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
