//! What the operator sees of a resource's one active worker, and what follows from that for every such kind.

use std::time::Duration;

use jiff::Timestamp;
use penstock_crds::state::Leased;
use penstock_crds::{Problem, Reason};

use crate::conditions::{ConditionValue, workers_healthy};
use crate::pod_health::Rollout;
use crate::readiness::{Phase, Readiness};
use crate::workload::Workload;

pub trait LeasedWorkload: Workload {
    type State: Leased + Send;

    /// It is pure, with the time passed in.
    fn plan_status(&self, observation: Observation<Self::State>, now: Timestamp) -> Self::Status;
}

/// The error says why the children could not be written, or the state could not be read.
pub type Observation<S> = Result<Worker<S>, Readiness>;

pub struct Worker<S> {
    pub state: S,
    /// `None` if the lease has expired.
    pub lease_expires_in: Option<Duration>,
    pub rollout: Rollout,
}

impl<S: Leased> Worker<S> {
    /// `reported` is what the worker says of the current spec, once it has started on that.
    pub fn assess(&self, reported: Option<Result<Readiness, &Problem>>) -> Readiness {
        let Rollout { is_rolling_out, pod_failure } = &self.rollout;
        if let Some(failure) = pod_failure
            && (*is_rolling_out || reported.is_none() || failure.stops(&self.state.lease().holder))
        {
            return Readiness::of_failing_pod(failure);
        }
        if self.lease_expires_in.is_none() {
            let message = "No worker has renewed the lease in the last 15 seconds. Check the worker's Pods and their logs.";
            return Readiness::new(Phase::Reconciling, "WorkerUnavailable", message);
        }
        match reported {
            Some(Ok(readiness)) => readiness,
            // The Pod that is being replaced cannot see a Secret that only the new spec names.
            Some(Err(problem)) if !(problem.reason == Reason::SecretMissing && *is_rolling_out) => {
                Readiness::blocked_by(problem)
            }
            _ => Readiness::new(
                Phase::Reconciling,
                "Starting",
                "The worker is starting with the current spec.",
            ),
        }
    }
}

/// The conditions that every such kind has.
pub fn shared_conditions<S>(
    readiness: &Readiness,
    worker: Option<&Worker<S>>,
) -> [(&'static str, ConditionValue); 4] {
    let pods = worker.map(|worker| workers_healthy(worker.rollout.pod_failure.as_ref()));
    [
        ("Ready", readiness.condition(Phase::Ready)),
        ("Reconciling", readiness.condition(Phase::Reconciling)),
        ("Stalled", readiness.condition(Phase::Stalled)),
        ("WorkersHealthy", pods.unwrap_or_else(|| ConditionValue::unknown(&readiness.reason, ""))),
    ]
}

#[cfg(test)]
mod tests {
    use penstock_crds::state::SinkState;

    use super::*;
    use crate::pod_health::{OTHER_CONTAINER, PodFailure};

    #[test]
    fn only_a_failure_of_the_active_workers_own_container_takes_readiness_away() {
        let reason = |pod: &str, reason| {
            let mut state = SinkState::default();
            state.lease.holder = Some("active".into());
            let pod_failure =
                Some(PodFailure { pod: Some(pod.into()), reason, message: String::new() });
            let rollout = Rollout { is_rolling_out: false, pod_failure };
            let worker = Worker { state, lease_expires_in: Some(Duration::from_secs(9)), rollout };
            worker.assess(Some(Ok(Readiness::new(Phase::Ready, "Running", "")))).reason
        };
        assert_eq!(reason("active", "WorkerOutOfMemory"), "WorkerOutOfMemory");
        assert_eq!(reason("active", OTHER_CONTAINER), "Running");
        assert_eq!(reason("standby", "WorkerOutOfMemory"), "Running");
    }
}
