//! Decides whether a Pipeline is ready, reconciling or stalled, and why.
//!
//! As kstatus requires, exactly one of those three conditions is true. All three share one reason
//! and one message.

use kube::core::Status;
use penstock_crds::state::{Activity, Report, SlotHealth};
use penstock_crds::{FormatError, Problem, Reason};

use crate::conditions::{self, CUTOVER_COMPLETE, ConditionValue, ROLLBACK_COMPLETE};
use crate::observation::{Observation, Worker};
use crate::pod_health::{PodFailure, UNSCHEDULABLE};

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Ready,
    Reconciling,
    Stalled,
}

#[derive(Clone)]
pub struct Readiness {
    pub phase: Phase,
    pub reason: String,
    message: String,
}

impl Readiness {
    pub fn new(phase: Phase, reason: impl ToString, message: impl Into<String>) -> Self {
        Self { phase, reason: reason.to_string(), message: message.into() }
    }

    pub fn blocked_by(problem: &Problem) -> Self {
        let phase = if problem.reason.is_transient() { Phase::Reconciling } else { Phase::Stalled };
        Self::new(phase, problem.reason, problem.message())
    }

    /// The API server has rejected a write of a child.
    pub fn rejected(status: &Status) -> Self {
        Self::new(Phase::Reconciling, "ApplyFailed", &status.message)
    }

    pub fn unreadable(config_map: &str, error: &FormatError) -> Self {
        Self::blocked_by(&Reason::StateUnreadable.at(format!("ConfigMap {config_map}"), error))
    }

    /// An unschedulable Pod is not a stall, because a cluster autoscaler may be adding a node.
    pub fn of_failing_pod(failure: &PodFailure) -> Self {
        let phase =
            if failure.reason == UNSCHEDULABLE { Phase::Reconciling } else { Phase::Stalled };
        Self::new(phase, failure.reason, &failure.message)
    }

    /// Returns the condition that is true in `phase`.
    pub fn condition(&self, phase: Phase) -> ConditionValue {
        ConditionValue::new(self.phase == phase, &self.reason, &self.message)
    }
}

/// `report` is the worker's report if the worker is alive and acting on the current spec.
pub fn assess(observation: &Observation, report: Option<&Report>) -> Readiness {
    match observation {
        Observation::Worker(worker) => of_worker(worker, report),
        Observation::UnreadableState { config_map, error } => {
            Readiness::unreadable(config_map, error)
        }
        Observation::Rejected(status) => Readiness::rejected(status),
        Observation::Deleting(leftovers) => {
            let message = format!("The worker is removing {leftovers}.");
            Readiness::new(Phase::Reconciling, "Deleting", message)
        }
    }
}

fn of_worker(worker: &Worker, report: Option<&Report>) -> Readiness {
    if let Some(failure) = &worker.pod_failure
        && affects_pipeline(worker, failure)
    {
        return Readiness::of_failing_pod(failure);
    }
    if !worker.is_alive() {
        let message = "No worker has renewed the pipeline's lease in the last 15 seconds. Check the worker's Pods and their logs.";
        return Readiness::new(Phase::Reconciling, "WorkerUnavailable", message);
    }
    let Some(report) = report else { return starting(None) };
    match &report.activity {
        Activity::Starting => starting(report.slot.awaits.as_deref()),
        // The Pod that is being replaced cannot see a Secret that only the new spec names.
        Activity::Blocked(problem)
            if problem.reason == Reason::SecretMissing && worker.is_rolling_out =>
        {
            starting(report.slot.awaits.as_deref())
        }
        Activity::Blocked(problem) => Readiness::blocked_by(problem),
        Activity::Completed if worker.is_reversed() => {
            Readiness::new(Phase::Ready, "RolledBack", ROLLBACK_COMPLETE)
        }
        Activity::Completed => Readiness::new(Phase::Ready, "Completed", CUTOVER_COMPLETE),
        Activity::Running | Activity::Suspended if report.slot.health == SlotHealth::Critical => {
            let message = conditions::slot_healthy(&report.slot).message;
            Readiness::new(Phase::Reconciling, "SlotCritical", message)
        }
        Activity::Suspended => suspended(report.slot.health),
        Activity::Running if worker.is_reversed() => {
            let message = "The cutover is complete, and the worker is replicating from the target back to the source.";
            Readiness::new(Phase::Ready, "Reversed", message)
        }
        Activity::Running => {
            let message = "The worker is replicating from the source to the target.";
            Readiness::new(Phase::Ready, "Running", message)
        }
    }
}

/// A failing standby or sidecar does not affect the pipeline, unless it keeps a rollout from finishing.
fn affects_pipeline(worker: &Worker, failure: &PodFailure) -> bool {
    let holder = &worker.state.lease.holder;
    worker.is_rolling_out || !(worker.is_alive() && holder.is_some() && !failure.stops(holder))
}

/// Only a PostgreSQL source reports a `blocking_transaction`.
fn starting(blocking_transaction: Option<&str>) -> Readiness {
    let message = match blocking_transaction {
        Some(transaction) => format!(
            "The source cannot create the replication slot until an open transaction ends. It is waiting for {transaction}."
        ),
        None => "The worker is starting with the current spec.".into(),
    };
    Readiness::new(Phase::Reconciling, "Starting", message)
}

/// A suspended worker does not read the log, so only the health check can notice a lost position.
fn suspended(health: SlotHealth) -> Readiness {
    let detail = match health {
        SlotHealth::Lost => "changes that the suspended pipeline needs are no longer in the log",
        SlotHealth::Missing => "the suspended pipeline's replication slot no longer exists",
        SlotHealth::Unknown | SlotHealth::Healthy | SlotHealth::AtRisk | SlotHealth::Critical => {
            let message = "The pipeline is suspended. Set spec.suspend to false to resume.";
            return Readiness::new(Phase::Ready, "Suspended", message);
        }
    };
    Readiness::blocked_by(&Reason::PositionLost.at("the source", detail))
}
