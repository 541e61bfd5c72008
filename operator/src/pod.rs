//! Builds the spec of a worker's Pod, which meets the `restricted` Pod Security Standard.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{
    Affinity, Capabilities, Container, ContainerPort, EnvVar, EnvVarSource, HTTPGetAction,
    KeyToPath, LocalObjectReference, ObjectFieldSelector, PodAffinityTerm, PodAntiAffinity,
    PodSecurityContext, PodSpec, Probe, ProjectedVolumeSource, ResourceFieldSelector,
    ResourceRequirements, SeccompProfile, SecretProjection, SecurityContext, Volume, VolumeMount,
    VolumeProjection, WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use penstock_crds::{Assignment, FeedAssignment, Resources, SecretKeyRef};

use crate::settings::Settings;
use crate::workload::Workload;

pub const CONTAINER: &str = "worker";
const METRICS_PORT: i32 = 9090;
/// The name and the number of the port on which a Feed serves clients.
pub const CLIENT_PORT: (&str, i32) = ("http", 8080);

/// `replicas` selects the owner's Pods, and `variables` tell the worker what to run.
pub fn spec<W: Workload>(
    owner: &W,
    settings: &Settings,
    replicas: &LabelSelector,
    variables: [(&str, String); 3],
) -> PodSpec {
    let worker = owner.worker().cloned().unwrap_or_default();
    let pull_secrets = settings
        .worker_image_pull_secret
        .iter()
        .map(|name| LocalObjectReference { name: name.clone() });
    let mut container =
        container(W::COMMAND, settings, worker.resources.unwrap_or_default(), variables);
    if W::SERVES {
        serve_clients(&mut container);
    }
    PodSpec {
        enable_service_links: Some(false),
        image_pull_secrets: Some(pull_secrets.collect()),
        security_context: Some(PodSecurityContext {
            // The image names a user, and OpenShift refuses a Pod that does.
            run_as_non_root: Some(true),
            seccomp_profile: Some(SeccompProfile {
                type_: "RuntimeDefault".into(),
                localhost_profile: None,
            }),
            ..PodSecurityContext::default()
        }),
        containers: vec![container],
        volumes: Some(vec![secrets_volume(owner)]),
        node_selector: worker.node_selector,
        tolerations: worker.tolerations,
        affinity: worker.affinity.or_else(|| Some(prefer_separate_nodes(replicas))),
        topology_spread_constraints: worker.topology_spread_constraints,
        priority_class_name: worker.priority_class_name,
        ..PodSpec::default()
    }
}

fn container(
    command: &str,
    settings: &Settings,
    resources: Resources,
    variables: [(&str, String); 3],
) -> Container {
    Container {
        name: CONTAINER.into(),
        image: Some(settings.worker_image.clone()),
        image_pull_policy: Some(settings.worker_image_pull_policy.clone()),
        command: Some(vec!["penstock".into(), command.into()]),
        env: Some(environment(settings, variables)),
        ports: Some(vec![ContainerPort {
            name: Some("metrics".into()),
            container_port: METRICS_PORT,
            ..ContainerPort::default()
        }]),
        // Both probes check only that the process answers. A standby has to count as ready, or a
        // rollout would never finish.
        readiness_probe: Some(probe("/healthz", METRICS_PORT, 2, 5)),
        liveness_probe: Some(probe("/healthz", METRICS_PORT, 10, 6)),
        resources: Some(resource_requirements(&settings.worker_resources, resources)),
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

/// The Pod gets clients only once it can serve them, and is told its memory limit so that it can stay within it.
fn serve_clients(container: &mut Container) {
    let (name, port) = CLIENT_PORT;
    container.ports.get_or_insert_default().push(ContainerPort {
        name: Some(name.into()),
        container_port: port,
        ..ContainerPort::default()
    });
    container.readiness_probe = Some(probe("/readyz", port, 2, 5));
    let limit = ResourceFieldSelector {
        container_name: None,
        resource: "limits.memory".into(),
        divisor: Some(Quantity("1Mi".into())),
    };
    let memory = EnvVar {
        name: FeedAssignment::MEMORY_VARIABLE.into(),
        value: None,
        value_from: Some(EnvVarSource {
            resource_field_ref: Some(limit),
            ..EnvVarSource::default()
        }),
    };
    container
        .env
        .get_or_insert_default()
        .extend([literal(FeedAssignment::BIND_VARIABLE, any_address(port)), memory]);
}

fn any_address(port: i32) -> String {
    format!("[::]:{port},0.0.0.0:{port}")
}

fn literal(name: &str, value: String) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value), value_from: None }
}

fn environment(settings: &Settings, variables: [(&str, String); 3]) -> Vec<EnvVar> {
    let pod_name = EnvVarSource {
        field_ref: Some(ObjectFieldSelector {
            api_version: Some("v1".into()),
            field_path: "metadata.name".into(),
        }),
        ..EnvVarSource::default()
    };
    let mut environment = settings.worker_env.clone();
    for (name, value) in variables {
        environment.push(literal(name, value));
    }
    environment.push(literal(Assignment::LISTEN_VARIABLE, any_address(METRICS_PORT)));
    environment.push(EnvVar {
        name: Assignment::POD_VARIABLE.into(),
        value: None,
        value_from: Some(pod_name),
    });
    environment
}

fn resource_requirements(defaults: &Resources, overrides: Resources) -> ResourceRequirements {
    let Resources { mut requests, mut limits } = defaults.clone();
    requests.extend(overrides.requests);
    limits.extend(overrides.limits);
    ResourceRequirements { requests: Some(requests), limits: Some(limits), claims: None }
}

fn probe(path: &str, port: i32, period_seconds: i32, failure_threshold: i32) -> Probe {
    let request = HTTPGetAction {
        path: Some(path.into()),
        port: IntOrString::Int(port),
        ..HTTPGetAction::default()
    };
    Probe {
        http_get: Some(request),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(5),
        failure_threshold: Some(failure_threshold),
        ..Probe::default()
    }
}

fn prefer_separate_nodes(replicas: &LabelSelector) -> Affinity {
    let pod_affinity_term = PodAffinityTerm {
        label_selector: Some(replicas.clone()),
        topology_key: "kubernetes.io/hostname".into(),
        ..PodAffinityTerm::default()
    };
    let anti_affinity = PodAntiAffinity {
        preferred_during_scheduling_ignored_during_execution: Some(vec![WeightedPodAffinityTerm {
            weight: 100,
            pod_affinity_term,
        }]),
        ..PodAntiAffinity::default()
    };
    Affinity { pod_anti_affinity: Some(anti_affinity), ..Affinity::default() }
}

/// Mounts only the Secret keys that the spec refers to.
fn secrets_volume(owner: &impl Workload) -> Volume {
    let keys: BTreeSet<_> = owner.secret_keys().into_iter().collect();
    let projected = ProjectedVolumeSource {
        sources: Some(keys.into_iter().map(project_secret_key).collect()),
        default_mode: Some(0o444),
    };
    Volume { name: "secrets".into(), projected: Some(projected), ..Volume::default() }
}

/// The key is optional, so that the worker can start without it and report what is missing.
fn project_secret_key(SecretKeyRef { name, key }: SecretKeyRef) -> VolumeProjection {
    let item = KeyToPath { path: format!("{name}/{key}"), key, mode: None };
    let secret = SecretProjection { name, items: Some(vec![item]), optional: Some(true) };
    VolumeProjection { secret: Some(secret), ..VolumeProjection::default() }
}
