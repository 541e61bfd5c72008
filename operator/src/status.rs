//! The plan step of a reconcile: computes a Pipeline's status from an observation. The functions
//! are pure, with the time passed in.

use jiff::Timestamp;
use penstock_crds::state::{Cutover, Report, SlotReport};
use penstock_crds::{CreateTables, Pipeline, PipelineStatus};

use crate::conditions::{self, ConditionValue};
use crate::observation::{Observation, Worker};
use crate::readiness::{self, Phase};
use crate::workload::Workload;

const SECOND: u64 = 1;
const MEBIBYTE: u64 = 1 << 20;

pub fn plan(pipeline: &Pipeline, observation: &Observation, now: Timestamp) -> PipelineStatus {
    let live_worker = observation.worker().filter(|worker| worker.is_alive());
    let latest_report = live_worker.and_then(|worker| worker.state.report.as_ref());
    let report = latest_report.filter(|report| is_current(report, pipeline));
    // The source's log retention does not depend on the spec, so an outdated report will do.
    let slot = latest_report.map(|report| report.slot.clone()).unwrap_or_default();

    let conditions = condition_values(pipeline, observation, report, &slot)
        .into_iter()
        .map(|(type_, value)| value.into_condition(pipeline, type_, now))
        .collect();
    let lag_seconds = report.and_then(|report| report.lag_seconds);
    PipelineStatus {
        observed_generation: pipeline.generation(),
        conditions,
        slot: slot_name(pipeline, observation),
        lag_seconds: lag_seconds.map(|lag| round_down(lag as u64, SECOND)),
        retained_log_bytes: slot.retained_bytes.map(|bytes| round_down(bytes, MEBIBYTE)),
        safe_log_bytes: slot.safe_bytes.map(|bytes| round_down(bytes, MEBIBYTE)),
        safe_log_seconds: slot.safe_seconds.map(|seconds| round_down(seconds, SECOND)),
        tables: report.map(|report| report.tables.clone()).unwrap_or_default(),
        views: report.map(|report| report.views.clone()).unwrap_or_default(),
        skipped_tables: report.map(|report| report.skipped.clone()).unwrap_or_default(),
        warnings: report
            .map(|report| [&report.invalid_constraints[..], &report.warnings].concat())
            .unwrap_or_default(),
        last_handled_resync: last_handled_resync(pipeline, observation),
    }
}

/// Whether the worker is acting on the Pipeline's current spec and resync annotation.
fn is_current(report: &Report, pipeline: &Pipeline) -> bool {
    report.generation == pipeline.generation() && report.resync.as_ref() == pipeline.resync_token()
}

/// Returns each condition's type and value, in the order that the status lists them.
fn condition_values(
    pipeline: &Pipeline,
    observation: &Observation,
    report: Option<&Report>,
    slot: &SlotReport,
) -> Vec<(&'static str, ConditionValue)> {
    let readiness = readiness::assess(observation, report);
    let unknown = || ConditionValue::unknown(&readiness.reason, "");
    let synced = if readiness.phase == Phase::Stalled {
        // A stalled pipeline is not synced, and gives the same reason as for not being ready.
        readiness.condition(Phase::Ready)
    } else {
        report.and_then(conditions::synced).unwrap_or_else(unknown)
    };
    let workers_healthy = match observation.worker() {
        Some(worker) => conditions::workers_healthy(worker.pod_failure.as_ref()),
        None => unknown(),
    };
    let mut values = vec![
        ("Ready", readiness.condition(Phase::Ready)),
        ("Reconciling", readiness.condition(Phase::Reconciling)),
        ("Stalled", readiness.condition(Phase::Stalled)),
        ("Synced", synced),
        ("CaughtUp", report.and_then(conditions::caught_up).unwrap_or_else(unknown)),
        ("SlotHealthy", conditions::slot_healthy(slot)),
        ("WorkersHealthy", workers_healthy),
    ];
    let is_reversed = observation.worker().is_some_and(Worker::is_reversed);
    if pipeline.spec.cutover == Some(true) {
        let completed = if is_reversed {
            Some(conditions::reversed())
        } else {
            report.and_then(conditions::completed)
        };
        values.push(("Completed", completed.unwrap_or_else(unknown)));
        if pipeline.spec.create_tables == Some(CreateTables::Complete) {
            let validated = report.and_then(|report| conditions::validated(report, is_reversed));
            values.push(("Validated", validated.unwrap_or_else(unknown)));
        }
    }
    if pipeline.spec.rollback == Some(true) {
        let rolled_back = report.filter(|_| is_reversed).and_then(conditions::rolled_back);
        values.push(("RolledBack", rolled_back.unwrap_or_else(unknown)));
    }
    values
}

/// Keeps the previous name if the state was not read, because a deletion may have to report it.
fn slot_name(pipeline: &Pipeline, observation: &Observation) -> Option<String> {
    let Some(worker) = observation.worker() else {
        return pipeline.status.as_ref()?.slot.clone();
    };
    let cursors = worker.state.cursors.as_ref()?;
    let is_dropped = cursors.cutover == Some(Cutover::Completed);
    if is_dropped { None } else { Some(cursors.slot.clone()) }
}

fn last_handled_resync(pipeline: &Pipeline, observation: &Observation) -> Option<String> {
    match observation.worker() {
        Some(worker) => worker.state.cursors.as_ref()?.resync.clone(),
        None => pipeline.status.as_ref()?.last_handled_resync.clone(),
    }
}

/// Rounds down to a whole number of `unit`s with two significant digits, so that the status is not
/// rewritten for every small change.
fn round_down(amount: u64, unit: u64) -> i64 {
    let whole_units = amount / unit;
    let dropped_digits = whole_units.max(10).ilog10() - 1;
    let step = unit * 10u64.pow(dropped_digits);
    (amount / step * step) as i64
}

#[cfg(test)]
mod tests {
    use penstock_crds::state::{Activity, Lease, SlotHealth, State};
    use penstock_crds::{Reason, TablePhase, TableStatus};
    use serde_json::json;

    use super::*;
    use crate::observation::Worker;

    fn pipeline() -> Pipeline {
        let spec = json!({"source": {}, "target": {}, "tables": []});
        serde_json::from_value(json!({"metadata": {"generation": 2}, "spec": spec})).unwrap()
    }

    fn worker(generation: i64, activity: Activity, phase: TablePhase, alive: bool) -> Observation {
        let tables = vec![TableStatus {
            reason: None,
            message: None,
            name: "a".into(),
            target: "a".into(),
            phase,
            values_nulled: 0,
            rows_copied: 1,
            rows_pruned: 0,
            percent: 1,
        }];
        let report = Some(Report {
            generation,
            activity,
            tables,
            caught_up: true,
            slot: SlotReport { health: SlotHealth::Healthy, ..SlotReport::default() },
            ..Report::default()
        });
        Observation::Worker(Box::new(Worker {
            state: State { report, ..State::default() },
            lease_expires_in: alive.then_some(Lease::PERIOD),
            is_rolling_out: false,
            pod_failure: None,
        }))
    }

    /// Returns T, F or U for each of Ready, Reconciling, Stalled, Synced, CaughtUp and SlotHealthy,
    /// followed by the reason of Ready.
    fn letters(observation: Observation) -> String {
        let status = plan(&pipeline(), &observation, Timestamp::UNIX_EPOCH);
        let letters: String =
            status.conditions[..6].iter().map(|condition| &condition.status[..1]).collect();
        format!("{letters} {}", status.conditions[0].reason)
    }

    #[test]
    fn each_situation_has_its_conditions() {
        use Activity::*;
        use TablePhase::{Copying, Synced};
        let blocked = |reason: Reason| Blocked(reason.at("x", "y"));
        assert_eq!(letters(worker(2, Running, Synced, true)), "TFFTTT Running");
        assert_eq!(letters(worker(2, Running, Copying, true)), "TFFFTT Running");
        assert_eq!(letters(worker(2, Suspended, Synced, true)), "TFFTFT Suspended");
        assert_eq!(letters(worker(1, Running, Synced, true)), "FTFUUT Starting");
        assert_eq!(letters(worker(2, Running, Synced, false)), "FTFUUU WorkerUnavailable");
        assert_eq!(
            letters(worker(2, blocked(Reason::TargetUnavailable), Synced, true)),
            "FTFTFT TargetUnavailable"
        );
        assert_eq!(
            letters(worker(2, blocked(Reason::SchemaChanged), Synced, true)),
            "FFTFFT SchemaChanged"
        );
    }

    #[test]
    fn a_suspended_view_is_named_with_its_cause() {
        let mut observation = worker(2, Activity::Running, TablePhase::Synced, true);
        let Observation::Worker(worker) = &mut observation else { unreachable!() };
        let view = json!({"name": "shares", "phase": "Suspended", "message": "division by zero"});
        worker.state.report.as_mut().unwrap().views = vec![serde_json::from_value(view).unwrap()];
        let synced = &plan(&pipeline(), &observation, Timestamp::UNIX_EPOCH).conditions[3];
        assert_eq!((&*synced.status, &*synced.reason), ("False", "TableSuspended"));
        assert!(
            synced.message.starts_with("View shares")
                && synced.message.ends_with("division by zero")
        );
    }

    #[test]
    fn an_unchanged_observation_gives_an_equal_status() {
        let mut pipeline = pipeline();
        let observation = worker(2, Activity::Running, TablePhase::Synced, true);
        pipeline.status = Some(plan(&pipeline, &observation, Timestamp::UNIX_EPOCH));
        assert_eq!(Some(plan(&pipeline, &observation, Timestamp::MAX)), pipeline.status);
    }
}
