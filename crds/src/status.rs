//! The Pipeline's status, which the operator derives from the worker's report.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;
use crate::view::ViewStatus;

/// What the pipeline is doing, as last reported by its worker.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
// kstatus treats an object with no status as ready, so a new Pipeline gets a default status.
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct PipelineStatus {
    /// The generation of the spec that this status describes.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,

    /// Ready: the worker is running the current spec. Reconciling: the worker is starting or
    /// retrying. Stalled: the pipeline has stopped until someone applies the fix in the message.
    /// Synced: every table has been copied, and every view built. CaughtUp: the lag is within health.maxLag. SlotHealthy:
    /// the source keeps the WAL or binlog that the pipeline needs. WorkersHealthy: no worker Pod is
    /// failing. Completed: the cutover is done (present only once spec.cutover is true).
    /// RolledBack: the rollback is done (present only once spec.rollback is true).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The name of the pipeline's replication slot and publication on a PostgreSQL source. Nothing
    /// of this name is created on a MySQL source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<String>,

    /// How many seconds the target is behind the source. Present only while changes are streaming.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_seconds: Option<i64>,

    /// How many bytes of WAL a PostgreSQL source retains for the replication slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retained_log_bytes: Option<i64>,

    /// How many more bytes of WAL a PostgreSQL source can write before it invalidates the
    /// replication slot. Absent if there is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub safe_log_bytes: Option<i64>,

    /// How many more seconds a MySQL source will keep the oldest change in its binlog that the
    /// target does not have yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub safe_log_seconds: Option<i64>,

    /// The phase and progress of each replicated table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<TableStatus>,

    /// The phase and mode of each view.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub views: Vec<ViewStatus>,

    /// Tables that a wildcard matches but that cannot be replicated. At most 50 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped_tables: Vec<SkippedTable>,

    /// Data that is left out, and other risks. Warnings do not stop the pipeline. At most 50 are
    /// listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,

    /// The latest value of the penstock.dev/resync annotation for which a resync has started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_handled_resync: Option<String>,
}

impl PipelineStatus {
    /// The condition whose type is `kind`.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }
}

pub(crate) fn unobserved() -> i64 {
    -1
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct TableStatus {
    /// The source table.
    pub name: String,

    /// The target table.
    pub target: String,

    /// The phase of the table's initial copy or resync. Copying: source rows are being written to
    /// the target. Pruning: extra rows are being deleted, if the target table already had rows.
    /// CatchingUp: changes made during the copy or a schema change are being applied. Building:
    /// indexes and constraints are being added, under createTables: Complete. Synced: the
    /// copy is complete. Waiting: another session has the table locked. Suspended: the table has a
    /// problem, and onTableError is SuspendTable.
    pub phase: TablePhase,

    /// How many rows the initial copy or the latest resync has written.
    pub rows_copied: i64,

    /// How many extra rows the latest resync has deleted from the target table.
    pub rows_pruned: i64,

    /// How many values were replaced with NULL because of onInvalid: SetNull, since the initial
    /// copy or the latest resync began.
    pub values_nulled: i64,

    /// How much of the table the current phase has read, based on the database's estimate of the
    /// table's size.
    pub percent: i32,
    /// Why the table is Waiting or Suspended. The reasons are the same as those of the Ready
    /// condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What stands in the table's way, and how to fix it. At most 50 tables have a message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum TablePhase {
    Copying,
    Pruning,
    CatchingUp,
    Building,
    Synced,
    Waiting,
    Suspended,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct SkippedTable {
    /// The source table.
    pub name: String,

    /// Why the table is skipped. The reasons are the same as those of the Stalled condition.
    pub reason: String,

    /// What is wrong with the table, and how to fix it.
    pub message: String,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Warning {
    /// The kind of warning, such as WildcardUnmatched.
    pub reason: String,

    /// What was found, and how to fix it.
    pub message: String,
}

impl From<&Problem> for Warning {
    fn from(problem: &Problem) -> Self {
        Self { reason: problem.reason.to_string(), message: problem.message() }
    }
}
