//! The objects that run a Pipeline. Pure builders.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{
    Capabilities, ConfigMap, Container, EnvVar, EnvVarSource, KeyToPath, LocalObjectReference,
    ObjectFieldSelector, PodSecurityContext, PodSpec, PodTemplateSpec, ProjectedVolumeSource,
    SeccompProfile, SecretProjection, SecurityContext, ServiceAccount, Volume, VolumeMount,
    VolumeProjection,
};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use penstock_crds::{Assignment, Document, Pipeline};

use crate::settings::Settings;

pub const MANAGER: &str = "penstock-operator";
pub const MANAGED: &str = "app.kubernetes.io/managed-by=penstock-operator";
pub const PIPELINE_ANNOTATION: &str = "penstock.dev/pipeline";

/// Leaves room in 63 characters for what is added to it.
const MAX_STEM: usize = 40;
const USER: i64 = 65532;

/// The Pipeline's name where that is a short label value, and otherwise a digest with its start.
fn stem(name: &str) -> String {
    if name.len() <= MAX_STEM && !name.contains('.') {
        return name.into();
    }
    let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    let start: String = name.replace('.', "-").chars().take(MAX_STEM - 9).collect();
    format!("{start}-{}", hex::encode(&digest.as_ref()[..4]))
}

pub fn state_name(pipeline: &str) -> String {
    format!("{}-penstock-state", stem(pipeline))
}

fn selector(pipeline: &Pipeline) -> BTreeMap<String, String> {
    [
        ("app.kubernetes.io/name".into(), "penstock-worker".into()),
        ("app.kubernetes.io/instance".into(), stem(&pipeline.name_any())),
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
        ConfigMap {
            metadata: unowned(pipeline, state_name(&pipeline.name_any())),
            ..ConfigMap::default()
        }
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
            id: format!(
                "{}/{}",
                self.pipeline.namespace().unwrap_or_default(),
                self.pipeline.name_any()
            ),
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
            allow(&self.state_map, &["get", "update"]),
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

    /// The template holds nothing of the spec but its Secrets' names, so other edits restart no Pod.
    pub fn deployment(&self, settings: &Settings) -> Deployment {
        let pull_secrets = settings
            .worker_image_pull_secret
            .iter()
            .map(|name| LocalObjectReference { name: name.clone() });
        let pod = PodSpec {
            service_account_name: Some(self.worker.clone()),
            enable_service_links: Some(false),
            image_pull_secrets: Some(pull_secrets.collect()),
            security_context: Some(PodSecurityContext {
                run_as_non_root: Some(true),
                run_as_user: Some(USER),
                run_as_group: Some(USER),
                seccomp_profile: Some(SeccompProfile {
                    type_: "RuntimeDefault".into(),
                    localhost_profile: None,
                }),
                ..PodSecurityContext::default()
            }),
            containers: vec![self.container(settings)],
            volumes: Some(vec![self.secrets()]),
            ..PodSpec::default()
        };
        let labels = Some(selector(self.pipeline));
        let spec = DeploymentSpec {
            replicas: Some(1),
            revision_history_limit: Some(1),
            selector: LabelSelector { match_labels: labels.clone(), match_expressions: None },
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta { labels, ..ObjectMeta::default() }),
                spec: Some(pod),
            },
            ..DeploymentSpec::default()
        };
        Deployment { metadata: self.metadata(&self.worker), spec: Some(spec), status: None }
    }

    fn container(&self, settings: &Settings) -> Container {
        let fixed = |name: &str, value: &String| EnvVar {
            name: name.into(),
            value: Some(value.clone()),
            value_from: None,
        };
        let field_ref = Some(ObjectFieldSelector {
            api_version: Some("v1".into()),
            field_path: "metadata.name".into(),
        });
        let value_from = Some(EnvVarSource { field_ref, ..EnvVarSource::default() });
        Container {
            name: "worker".into(),
            image: Some(settings.worker_image.clone()),
            image_pull_policy: Some(settings.worker_image_pull_policy.clone()),
            command: Some(vec!["penstock".into(), "run".into()]),
            env: Some(vec![
                fixed(Assignment::SPEC_VARIABLE, &self.spec_map),
                fixed(Assignment::STATE_VARIABLE, &self.state_map),
                EnvVar { name: Assignment::POD_VARIABLE.into(), value: None, value_from },
            ]),
            resources: Some(settings.worker_resources.clone()),
            security_context: Some(SecurityContext {
                allow_privilege_escalation: Some(false),
                read_only_root_filesystem: Some(true),
                capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".into()]) }),
                ..SecurityContext::default()
            }),
            volume_mounts: Some(vec![VolumeMount {
                name: "secrets".into(),
                mount_path: Assignment::SECRETS_DIR.into(),
                read_only: Some(true),
                ..VolumeMount::default()
            }]),
            ..Container::default()
        }
    }

    /// Only the referenced keys. They are optional, so that the worker starts and names what is missing.
    fn secrets(&self) -> Volume {
        let keys: BTreeSet<_> = self.pipeline.spec.secret_keys().collect();
        let project = keys.into_iter().map(|secret| {
            let item = KeyToPath {
                path: format!("{}/{}", secret.name, secret.key),
                key: secret.key,
                mode: None,
            };
            let secret = Some(SecretProjection {
                name: secret.name,
                items: Some(vec![item]),
                optional: Some(true),
            });
            VolumeProjection { secret, ..VolumeProjection::default() }
        });
        let projected = Some(ProjectedVolumeSource {
            sources: Some(project.collect()),
            default_mode: Some(0o444),
        });
        Volume { name: "secrets".into(), projected, ..Volume::default() }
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
        assert_eq!(BTreeSet::from(names.clone()).len(), names.len());
        assert!(names.iter().all(|name| name.len() <= 63 && !name.contains('.')));
    }
}
