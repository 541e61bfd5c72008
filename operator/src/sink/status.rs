//! Computes a Sink's status from its worker's report. The functions are pure, with the time passed in.

use std::time::Duration;

use jiff::Timestamp;
use penstock_crds::state::{SinkReport, SinkState};
use penstock_crds::{Reason, Sink, SinkStatus, Warning};

use crate::conditions::{ConditionValue, workers_healthy};
use crate::pod_health::Rollout;
use crate::readiness::{Phase, Readiness};
use crate::workload::Workload;

const MAX_LAG_SECONDS: i64 = 10;

pub enum Observation {
    Worker(Box<Worker>),
    /// The children could not be written, or the state could not be read.
    Unknown(Readiness),
}

pub struct Worker {
    pub state: SinkState,
    /// `None` if the lease has expired.
    pub lease_expires_in: Option<Duration>,
    pub rollout: Rollout,
}

impl Worker {
    /// The report, if the worker is alive and acting on this generation of the spec.
    fn report(&self, generation: i64) -> Option<&SinkReport> {
        let report = self.lease_expires_in.and(self.state.report.as_ref());
        report.filter(|report| report.generation == generation)
    }
}

pub fn plan(sink: &Sink, observation: Observation, now: Timestamp) -> SinkStatus {
    let (readiness, worker) = match observation {
        Observation::Worker(worker) => (assess(&worker, sink.generation()), Some(worker)),
        Observation::Unknown(readiness) => (readiness, None),
    };
    let report = worker.as_ref().and_then(|worker| worker.report(sink.generation()));
    let unknown = || ConditionValue::unknown(&readiness.reason, "");
    let pods = worker.as_ref().map(|worker| workers_healthy(worker.rollout.pod_failure.as_ref()));
    let values = [
        ("Ready", readiness.condition(Phase::Ready)),
        ("Reconciling", readiness.condition(Phase::Reconciling)),
        ("Stalled", readiness.condition(Phase::Stalled)),
        ("CaughtUp", report.and_then(caught_up).unwrap_or_else(unknown)),
        ("LogRetained", report.and_then(log_retained).unwrap_or_else(unknown)),
        ("WorkersHealthy", pods.unwrap_or_else(unknown)),
    ];
    let warnings = report.iter().flat_map(|report| &report.warnings);
    SinkStatus {
        observed_generation: sink.generation(),
        conditions: values
            .into_iter()
            .map(|(type_, value)| value.into_condition(sink, type_, now))
            .collect(),
        lag_seconds: report.and_then(|report| report.lag_seconds),
        expires_in_seconds: report.and_then(SinkReport::expires_in_seconds),
        failures: report.map_or(0, |report| report.failures),
        warnings: warnings
            .map(|warning| Warning {
                reason: warning.reason.to_string(),
                message: warning.message(),
            })
            .collect(),
    }
}

fn assess(worker: &Worker, generation: i64) -> Readiness {
    let Rollout { is_rolling_out, pod_failure } = &worker.rollout;
    let report = worker.report(generation);
    let spares_active_worker = |pod| report.is_some() && worker.state.lease.holder != pod;
    if let Some(failure) = pod_failure
        && (*is_rolling_out || !spares_active_worker(failure.pod.clone()))
    {
        return Readiness::of_failing_pod(failure);
    }
    if worker.lease_expires_in.is_none() {
        let message = "No worker has renewed the Sink's lease in the last 15 seconds. Check the worker's Pods and their logs.";
        return Readiness::new(Phase::Reconciling, "WorkerUnavailable", message);
    }
    match report.map(|report| (&report.problem, report.is_running)) {
        // The Pod that is being replaced cannot see a Secret that only the new spec names.
        Some((Some(problem), _))
            if !(problem.reason == Reason::SecretMissing && *is_rolling_out) =>
        {
            Readiness::blocked_by(problem)
        }
        Some((None, true)) => Readiness::new(
            Phase::Ready,
            "Delivering",
            "The worker is delivering the log's changes.",
        ),
        _ => Readiness::new(
            Phase::Reconciling,
            "Starting",
            "The worker is starting with the current spec.",
        ),
    }
}

fn caught_up(report: &SinkReport) -> Option<ConditionValue> {
    Some(if report.lag_seconds.filter(|_| report.is_running)? > MAX_LAG_SECONDS {
        ConditionValue::new(
            false,
            "Lagging",
            "The receiver is more than 10 seconds behind the log.",
        )
    } else if report.snapshots > 0 {
        ConditionValue::new(
            false,
            "Snapshotting",
            "The receiver has yet to get the current rows of some tables.",
        )
    } else {
        ConditionValue::new(true, "CaughtUp", "The receiver has all but the newest changes.")
    })
}

fn log_retained(report: &SinkReport) -> Option<ConditionValue> {
    if report.problem.as_ref().is_some_and(|problem| problem.reason == Reason::ChangesMissed) {
        return Some(ConditionValue::new(
            false,
            "ChangesMissed",
            "The log lacks changes that were never delivered.",
        ));
    }
    let lag = report.lag_seconds?;
    Some(if report.retention_seconds.is_some_and(|retention| 2 * lag > retention) {
        let message = "An undelivered change is older than half of the log's retention. Get the receiver going, or raise the retention in the Pipeline.";
        ConditionValue::new(false, "AtRisk", message)
    } else {
        ConditionValue::new(true, "Retained", "No undelivered change is close to expiring.")
    })
}
