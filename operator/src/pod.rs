//! A worker's Pod, which passes the `restricted` Pod Security level. A pure builder.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{
    Affinity, Capabilities, Container, ContainerPort, EnvVar, EnvVarSource, HTTPGetAction,
    KeyToPath, LocalObjectReference, ObjectFieldSelector, PodAffinityTerm, PodAntiAffinity,
    PodSecurityContext, PodSpec, Probe, ProjectedVolumeSource, ResourceRequirements,
    SeccompProfile, SecretProjection, SecurityContext, Volume, VolumeMount, VolumeProjection,
    WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use penstock_crds::{Assignment, Pipeline, Resources};

use crate::settings::Settings;

const USER: i64 = 65532;
const PORT: i32 = 9090;

pub fn spec(
    pipeline: &Pipeline,
    settings: &Settings,
    fellows: &LabelSelector,
    variables: [(&str, String); 3],
) -> PodSpec {
    let worker = pipeline.spec.worker.clone().unwrap_or_default();
    let pull_secrets = settings
        .worker_image_pull_secret
        .iter()
        .map(|name| LocalObjectReference { name: name.clone() });
    PodSpec {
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
        containers: vec![container(settings, worker.resources.unwrap_or_default(), variables)],
        volumes: Some(vec![secrets(pipeline)]),
        node_selector: worker.node_selector,
        tolerations: worker.tolerations,
        affinity: worker.affinity.or_else(|| Some(apart_from(fellows))),
        topology_spread_constraints: worker.topology_spread_constraints,
        priority_class_name: worker.priority_class_name,
        ..PodSpec::default()
    }
}

fn container(
    settings: &Settings,
    resources: Resources,
    variables: [(&str, String); 3],
) -> Container {
    let fixed = |(name, value): (&str, String)| EnvVar {
        name: name.into(),
        value: Some(value),
        value_from: None,
    };
    let field_ref = Some(ObjectFieldSelector {
        api_version: Some("v1".into()),
        field_path: "metadata.name".into(),
    });
    let value_from = Some(EnvVarSource { field_ref, ..EnvVarSource::default() });
    let own = [
        fixed((Assignment::LISTEN_VARIABLE, format!("[::]:{PORT},0.0.0.0:{PORT}"))),
        EnvVar { name: Assignment::POD_VARIABLE.into(), value: None, value_from },
    ];
    let over = |defaults: &BTreeMap<_, _>, given| {
        Some(defaults.clone().into_iter().chain(given).collect())
    };
    Container {
        name: "worker".into(),
        image: Some(settings.worker_image.clone()),
        image_pull_policy: Some(settings.worker_image_pull_policy.clone()),
        command: Some(vec!["penstock".into(), "run".into()]),
        env: Some([&settings.worker_env[..], &variables.map(fixed), &own].concat()),
        ports: Some(vec![ContainerPort {
            name: Some("metrics".into()),
            container_port: PORT,
            ..ContainerPort::default()
        }]),
        // Both ask only whether the process answers. A standby is ready, or no rollout would finish.
        readiness_probe: Some(probe(2, 5)),
        liveness_probe: Some(probe(10, 6)),
        resources: Some(ResourceRequirements {
            requests: over(&settings.worker_resources.requests, resources.requests),
            limits: over(&settings.worker_resources.limits, resources.limits),
            claims: None,
        }),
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

fn probe(period: i32, failures: i32) -> Probe {
    let request = HTTPGetAction {
        path: Some("/healthz".into()),
        port: IntOrString::Int(PORT),
        ..HTTPGetAction::default()
    };
    Probe {
        http_get: Some(request),
        period_seconds: Some(period),
        timeout_seconds: Some(5),
        failure_threshold: Some(failures),
        ..Probe::default()
    }
}

fn apart_from(fellows: &LabelSelector) -> Affinity {
    let pod_affinity_term = PodAffinityTerm {
        label_selector: Some(fellows.clone()),
        topology_key: "kubernetes.io/hostname".into(),
        ..PodAffinityTerm::default()
    };
    let apart = PodAntiAffinity {
        preferred_during_scheduling_ignored_during_execution: Some(vec![WeightedPodAffinityTerm {
            weight: 100,
            pod_affinity_term,
        }]),
        ..PodAntiAffinity::default()
    };
    Affinity { pod_anti_affinity: Some(apart), ..Affinity::default() }
}

/// Only the referenced keys. They are optional, so that the worker starts and names what is missing.
fn secrets(pipeline: &Pipeline) -> Volume {
    let keys: BTreeSet<_> = pipeline.spec.secret_keys().collect();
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
    let projected =
        Some(ProjectedVolumeSource { sources: Some(project.collect()), default_mode: Some(0o444) });
    Volume { name: "secrets".into(), projected, ..Volume::default() }
}
