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

    /// Ready, Reconciling, Stalled, Synced, CaughtUp and SlotHealthy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The name of the pipeline's replication slot and publication on the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<String>,

    /// Each table's phase and progress.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<TableStatus>,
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

    /// Copying, then CatchingUp until the stream has passed the copy's last snapshot, then Synced.
    pub phase: TablePhase,

    /// How many rows the copy has written.
    pub rows_copied: i64,

    /// How many values were written as NULL under onInvalid: SetNull.
    pub values_nulled: i64,

    /// How much of the source table the copy has read, by the source's estimate of its size.
    pub percent: i32,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum TablePhase {
    Copying,
    CatchingUp,
    Synced,
}
