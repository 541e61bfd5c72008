//! The conditions that each describe one aspect of a Pipeline: Synced, CaughtUp, SlotHealthy,
//! WorkersHealthy, Completed, Validated and RolledBack. A function returns `None` if the report does not tell.
//!
//! No message contains a number that keeps changing, because each change would rewrite the status.
//! Messages are shown for every kind of source, unless a comment says otherwise.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use penstock_crds::state::{Activity, Report, SlotHealth, SlotReport};
use penstock_crds::{TablePhase, TableStatus};

use crate::pod_health::PodFailure;
use crate::workload::Workload;

pub const ROLLBACK_COMPLETE: &str = "The rollback is complete. Replication has ended, and the application can use the old database again.";
const REPLICATION_ENDED: &str = "Replication has ended. See the Ready condition.";
pub const CUTOVER_COMPLETE: &str =
    "The cutover is complete. Replication has ended, and the application can now use the target.";

/// A condition without its type and its timestamps.
pub struct ConditionValue {
    /// `True`, `False` or `Unknown`.
    pub status: &'static str,
    pub reason: String,
    pub message: String,
}

impl ConditionValue {
    pub fn new(is_true: bool, reason: impl ToString, message: impl Into<String>) -> Self {
        let status = if is_true { "True" } else { "False" };
        Self { status, reason: reason.to_string(), message: message.into() }
    }

    /// The transition time moves only when the status changes.
    pub fn into_condition(self, object: &impl Workload, type_: &str, now: Timestamp) -> Condition {
        let unchanged = object
            .conditions()
            .iter()
            .find(|previous| previous.type_ == type_ && previous.status == self.status);
        Condition {
            type_: type_.into(),
            status: self.status.into(),
            reason: self.reason,
            message: self.message,
            observed_generation: Some(object.generation()),
            last_transition_time: unchanged
                .map_or(Time(now), |previous| previous.last_transition_time.clone()),
        }
    }

    pub fn unknown(reason: &str, message: &str) -> Self {
        Self { status: "Unknown", reason: reason.into(), message: message.into() }
    }
}

pub fn synced(report: &Report) -> Option<ConditionValue> {
    if report.activity == Activity::Completed {
        return Some(ConditionValue::new(true, "Completed", REPLICATION_ENDED));
    }
    if report.is_synced() {
        let message = if report.skipped.is_empty() && report.warnings.is_empty() {
            "Every selected table has been copied to the target."
        } else {
            "Every table in status.tables has been copied to the target. See status.skippedTables and status.warnings for what may be left out."
        };
        return Some(ConditionValue::new(true, "Synced", message));
    }
    let any_table_is = |phase| report.tables.iter().any(|table| table.phase == phase);
    let first_in = |phase| report.tables.iter().find(|table| table.phase == phase);
    if let Some(table) = first_in(TablePhase::Suspended) {
        Some(ConditionValue::new(false, "TableSuspended", held_up(table, "is suspended")))
    } else if let Some(view) = report.suspended_views().next() {
        let cause = view.message.as_deref().unwrap_or_default();
        let message =
            format!("View {} is suspended, and the tables keep streaming. {cause}", view.name);
        Some(ConditionValue::new(false, "TableSuspended", message))
    } else if let Some(table) = first_in(TablePhase::Waiting) {
        Some(ConditionValue::new(false, "TableWaiting", held_up(table, "is waiting")))
    } else if any_table_is(TablePhase::Copying) {
        let message = "Rows are being copied to the target. See status.tables for progress.";
        Some(ConditionValue::new(false, "Copying", message))
    } else if any_table_is(TablePhase::Pruning) {
        let message = "Target rows that are not among the selected source rows are being deleted. See status.tables for progress.";
        Some(ConditionValue::new(false, "Pruning", message))
    } else if any_table_is(TablePhase::CatchingUp) {
        let message = "The rows are copied, and changes made during the copy are being applied.";
        Some(ConditionValue::new(false, "CatchingUp", message))
    } else if any_table_is(TablePhase::Building) {
        let message =
            "The rows are copied, and the target's indexes and constraints are being built.";
        Some(ConditionValue::new(false, "Building", message))
    } else if !report.views.is_empty() {
        let message = "The rows are copied, and the views are being built. See status.views.";
        Some(ConditionValue::new(false, "Building", message))
    } else {
        None
    }
}

fn held_up(table: &TableStatus, state: &str) -> String {
    let cause = table.message.as_deref().unwrap_or("See status.tables.");
    format!("Table {} {state}, and the other tables go on. {cause}", table.name)
}

pub fn caught_up(report: &Report) -> Option<ConditionValue> {
    let value = match &report.activity {
        Activity::Starting => return None,
        Activity::Completed => ConditionValue::new(true, "Completed", REPLICATION_ENDED),
        Activity::Suspended => {
            let message = "No changes are being replicated, because the pipeline is suspended.";
            ConditionValue::new(false, "Suspended", message)
        }
        Activity::Blocked(problem) => {
            let message = "No changes are being replicated. See the Ready condition for the cause.";
            ConditionValue::new(false, problem.reason, message)
        }
        Activity::Running if report.caught_up => {
            let message = "The target is within health.maxLag of the source.";
            ConditionValue::new(true, "CaughtUp", message)
        }
        Activity::Running => {
            let message = "The target is behind the source, and the worker is applying the backlog of changes.";
            ConditionValue::new(false, "Lagging", message)
        }
    };
    Some(value)
}

pub fn slot_healthy(slot: &SlotReport) -> ConditionValue {
    let cause = slot.cause.as_deref().unwrap_or_default();
    match slot.health {
        SlotHealth::Healthy => {
            let message = "The source keeps all the log that the pipeline still needs.";
            ConditionValue::new(true, "Healthy", message)
        }
        SlotHealth::AtRisk => {
            let message = format!(
                "The pipeline needs a large part of the source's log to be kept, because {cause}."
            );
            ConditionValue::new(false, "AtRisk", message)
        }
        SlotHealth::Critical => {
            let message = format!(
                "The source is about to remove log that the pipeline still needs, because {cause}. Raise the source's log retention now, and then fix the cause."
            );
            ConditionValue::new(false, "Critical", message)
        }
        SlotHealth::Lost => {
            let message = "The source has removed log that the pipeline still needs. Only a resync can bring the target up to date.";
            ConditionValue::new(false, "Lost", message)
        }
        // Only a PostgreSQL source reports this.
        SlotHealth::Missing => {
            let message = "The pipeline's replication slot no longer exists on the source. Only a resync can bring the target up to date.";
            ConditionValue::new(false, "Missing", message)
        }
        SlotHealth::Unknown => {
            let message = "There is no current measurement of the source's log retention.";
            ConditionValue::unknown("Unknown", message)
        }
    }
}

pub fn workers_healthy(failure: Option<&PodFailure>) -> ConditionValue {
    match failure {
        Some(failure) => ConditionValue::new(false, failure.reason, &failure.message),
        None => ConditionValue::new(true, "WorkersHealthy", "No worker Pod is failing."),
    }
}

/// The Completed condition, once the pipeline has turned around. It stays true through any later trouble.
pub fn reversed() -> ConditionValue {
    ConditionValue::new(
        true,
        "Completed",
        "The cutover is complete, and the reverse replication has been started.",
    )
}

/// Whether the older rows have passed the constraints that the cutover added.
pub fn validated(report: &Report, is_reversed: bool) -> Option<ConditionValue> {
    let is_cut_over = match report.activity {
        Activity::Completed => true,
        Activity::Running | Activity::Suspended => is_reversed,
        Activity::Starting | Activity::Blocked(_) => return None,
    };
    let value = if !is_cut_over || report.is_validating {
        let message = "The target's rows are checked against its foreign keys after the cutover.";
        ConditionValue::new(false, "Validating", message)
    } else if let Some(warning) = report.invalid_constraints.first() {
        ConditionValue::new(false, &warning.reason, &warning.message)
    } else {
        let message = "The target's rows have passed the constraints that the cutover added.";
        ConditionValue::new(true, "Validated", message)
    };
    Some(value)
}

pub fn rolled_back(report: &Report) -> Option<ConditionValue> {
    match report.activity {
        Activity::Completed => Some(ConditionValue::new(true, "RolledBack", ROLLBACK_COMPLETE)),
        Activity::Running => {
            let (reason, message) = report.cutover_awaits.as_ref()?.explain_rollback();
            Some(ConditionValue::new(false, reason, message))
        }
        Activity::Starting | Activity::Suspended | Activity::Blocked(_) => None,
    }
}

pub fn completed(report: &Report) -> Option<ConditionValue> {
    match report.activity {
        Activity::Completed => {
            let message = match report.counts {
                Some(counts) => format!("{CUTOVER_COMPLETE} {counts}"),
                None => CUTOVER_COMPLETE.into(),
            };
            Some(ConditionValue::new(true, "Completed", message))
        }
        Activity::Running => {
            let (reason, message) = report.cutover_awaits.as_ref()?.explain();
            Some(ConditionValue::new(false, reason, message))
        }
        Activity::Starting | Activity::Suspended | Activity::Blocked(_) => None,
    }
}
