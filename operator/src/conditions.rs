//! From what was observed to the Pipeline's status. Pure, with the time passed in.
//!
//! It follows kstatus: `Reconciling` and `Stalled` are never true together, and no message holds a
//! number that keeps changing.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use penstock_crds::state::{Activity, Cutover, Report, SlotHealth, SlotReport, State};
use penstock_crds::{FormatError, Pipeline, PipelineStatus, Problem, Reason, TablePhase};

use crate::troubles::{Trouble, UNSCHEDULABLE};

pub enum Observation {
    Worker {
        state: Box<State>,
        alive: bool,
        rolling: bool,
        trouble: Option<Trouble>,
    },
    /// The state ConfigMap of this name does not decode.
    Unreadable(String, FormatError),
    /// The API server refused a child, with this message.
    Refused(String),
    /// This is still to be cleaned up.
    Deleting(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Ready,
    Reconciling,
    Stalled,
}

/// A condition without its type: `None` is Unknown, then the reason and the message.
#[derive(Clone)]
struct Verdict(Option<bool>, String, String);

fn verdict(
    status: impl Into<Option<bool>>,
    reason: impl ToString,
    message: impl Into<String>,
) -> Verdict {
    Verdict(status.into(), reason.to_string(), message.into())
}

pub fn status(pipeline: &Pipeline, observation: &Observation, now: Timestamp) -> PipelineStatus {
    let generation = pipeline.metadata.generation.unwrap_or_default();
    let (latest, trouble) = match observation {
        Observation::Worker { state, alive, trouble, .. } => {
            (state.report.as_ref().filter(|_| *alive), Some(trouble))
        }
        _ => (None, None),
    };
    let report = latest.filter(|report| {
        (report.generation, report.resync.as_ref()) == (generation, pipeline.resync_token())
    });
    // The slot is the same whichever generation is running.
    let log = latest.map(|report| report.slot.clone()).unwrap_or_default();
    let (outcome, summary) = summarise(observation, report);
    let when = |wanted| Verdict(Some(outcome == wanted), summary.1.clone(), summary.2.clone());
    let unknown = || verdict(None, &summary.1, "");
    let verdicts = [
        ("Ready", when(Outcome::Ready)),
        ("Reconciling", when(Outcome::Reconciling)),
        ("Stalled", when(Outcome::Stalled)),
        (
            "Synced",
            if outcome == Outcome::Stalled {
                when(Outcome::Ready)
            } else {
                report.and_then(synced).unwrap_or_else(unknown)
            },
        ),
        ("CaughtUp", report.and_then(caught_up).unwrap_or_else(unknown)),
        ("SlotHealthy", slot_healthy(&log)),
        ("WorkersHealthy", trouble.map_or_else(unknown, workers_healthy)),
    ];

    let completed = (pipeline.spec.cutover == Some(true))
        .then(|| report.and_then(completed).unwrap_or_else(unknown));

    let previous = pipeline.status.as_ref();
    let condition = |(kind, Verdict(status, reason, message)): (&str, Verdict)| {
        let status = status.map_or("Unknown", |status| if status { "True" } else { "False" });
        let unchanged =
            previous.and_then(|old| old.condition(kind)).filter(|old| old.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason,
            message,
            observed_generation: Some(generation),
            last_transition_time: unchanged
                .map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    };
    let (slot, last_handled_resync) = match observation {
        Observation::Worker { state, .. } => state.cursors.as_ref().map(|c| {
            ((c.cutover != Some(Cutover::Completed)).then(|| c.slot.clone()), c.resync.clone())
        }),
        _ => previous.map(|old| (old.slot.clone(), old.last_handled_resync.clone())),
    }
    .unwrap_or_default();
    PipelineStatus {
        observed_generation: generation,
        conditions: verdicts
            .into_iter()
            .chain(completed.map(|verdict| ("Completed", verdict)))
            .map(condition)
            .collect(),
        slot,
        lag_seconds: report.and_then(|report| report.lag_seconds).map(|lag| rough(lag as u64, 1)),
        retained_log_bytes: log.retained_bytes.map(|bytes| rough(bytes, MEBIBYTE)),
        safe_log_bytes: log.safe_bytes.map(|bytes| rough(bytes, MEBIBYTE)),
        safe_log_seconds: log.safe_seconds.map(|seconds| rough(seconds, 1)),
        tables: report.map(|report| report.tables.clone()).unwrap_or_default(),
        skipped_tables: report.map(|report| report.skipped.clone()).unwrap_or_default(),
        warnings: report.map(|report| report.warnings.clone()).unwrap_or_default(),
        last_handled_resync,
    }
}

const COMPLETED: &str =
    "The cutover is complete: the target is the application's, and the slot is released.";

const MEBIBYTE: u64 = 1 << 20;

/// Down to two digits' worth of whole units, so that status is not written for every small change.
fn rough(amount: u64, unit: u64) -> i64 {
    let step = unit * 10u64.pow((amount / unit).max(10).ilog10() - 1);
    (amount / step * step) as i64
}

fn summarise(observation: &Observation, report: Option<&Report>) -> (Outcome, Verdict) {
    let waiting = |reason, message: &str| (Outcome::Reconciling, verdict(None, reason, message));
    let blocked = |problem: &Problem| {
        let outcome =
            if problem.reason.is_transient() { Outcome::Reconciling } else { Outcome::Stalled };
        (outcome, verdict(None, problem.reason, problem.message()))
    };
    match (observation, report.map(|report| &report.activity)) {
        (Observation::Deleting(left), _) => {
            waiting("Deleting", &format!("The worker is removing {left}."))
        }
        (Observation::Refused(message), _) => waiting("ApplyFailed", message),
        (Observation::Unreadable(name, error), _) => {
            blocked(&Reason::StateUnreadable.at(format!("ConfigMap {name}"), error))
        }
        // A standby's trouble is not the pipeline's, unless it keeps a rollout from finishing.
        (Observation::Worker { trouble: Some(trouble), state, alive, rolling }, _)
            if !alive || *rolling || [&None, &trouble.pod].contains(&&state.lease.holder) =>
        {
            // A cluster that scales itself may be adding a node.
            let outcome = if trouble.reason == UNSCHEDULABLE {
                Outcome::Reconciling
            } else {
                Outcome::Stalled
            };
            (outcome, verdict(None, trouble.reason, &trouble.message))
        }
        (Observation::Worker { alive: false, .. }, _) => {
            waiting("WorkerUnavailable", "No worker is renewing the lease. Look at its Pod.")
        }
        // The Pod that is being replaced cannot see a Secret that only the new spec names.
        (
            Observation::Worker { rolling: true, .. },
            Some(Activity::Blocked(Problem { reason: Reason::SecretMissing, .. })),
        )
        | (_, None | Some(Activity::Starting)) => {
            match report.and_then(|report| report.slot.awaits.as_ref()) {
                Some(transaction) => {
                    waiting("Starting", &format!("Creating the slot waits for {transaction}."))
                }
                None => waiting("Starting", "The worker is taking up this generation."),
            }
        }
        (_, Some(Activity::Blocked(problem))) => blocked(problem),
        (_, Some(Activity::Completed)) => (Outcome::Ready, verdict(None, "Completed", COMPLETED)),
        (_, Some(activity)) => {
            let Verdict(_, health, message) =
                slot_healthy(&report.map(|report| report.slot.clone()).unwrap_or_default());
            match (report.map(|report| report.slot.health), activity) {
                (Some(SlotHealth::Critical), _) => waiting("SlotCritical", &message),
                (Some(SlotHealth::Lost | SlotHealth::Missing), Activity::Suspended) => blocked(
                    &Reason::PositionLost
                        .at("the slot", format!("it is {}", health.to_lowercase())),
                ),
                (_, Activity::Suspended) => {
                    (Outcome::Ready, verdict(None, "Suspended", "The pipeline is suspended."))
                }
                _ => (Outcome::Ready, verdict(None, "Running", "The worker is replicating.")),
            }
        }
    }
}

fn synced(report: &Report) -> Option<Verdict> {
    let any = |phase| report.tables.iter().any(|table| table.phase == phase);
    if report.activity == Activity::Completed {
        Some(verdict(true, "Completed", COMPLETED))
    } else if report.is_synced() && !(report.skipped.is_empty() && report.warnings.is_empty()) {
        let message = "Every table in status.tables matches its spec. See status.skippedTables and status.warnings for the rest.";
        Some(verdict(true, "Synced", message))
    } else if report.is_synced() {
        Some(verdict(true, "Synced", "Every table matches its spec."))
    } else if any(TablePhase::Copying) {
        Some(verdict(false, "Copying", "Rows are being copied. See status.tables."))
    } else if any(TablePhase::Pruning) {
        Some(verdict(
            false,
            "Pruning",
            "Rows that are not selected are being deleted. See status.tables.",
        ))
    } else {
        any(TablePhase::CatchingUp)
            .then(|| verdict(false, "CatchingUp", "The stream has yet to pass the end of a sweep."))
    }
}

fn caught_up(report: &Report) -> Option<Verdict> {
    match &report.activity {
        Activity::Starting => None,
        Activity::Completed => Some(verdict(true, "Completed", COMPLETED)),
        Activity::Suspended => Some(verdict(false, "Suspended", "The stream is not running.")),
        Activity::Blocked(problem) => {
            Some(verdict(false, problem.reason, "The stream is not running."))
        }
        Activity::Running if report.caught_up => {
            Some(verdict(true, "CaughtUp", "The target is within health.maxLag of the source."))
        }
        Activity::Running => {
            Some(verdict(false, "Lagging", "The stream is working through a backlog."))
        }
    }
}

fn slot_healthy(SlotReport { health, cause, .. }: &SlotReport) -> Verdict {
    let because =
        |state: &str| format!("{state}, because {}.", cause.as_deref().unwrap_or_default());
    match health {
        SlotHealth::Healthy => {
            verdict(true, "Healthy", "The source keeps the log that the pipeline needs.")
        }
        SlotHealth::AtRisk => verdict(false, "AtRisk", because("Much log is piling up")),
        SlotHealth::Critical => {
            verdict(false, "Critical", because("The source is about to remove log that is needed"))
        }
        SlotHealth::Lost => {
            verdict(false, "Lost", "The source has removed log that the pipeline needs.")
        }
        SlotHealth::Missing => verdict(false, "Missing", "The slot no longer exists."),
        SlotHealth::Unknown => verdict(None, "Unknown", "The slot has not been measured."),
    }
}

fn completed(report: &Report) -> Option<Verdict> {
    match report.activity {
        Activity::Completed => {
            let counts = report.counts.map(|counts| format!(" {counts}")).unwrap_or_default();
            Some(verdict(true, "Completed", format!("{COMPLETED}{counts}")))
        }
        Activity::Running => report
            .cutover_awaits
            .as_ref()
            .map(|wait| wait.explain())
            .map(|(reason, message)| verdict(false, reason, message)),
        _ => None,
    }
}

fn workers_healthy(trouble: &Option<Trouble>) -> Verdict {
    match trouble {
        Some(Trouble { reason, message, .. }) => verdict(false, reason, message),
        None => verdict(true, "WorkersHealthy", "No Pod of the worker is failing."),
    }
}

#[cfg(test)]
mod tests {
    use penstock_crds::TableStatus;

    use super::*;

    fn pipeline() -> Pipeline {
        let spec = serde_json::json!({"source": {}, "target": {}, "tables": []});
        serde_json::from_value(serde_json::json!({"metadata": {"generation": 2}, "spec": spec}))
            .unwrap()
    }

    fn worker(generation: i64, activity: Activity, phase: TablePhase, alive: bool) -> Observation {
        let tables = vec![TableStatus {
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
        Observation::Worker {
            state: Box::new(State { report, ..State::default() }),
            alive,
            rolling: false,
            trouble: None,
        }
    }

    /// The first letter of Ready, Reconciling, Stalled, Synced, CaughtUp and SlotHealthy.
    fn letters(observation: Observation) -> String {
        let status = status(&pipeline(), &observation, Timestamp::UNIX_EPOCH);
        let letters: String =
            status.conditions[..6].iter().map(|condition| &condition.status[..1]).collect();
        format!("{letters} {}", status.conditions[0].reason)
    }

    #[test]
    fn each_situation_has_its_conditions() {
        use {Activity::*, TablePhase::*};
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
    fn an_unchanged_observation_gives_an_equal_status() {
        let (mut pipeline, observation) =
            (pipeline(), worker(2, Activity::Running, TablePhase::Synced, true));
        pipeline.status = Some(status(&pipeline, &observation, Timestamp::UNIX_EPOCH));
        assert_eq!(Some(status(&pipeline, &observation, Timestamp::MAX)), pipeline.status);
    }
}
