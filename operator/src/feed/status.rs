//! Computes a Feed's status from its replicas' reports. The functions are pure, with the time passed in.

use jiff::Timestamp;
use kube::ResourceExt;
use penstock_crds::state::FeedReport;
use penstock_crds::{Feed, FeedStatus, Reason, Warning};

use crate::children::worker_name;
use crate::conditions::{ConditionValue, workers_healthy};
use crate::pod_health::Rollout;
use crate::readiness::{Phase, Readiness};
use crate::workload::Workload;

pub enum Observation {
    Replicas(Replicas),
    /// The children could not be written, or the state could not be read.
    Unknown(Readiness),
}

pub struct Replicas {
    /// Those of the Pods that are running.
    pub reports: Vec<FeedReport>,
    pub rollout: Rollout,
}

pub fn plan(feed: &Feed, observation: Observation, now: Timestamp) -> FeedStatus {
    let (readiness, replicas) = match observation {
        Observation::Replicas(replicas) => (assess(&replicas, feed.generation()), Some(replicas)),
        Observation::Unknown(readiness) => (readiness, None),
    };
    let reports = replicas.iter().flat_map(|replicas| &replicas.reports);
    let following = Vec::from_iter(
        reports.filter(|report| report.generation == feed.generation() && report.is_following),
    );
    let unknown = || ConditionValue::unknown(&readiness.reason, "");
    let caught_up = if following.is_empty() {
        unknown()
    } else if following.iter().any(|report| report.is_delayed) {
        ConditionValue::new(
            false,
            "Lagging",
            "Changes reach clients late. Check that the Pipeline which keeps the change log is running and caught up.",
        )
    } else {
        ConditionValue::new(true, "CaughtUp", "Changes reach clients as they commit.")
    };
    let values = [
        ("Ready", readiness.condition(Phase::Ready)),
        ("Reconciling", readiness.condition(Phase::Reconciling)),
        ("Stalled", readiness.condition(Phase::Stalled)),
        ("CaughtUp", caught_up),
        (
            "WorkersHealthy",
            replicas.as_ref().map_or_else(unknown, |replicas| {
                workers_healthy(replicas.rollout.pod_failure.as_ref())
            }),
        ),
    ];
    let warnings =
        following.first().iter().flat_map(|report| &report.warnings).map(Warning::from).collect();
    FeedStatus {
        observed_generation: feed.generation(),
        conditions: values
            .into_iter()
            .map(|(type_, value)| value.into_condition(feed, type_, now))
            .collect(),
        service: Some(worker_name::<Feed>(&feed.name_any())),
        ready_replicas: following.iter().filter(|report| report.problem.is_none()).count() as i32,
        warnings,
    }
}

/// A Feed is ready only once no replica serves an older spec, which may have allowed more.
fn assess(Replicas { reports, rollout }: &Replicas, generation: i64) -> Readiness {
    let (current, outdated): (Vec<_>, Vec<_>) =
        reports.iter().partition(|report| report.generation == generation);
    let is_served = current.iter().any(|report| report.is_following);
    if let Some(failure) =
        rollout.pod_failure.as_ref().filter(|_| rollout.is_rolling_out || !is_served)
    {
        return Readiness::of_failing_pod(failure);
    }
    let problems = current.iter().filter_map(|report| report.problem.as_ref());
    match problems.min_by_key(|problem| problem.reason.is_transient()) {
        // The Pod that is being replaced cannot see a Secret that only the new spec names.
        Some(problem) if !(problem.reason == Reason::SecretMissing && rollout.is_rolling_out) => {
            Readiness::blocked_by(problem)
        }
        None if is_served && !outdated.iter().any(|report| report.is_following) => {
            Readiness::new(Phase::Ready, "Serving", "The Feed is serving every shape.")
        }
        _ => Readiness::new(
            Phase::Reconciling,
            "Starting",
            "The replicas are starting with the current spec. If this lasts, check the Feed's Pods and their logs.",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feed_is_ready_when_some_replica_serves_the_spec_and_none_serves_an_older_one() {
        let report = |generation, is_following, reason: Option<Reason>| FeedReport {
            generation,
            is_following,
            problem: reason.map(|reason| reason.at("x", "y")),
            ..FeedReport::default()
        };
        let reason = |reports: &[FeedReport]| {
            assess(
                &Replicas {
                    reports: reports.into(),
                    rollout: Rollout { is_rolling_out: false, pod_failure: None },
                },
                2,
            )
            .reason
        };
        assert_eq!(reason(&[]), "Starting");
        assert_eq!(reason(&[report(2, true, None), report(0, false, None)]), "Serving");
        assert_eq!(reason(&[report(2, true, None), report(1, true, None)]), "Starting");
        assert_eq!(
            reason(&[
                report(2, false, Some(Reason::TargetUnavailable)),
                report(2, true, Some(Reason::InvalidShape))
            ]),
            "InvalidShape"
        );
    }
}
