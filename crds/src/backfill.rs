//! The Backfill's spec and status. Field comments are the help text that `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::connection::{Connection, SecretKeyRef, no_password_in_url, one_url};
use crate::health::{duration, duration_rule};
use crate::status::{Warning, unobserved};
use crate::worker::WorkerSpec;

/// Which rows to change, how, and how fast.
#[derive(CustomResource, KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[kube(
    group = "penstock.dev",
    version = "v1alpha1",
    kind = "Backfill",
    doc = "A Backfill updates every row of a large table exactly once, in small transactions that give way to the application.",
    category = "penstock",
    namespaced,
    cel,
    status = "BackfillStatus",
    printcolumn(name = "Table", type_ = "string", json_path = ".spec.table"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Percent", type_ = "integer", json_path = ".status.percent"),
    printcolumn(name = "Changed", type_ = "integer", json_path = ".status.rowsChanged"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[x_kube(validation = Rule::new("self.table == oldSelf.table && self.set == oldSelf.set && has(self.where) == has(oldSelf.where) && (!has(self.where) || self.where == oldSelf.where)").message("table, set and where cannot be changed. Make another Backfill, with another name"))]
#[serde(rename_all = "camelCase")]
pub struct BackfillSpec {
    /// The database that has the table: PostgreSQL, MySQL or MariaDB.
    #[x_kube(validation = one_url(), validation = no_password_in_url())]
    pub database: Connection,

    /// The table, as name or schema.name. A bare name is in public, or in a MySQL URL's database.
    #[schemars(length(min = 1, max = 256))]
    pub table: String,

    /// Each key is a column, and each value the SQL expression that it is set to, such as lower(email).
    /// Write a number or a boolean in quotes.
    #[schemars(extend("maxProperties" = 100))]
    #[x_kube(validation = Rule::new("size(self) > 0").message("set at least one column"))]
    pub set: BTreeMap<String, String>,

    /// An SQL condition. Only the rows that meet it are changed. The default is every row.
    #[serde(rename = "where", default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65536))]
    pub filter: Option<String>,

    /// The most rows in one transaction. Fewer are taken whenever that keeps its locks brief. The default is 10000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1").message("chunkRows must be at least 1"))]
    pub chunk_rows: Option<i32>,

    /// The most rows to go through in a second, whether or not they meet the condition. The default is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1").message("maxRowsPerSecond must be at least 1"))]
    pub max_rows_per_second: Option<i32>,

    /// PostgreSQL only. The Backfill pauses while a replica or a replication slot is further behind than this. The default is 30s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40))]
    #[x_kube(validation = duration_rule())]
    pub max_replication_lag: Option<String>,

    /// Set to true to pause. The Backfill goes on from where it was once this is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,

    /// Settings for the Pods, of which one is active. The operator chooses their image and service account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<WorkerSpec>,
}

impl BackfillSpec {
    /// `maxReplicationLag`, or its default.
    pub fn lag_limit(&self) -> Duration {
        self.max_replication_lag.as_deref().and_then(duration).unwrap_or(Duration::from_secs(30))
    }

    /// Every Secret key that the Backfill reads.
    pub fn secret_keys(&self) -> impl Iterator<Item = SecretKeyRef> {
        self.database.secret_keys()
    }
}

/// How far the Backfill has got, as last reported by its worker.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
// kstatus treats an object with no status as ready, so a new Backfill gets a default status.
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct BackfillStatus {
    /// The generation of the spec that this status describes.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,

    /// Completed: all rows are processed. Ready: it is running, pausing or complete.
    /// Reconciling: it is starting or retrying. Stalled: it has stopped until someone applies the fix
    /// in the message. WorkersHealthy: no Pod is failing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// How much of the table is processed, by the database's estimate of its size.
    #[serde(default)]
    pub percent: i32,

    /// How many rows have been updated.
    #[serde(default)]
    pub rows_changed: i64,

    /// How many rows it has lately processed per second.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows_per_second: Option<i64>,

    /// The time to the end, at that rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<i64>,

    /// Risks that do not stop the Backfill, such as replicas whose lag it cannot see.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}
