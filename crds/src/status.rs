//! The Pipeline's status, which the operator derives from the worker's report.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the pipeline is doing.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
// kstatus takes an object without a status to be ready, so a new Pipeline is born with one.
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct PipelineStatus {
    /// The generation of the spec that this status describes.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,

    /// Ready, Reconciling, Stalled, Synced, CaughtUp, SlotHealthy, WorkersHealthy and, in a cutover, Completed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The name of the pipeline's replication slot and publication on the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<String>,

    /// How far the target is behind the source, while the stream runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_seconds: Option<i64>,

    /// How much log a PostgreSQL source keeps for the slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retained_log_bytes: Option<i64>,

    /// How much more it can write before the slot is lost. Absent if there is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub safe_log_bytes: Option<i64>,

    /// How long a MySQL source will keep the oldest change that the target lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub safe_log_seconds: Option<i64>,

    /// Each table's phase and progress.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<TableStatus>,

    /// The first 50 tables that a wildcard matches and that cannot be replicated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped_tables: Vec<SkippedTable>,

    /// The first 50 warnings: data that is left out, and risks. The pipeline runs in spite of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,

    /// The last value of the penstock.dev/resync annotation for which a sweep has begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_handled_resync: Option<String>,
}

impl PipelineStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }
}

fn unobserved() -> i64 {
    -1
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct TableStatus {
    /// The source table.
    pub name: String,

    /// The target table.
    pub target: String,

    /// The phase of its sweep: Copying, then Pruning if it had rows before, then CatchingUp until
    /// the stream has passed the sweep's last snapshot, then Synced.
    pub phase: TablePhase,

    /// How many rows the latest sweep has written.
    pub rows_copied: i64,

    /// How many rows the latest sweep has deleted.
    pub rows_pruned: i64,

    /// How many values were written as NULL under onInvalid: SetNull since that sweep began.
    pub values_nulled: i64,

    /// How much of the table this phase has read, by the database's estimate of its size.
    pub percent: i32,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum TablePhase {
    Copying,
    Pruning,
    CatchingUp,
    Synced,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct SkippedTable {
    /// The source table.
    pub name: String,

    /// As in the Stalled condition.
    pub reason: String,

    /// What is wrong, and the fix.
    pub message: String,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Warning {
    /// The kind of warning.
    pub reason: String,

    /// What was found, and the fix.
    pub message: String,
}
