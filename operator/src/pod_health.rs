//! What is wrong with a Pipeline's Pods. GitOps tools look only at the Pipeline, so it has to say.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;

/// A worker that runs for a while before each kill is still in trouble in between.
const RECENT: SignedDuration = SignedDuration::from_mins(2);

pub struct Trouble {
    /// `None` if it could not even be made.
    pub pod: Option<String>,
    pub reason: &'static str,
    pub message: String,
}

pub const UNSCHEDULABLE: &str = "WorkerUnschedulable";

pub fn find(deployment: &Deployment, pods: &[Arc<Pod>], now: Timestamp) -> Option<Trouble> {
    let pods =
        pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none() && !has_ended(pod));
    pods.filter_map(|pod| of_pod(pod, now)).min_by(|a, b| a.pod.cmp(&b.pod)).or_else(|| {
        let mut conditions =
            deployment.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let failure = conditions
            .find(|condition| condition.type_ == "ReplicaFailure" && condition.status == "True")?;
        let message = format!(
            "A worker's Pod was refused: {}",
            failure.message.as_deref().unwrap_or_default()
        );
        Some(Trouble { pod: None, reason: "WorkerRefused", message })
    })
}

pub fn invalid(why: &str) -> Trouble {
    let message = format!("The workers' Deployment was refused: {why}. Fix: Change spec.worker.");
    Trouble { pod: None, reason: "WorkerRefused", message }
}

/// An evicted Pod stays for a long time, beside its replacement.
fn has_ended(pod: &Pod) -> bool {
    matches!(
        pod.status.as_ref().and_then(|status| status.phase.as_deref()),
        Some("Failed" | "Succeeded")
    )
}

fn of_pod(pod: &Pod, now: Timestamp) -> Option<Trouble> {
    let (status, name) = (pod.status.as_ref()?, pod.name_any());
    let unscheduled = status
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.reason.as_deref() == Some("Unschedulable"));
    let (reason, detail) = match unscheduled {
        Some(condition) => {
            let why = condition.message.as_deref().unwrap_or_default().trim_end_matches('.');
            (
                UNSCHEDULABLE,
                format!("cannot be scheduled: {why}. Fix: Change spec.worker, or add a node."),
            )
        }
        None => status
            .container_statuses
            .iter()
            .flatten()
            .find_map(|container| of_container(container, &name, now))?,
    };
    Some(Trouble { message: format!("Pod {name} {detail}"), pod: Some(name), reason })
}

fn of_container(
    container: &ContainerStatus,
    pod: &str,
    now: Timestamp,
) -> Option<(&'static str, String)> {
    let state = container.state.as_ref()?;
    let waiting = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    let last = state
        .terminated
        .as_ref()
        .or(container.last_state.as_ref().and_then(|last| last.terminated.as_ref()));
    let is_recent = |at: Option<Timestamp>| {
        state.running.is_none() || at.is_some_and(|at| now.duration_since(at) < RECENT)
    };
    match (waiting, last.filter(|last| is_recent(last.finished_at.as_ref().map(|at| at.0)))) {
        (_, Some(last)) if last.reason.as_deref() == Some("OOMKilled") => Some((
            "WorkerOutOfMemory",
            "ran out of memory. Fix: Raise spec.worker.resources.limits.memory.".into(),
        )),
        (_, Some(last))
            if state.running.is_none()
                && (container.restart_count > 0 || waiting == Some("CrashLoopBackOff")) =>
        {
            Some((
                "WorkerCrashing",
                format!(
                    "keeps exiting with status {}. Fix: Read `kubectl logs --previous {pod}`.",
                    last.exit_code
                ),
            ))
        }
        (Some(why), _) if why.contains("Image") => Some((
            "WorkerImageUnavailable",
            "cannot get its image. Fix: Check the chart's image values.".into(),
        )),
        (Some(why), _) if why.ends_with("Error") => Some((
            "WorkerCrashing",
            format!("cannot start ({why}). Fix: Read `kubectl describe pod {pod}`."),
        )),
        _ => None,
    }
}
