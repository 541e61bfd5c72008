//! Computes a Backfill's status from its worker's state.

use jiff::Timestamp;
use penstock_crds::Warning;
use penstock_crds::state::{BackfillActivity, BackfillCursor, BackfillState};
use penstock_crds::{Backfill, BackfillStatus, Problem};

use super::worker::{LeasedWorkload, Observation, shared_conditions};
use crate::conditions::ConditionValue;
use crate::readiness::{Phase, Readiness};
use crate::workload::{Workload, is_true};

const COMPLETED: &str =
    "All rows are processed. The Backfill will not run again, and may be deleted.";

impl LeasedWorkload for Backfill {
    type State = BackfillState;

    fn plan_status(
        &self,
        observation: Observation<BackfillState>,
        now: Timestamp,
    ) -> BackfillStatus {
        let worker = observation.as_ref().ok();
        let state = worker.map(|worker| &worker.state);
        let cursor = state.and_then(|state| state.cursor.as_ref());
        // While the state cannot be seen, what the last status has said of the progress still holds.
        let earlier = self.status.as_ref().filter(|_| state.is_none());
        let was_completed = earlier.is_some_and(|status| is_true(&status.conditions, "Completed"));
        let is_completed = was_completed || cursor.is_some_and(BackfillCursor::is_completed);
        let report =
            worker.and_then(|worker| worker.lease_expires_in.and(worker.state.report.as_ref()));
        let report =
            report.filter(|report| report.generation == self.generation() && !is_completed);
        let readiness = match &observation {
            Ok(_) if is_completed => Readiness::new(Phase::Ready, "Completed", COMPLETED),
            Ok(worker) => worker.assess(report.and_then(|report| reported(&report.activity))),
            Err(readiness) => readiness.clone(),
        };
        let completed = ConditionValue::new(
            is_completed,
            &readiness.reason,
            if is_completed { COMPLETED } else { "" },
        );
        let values =
            shared_conditions(&readiness, worker).into_iter().chain([("Completed", completed)]);
        BackfillStatus {
            observed_generation: self.generation(),
            conditions: values
                .map(|(type_, value)| value.into_condition(self, type_, now))
                .collect(),
            percent: cursor
                .map(BackfillCursor::percent)
                .or(earlier.map(|status| status.percent))
                .unwrap_or(0),
            rows_changed: state
                .map(|state| state.rows_changed)
                .or(earlier.map(|status| status.rows_changed))
                .unwrap_or(0),
            rows_per_second: report.and_then(|report| report.rows_per_second),
            seconds_left: report.and(state).and_then(BackfillState::seconds_left),
            warnings: report
                .iter()
                .flat_map(|report| &report.warnings)
                .map(Warning::from)
                .collect(),
        }
    }
}

fn reported(activity: &BackfillActivity) -> Option<Result<Readiness, &Problem>> {
    let (reason, message) = match activity {
        BackfillActivity::Starting => return None,
        BackfillActivity::Blocked(problem) => return Some(Err(problem)),
        BackfillActivity::Running => ("Running", "The worker is updating the table's rows.".into()),
        BackfillActivity::Suspended => ("Suspended", "The Backfill is suspended. Set spec.suspend to false to resume.".into()),
        BackfillActivity::ReplicationLag(follower) => ("ReplicationLag", format!("The Backfill pauses until {follower} is within spec.maxReplicationLag.")),
        BackfillActivity::Locked => ("WaitingForLock", "Another session has the next row, or the table, locked. The Backfill holds no lock while it waits.".into()),
    };
    Some(Ok(Readiness::new(Phase::Ready, reason, message)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_completed_backfill_stays_so_while_its_state_cannot_be_seen() {
        let completed = json!({"type": "Completed", "status": "True", "reason": "Completed", "message": "", "lastTransitionTime": "2025-01-31T00:00:00Z"});
        let backfill: Backfill = serde_json::from_value(json!({
            "metadata": {"generation": 1},
            "spec": {"database": {}, "table": "t", "set": {"n": "1"}},
            "status": {"observedGeneration": 1, "conditions": [completed], "percent": 100, "rowsChanged": 7},
        })).unwrap();
        let unseen = Readiness::new(Phase::Reconciling, "ApplyFailed", "");
        let status = backfill.plan_status(Err(unseen), Timestamp::now());
        assert!(is_true(&status.conditions, "Completed"));
        assert_eq!((status.percent, status.rows_changed), (100, 7));
    }
}
