//! Finds what is wrong with a worker's Pods. GitOps tools look only at the Pipeline and not at its
//! children, so the Pipeline's status has to show a failing Pod.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{
    ContainerState, ContainerStateTerminated, ContainerStatus, Pod, PodStatus,
};
use kube::ResourceExt;

use crate::pod::CONTAINER;

/// How long an exit counts after the container has restarted. A worker that runs for a while
/// before each out-of-memory kill is still failing in between.
const RECENT_EXIT: SignedDuration = SignedDuration::from_mins(2);

pub const UNSCHEDULABLE: &str = "WorkerUnschedulable";
pub const OTHER_CONTAINER: &str = "OtherContainerFailing";
const REFUSED: &str = "WorkerRefused";
const CRASHING: &str = "WorkerCrashing";

pub struct PodFailure {
    /// The Pod's name, or `None` if the Pod could not be created.
    pub pod: Option<String>,
    pub reason: &'static str,
    pub message: String,
}

impl PodFailure {
    /// Whether it is a failure of the worker that holds the lease, and not of a standby or a sidecar.
    pub fn stops(&self, holder: &Option<String>) -> bool {
        *holder == self.pod && self.reason != OTHER_CONTAINER
    }

    /// `detail` continues a sentence whose subject is the Pod.
    fn of_pod(pod: &str, reason: &'static str, detail: &str) -> Self {
        Self { pod: Some(pod.into()), reason, message: format!("Pod {pod} {detail}") }
    }
}

/// What a Deployment and its Pods show.
pub struct Rollout {
    /// Whether a Pod from an earlier template may still be running.
    pub is_rolling_out: bool,
    pub pod_failure: Option<PodFailure>,
}

impl Rollout {
    /// An invalid Deployment counts as a rollout that cannot finish.
    pub fn of(deployment: kube::Result<Arc<Deployment>>, pods: &[Arc<Pod>]) -> kube::Result<Self> {
        match deployment {
            Ok(deployment) => {
                let status = deployment.status.clone().unwrap_or_default();
                Ok(Self {
                    is_rolling_out: status.observed_generation < deployment.metadata.generation
                        || status.replicas > status.updated_replicas,
                    pod_failure: find_failure(&deployment, pods, Timestamp::now()),
                })
            }
            Err(kube::Error::Api(status)) if status.is_invalid() => Ok(Self {
                is_rolling_out: true,
                pod_failure: Some(invalid_deployment(&status.message)),
            }),
            Err(error) => Err(error),
        }
    }
}

/// Whether a Pod is neither being deleted nor over.
pub fn is_current(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && !has_ended(pod)
}

/// If several Pods are failing, this returns the first by name of those whose worker is, so that the status stays the same.
fn find_failure(deployment: &Deployment, pods: &[Arc<Pod>], now: Timestamp) -> Option<PodFailure> {
    pods.iter()
        .filter(|pod| is_current(pod))
        .filter_map(|pod| pod_failure(pod, now))
        .min_by_key(|failure| (failure.reason == OTHER_CONTAINER, failure.pod.clone()))
        .or_else(|| creation_failure(deployment))
}

/// The failure to report when the API server rejects the Deployment itself.
fn invalid_deployment(cause: &str) -> PodFailure {
    let message = format!(
        "The API server rejected the worker's Deployment: {cause}. Fix: Correct the matching field in spec.worker."
    );
    PodFailure { pod: None, reason: REFUSED, message }
}

/// An evicted Pod stays listed for a long time next to its replacement, and must be ignored.
fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Failed" | "Succeeded"))
}

/// Reports a Pod that a quota or an admission policy did not allow to be created.
fn creation_failure(deployment: &Deployment) -> Option<PodFailure> {
    let conditions = deployment.status.as_ref()?.conditions.as_ref()?;
    let failure = conditions
        .iter()
        .find(|condition| condition.type_ == "ReplicaFailure" && condition.status == "True")?;
    let cause = failure.message.as_deref().unwrap_or_default();
    let message = format!("Kubernetes refused to create a worker Pod: {cause}");
    Some(PodFailure { pod: None, reason: REFUSED, message })
}

fn pod_failure(pod: &Pod, now: Timestamp) -> Option<PodFailure> {
    let status = pod.status.as_ref()?;
    let name = pod.name_any();
    if let Some(failure) = scheduling_failure(&name, status) {
        return Some(failure);
    }
    let containers = [&status.init_container_statuses, &status.container_statuses];
    let (worker, others): (Vec<_>, Vec<_>) = containers
        .into_iter()
        .flatten()
        .flatten()
        .partition(|container| container.name == CONTAINER);
    let of_worker =
        worker.into_iter().find_map(|container| container_failure(&name, container, now));
    of_worker
        .or_else(|| others.into_iter().find_map(|container| other_failure(&name, container, now)))
}

/// Reports a sidecar or an init container, which only an admission webhook can have added.
fn other_failure(pod: &str, container: &ContainerStatus, now: Timestamp) -> Option<PodFailure> {
    let exit = container.state.as_ref()?.terminated.as_ref();
    if container.ready || exit.is_some_and(|exit| exit.exit_code == 0) {
        return None;
    }
    container_failure(pod, container, now)?;
    let name = &container.name;
    let detail = format!(
        "has a failing container, {name}, which is not Penstock's. Fix: Find the cause with `kubectl describe pod {pod}` and `kubectl logs {pod} -c {name}`."
    );
    Some(PodFailure::of_pod(pod, OTHER_CONTAINER, &detail))
}

fn scheduling_failure(pod: &str, status: &PodStatus) -> Option<PodFailure> {
    let conditions = status.conditions.as_ref()?;
    let condition =
        conditions.iter().find(|condition| condition.reason.as_deref() == Some("Unschedulable"))?;
    let cause = condition.message.as_deref().unwrap_or_default().trim_end_matches('.');
    let detail = format!(
        "cannot be scheduled: {cause}. Fix: Change the resources or the placement rules in spec.worker, or add a node."
    );
    Some(PodFailure::of_pod(pod, UNSCHEDULABLE, &detail))
}

fn container_failure(pod: &str, container: &ContainerStatus, now: Timestamp) -> Option<PodFailure> {
    let state = container.state.as_ref()?;
    let waiting_reason = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());

    if let Some(exit) = recent_exit(container, state, now) {
        if exit.reason.as_deref() == Some("OOMKilled") {
            let detail = "ran out of memory. Fix: Raise spec.worker.resources.limits.memory.";
            return Some(PodFailure::of_pod(pod, "WorkerOutOfMemory", detail));
        }
        let is_repeated = container.restart_count > 0 || waiting_reason == Some("CrashLoopBackOff");
        if state.running.is_none() && is_repeated {
            let detail = format!(
                "keeps exiting with status {}. Fix: Find the cause with `kubectl logs --previous {pod}`.",
                exit.exit_code
            );
            return Some(PodFailure::of_pod(pod, CRASHING, &detail));
        }
    }

    let waiting_reason = waiting_reason?;
    if waiting_reason.contains("Image") {
        let detail = "cannot pull its image. Fix: Check image.repository, image.tag and image.pullSecrets in the Helm chart's values.";
        Some(PodFailure::of_pod(pod, "WorkerImageUnavailable", detail))
    } else if waiting_reason.ends_with("Error") {
        let detail = format!(
            "cannot start ({waiting_reason}). Fix: Find the cause with `kubectl describe pod {pod}`."
        );
        Some(PodFailure::of_pod(pod, CRASHING, &detail))
    } else {
        None
    }
}

/// Returns the container's last exit, unless the container is running and that exit is old.
fn recent_exit<'a>(
    container: &'a ContainerStatus,
    state: &'a ContainerState,
    now: Timestamp,
) -> Option<&'a ContainerStateTerminated> {
    let previous_exit = container.last_state.as_ref().and_then(|last| last.terminated.as_ref());
    let exit = state.terminated.as_ref().or(previous_exit)?;
    let is_recent =
        exit.finished_at.as_ref().is_some_and(|time| now.duration_since(time.0) < RECENT_EXIT);
    (state.running.is_none() || is_recent).then_some(exit)
}
