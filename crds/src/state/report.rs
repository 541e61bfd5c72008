//! The worker's report, from which the operator derives the Pipeline's status and Events.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::cutover::CutoverWait;
use crate::problem::Problem;
use crate::status::{SkippedTable, TablePhase, TableStatus, Warning};
use crate::view::{ViewPhase, ViewStatus};

/// What a worker is doing, for the operator and the command line to show.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// The generation of the spec that the worker is acting on.
    pub generation: i64,
    /// The value of the resync annotation that the worker is acting on.
    pub resync: Option<String>,
    pub activity: Activity,
    /// The phase and progress of each replicated table.
    pub tables: Vec<TableStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub views: Vec<ViewStatus>,
    /// The tables that a wildcard matches but that cannot be replicated.
    pub skipped: Vec<SkippedTable>,
    pub warnings: Vec<Warning>,
    /// Present once the worker has listed the source's tables.
    pub counts: Option<TableCounts>,
    /// The most recent notices, oldest first.
    pub notices: Vec<Notice>,
    /// Whether the lag is within `health.maxLag`.
    pub caught_up: bool,
    /// What a requested cutover is waiting for.
    pub cutover_awaits: Option<CutoverWait>,
    /// Whether constraints that a cutover adds have yet to be checked against the existing rows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_validating: bool,
    /// The constraints that a cutover could not add or validate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub invalid_constraints: Vec<Warning>,
    /// How far the target is behind the source. Present only while changes are streaming.
    pub lag_seconds: Option<i64>,
    /// Whether the source keeps the log that the pipeline needs.
    pub slot: SlotReport,
}

impl Report {
    /// Whether every table and view is synced. An empty list of tables counts only while the worker is
    /// running, because before that the worker may not have listed them.
    pub fn is_synced(&self) -> bool {
        let is_known = self.activity == Activity::Running || !self.tables.is_empty();
        is_known
            && self.tables.iter().all(|table| table.phase == TablePhase::Synced)
            && self.views.iter().all(|view| view.phase == ViewPhase::Synced)
    }

    /// The views that `onTableError: SuspendTable` has stopped.
    pub fn suspended_views(&self) -> impl Iterator<Item = &ViewStatus> {
        self.views.iter().filter(|view| view.phase == ViewPhase::Suspended)
    }

    /// The tables that `onTableError: SuspendTable` has stopped.
    pub fn suspended_tables(&self) -> impl Iterator<Item = &TableStatus> {
        self.tables.iter().filter(|table| table.phase == TablePhase::Suspended)
    }
}

/// How many source tables are replicated, and why the others are not. Each table is in exactly one
/// count, except that `refused_by_target` is a part of `skipped`.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct TableCounts {
    pub replicated: usize,
    /// Tables that have a history on the target, but no copy of their current rows.
    pub history_only: usize,
    /// Tables with a problem that stops the pipeline.
    pub failing: usize,
    /// Tables that a wildcard matches but that cannot be replicated.
    pub skipped: usize,
    /// The skipped tables whose problem is on the target.
    pub refused_by_target: usize,
    /// Tables that are listed in `excludeTables`.
    pub excluded: usize,
    /// Tables that no entry names or matches.
    pub not_selected: usize,
}

impl fmt::Display for TableCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let causes = [
            (self.history_only, "with only a history"),
            (self.failing, "with errors"),
            (self.skipped, "skipped"),
            (self.excluded, "in excludeTables"),
            (self.not_selected, "not selected"),
        ];
        let left_out: usize = causes.iter().map(|(count, _)| count).sum();
        write!(f, "Source tables: {} replicated, {left_out} not replicated", self.replicated)?;
        if left_out > 0 {
            let breakdown: Vec<String> = causes
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, cause)| format!("{count} {cause}"))
                .collect();
            write!(f, " ({})", breakdown.join(", "))?;
        }
        f.write_str(".")
    }
}

/// Something that happened, for the operator to record as an Event.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Notice {
    /// Stays the same each time one occurrence is reported, so that the Event is recorded once.
    pub id: String,
    /// Whether the Event's type is Warning and not Normal.
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

/// What the worker is doing as a whole.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum Activity {
    #[default]
    Starting,
    Running,
    Suspended,
    /// The cutover is done.
    Completed,
    /// The worker is retrying if the problem's reason is transient, and is stalled otherwise.
    Blocked(Problem),
}

/// Whether the source keeps the log that the pipeline needs: the WAL of a PostgreSQL replication
/// slot, or a MySQL binlog from the pipeline's position on.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct SlotReport {
    pub health: SlotHealth,
    /// Why the pipeline needs old log, if `health` is `AtRisk` or `Critical`. It is a clause that
    /// follows the word "because".
    pub cause: Option<String>,
    /// PostgreSQL: the open transaction that delays the creation of the slot.
    pub awaits: Option<String>,
    /// PostgreSQL: how much WAL the slot retains.
    pub retained_bytes: Option<u64>,
    /// PostgreSQL: how much more WAL can be written before the slot is invalidated.
    pub safe_bytes: Option<u64>,
    /// MySQL: how much longer the binlog keeps the oldest change that the target lacks.
    pub safe_seconds: Option<u64>,
}

/// How close the pipeline is to losing its position in the source's log.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SlotHealth {
    #[default]
    Unknown,
    Healthy,
    /// Half of the source's retention limit is used, or `health.maxRetainedLog` is reached.
    AtRisk,
    /// 80% of the source's retention limit is used.
    Critical,
    /// The source has removed log that the pipeline needs.
    Lost,
    /// The PostgreSQL replication slot was dropped.
    Missing,
}
