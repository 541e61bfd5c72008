//! Computes a Sink's status from its worker's report.

use jiff::Timestamp;
use penstock_crds::Warning;
use penstock_crds::state::{SinkReport, SinkState};
use penstock_crds::{Problem, Reason, Sink, SinkStatus};

use super::worker::{LeasedWorkload, Observation, shared_conditions};
use crate::conditions::ConditionValue;
use crate::readiness::{Phase, Readiness};
use crate::workload::Workload;

const MAX_LAG_SECONDS: i64 = 10;

impl LeasedWorkload for Sink {
    type State = SinkState;

    fn plan_status(&self, observation: Observation<SinkState>, now: Timestamp) -> SinkStatus {
        let worker = observation.as_ref().ok();
        let report =
            worker.and_then(|worker| worker.lease_expires_in.and(worker.state.report.as_ref()));
        let report = report.filter(|report| report.generation == self.generation());
        let readiness = observation
            .as_ref()
            .map_or_else(Readiness::clone, |worker| worker.assess(report.and_then(reported)));
        let unknown = || ConditionValue::unknown(&readiness.reason, "");
        let own = [
            ("CaughtUp", report.and_then(caught_up).unwrap_or_else(unknown)),
            ("LogRetained", report.and_then(log_retained).unwrap_or_else(unknown)),
        ];
        let values = shared_conditions(&readiness, worker).into_iter().chain(own);
        SinkStatus {
            observed_generation: self.generation(),
            conditions: values
                .map(|(type_, value)| value.into_condition(self, type_, now))
                .collect(),
            lag_seconds: report.and_then(|report| report.lag_seconds),
            expires_in_seconds: report.and_then(SinkReport::expires_in_seconds),
            failures: report.map_or(0, |report| report.failures),
            warnings: report
                .iter()
                .flat_map(|report| &report.warnings)
                .map(Warning::from)
                .collect(),
        }
    }
}

fn reported(report: &SinkReport) -> Option<Result<Readiness, &Problem>> {
    let delivering = || {
        Readiness::new(Phase::Ready, "Delivering", "The worker is delivering the log's changes.")
    };
    report.problem.as_ref().map(Err).or(report.is_running.then(|| Ok(delivering())))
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
    report.lag_seconds?;
    Some(if report.is_at_risk() {
        let message = "An undelivered change is older than half of the log's retention. Get the receiver going, or raise the retention in the Pipeline.";
        ConditionValue::new(false, "AtRisk", message)
    } else {
        ConditionValue::new(true, "Retained", "No undelivered change is close to expiring.")
    })
}
