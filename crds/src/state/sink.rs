//! What a Sink's worker stores: its lease, how far it has delivered, and its report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::lease::{Lease, Leased};
use crate::format::Document;
use crate::problem::Problem;

/// The content of a Sink's state ConfigMap or state folder. It has the only copy of the cursor.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct SinkState {
    pub lease: Lease,
    /// `None` until the Sink has first reached its log.
    pub cursor: Option<SinkCursor>,
    pub report: Option<SinkReport>,
}

/// The receiver has accepted everything up to here.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct SinkCursor {
    /// When the Sink began, or last began again, in Unix seconds. Every id starts with it.
    pub began_at: i64,
    /// The `spec.resync` that it began under.
    pub resync: Option<String>,
    /// The log's last delivered row, and that row's commit time in Unix microseconds.
    pub seq: i64,
    /// `None` if the Sink began between two rows, and has not passed any since.
    pub stamp: Option<i64>,
    /// For a change log: each table of which the receiver may have rows.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tables: BTreeMap<String, SinkTable>,
    /// For a history: the last `seq` of each table that had expired before the Sink began.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub expired_before: BTreeMap<String, i64>,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum SinkTable {
    /// The receiver has to get a truncate, and then a snapshot.
    Outdated,
    /// It is getting a snapshot, and has the rows up to this key, if there is one.
    Reading(Option<Vec<String>>),
    Following,
    /// The spec has left the table out since this `seq`.
    LeftOut(i64),
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct SinkReport {
    /// The generation of the spec that the worker is acting on.
    pub generation: i64,
    /// Whether it is reading the log.
    pub is_running: bool,
    pub problem: Option<Problem>,
    pub warnings: Vec<Problem>,
    /// How many tables' snapshots are unfinished.
    pub snapshots: i64,
    /// The attempts that have failed since the cursor last moved.
    pub failures: i64,
    /// The age of the oldest undelivered row. `None` if the log cannot be read.
    pub lag_seconds: Option<i64>,
    /// How long the log keeps a row, unless that is for ever.
    pub retention_seconds: Option<i64>,
}

impl SinkReport {
    /// Whether the oldest undelivered row has used up half of its retention.
    pub fn is_at_risk(&self) -> bool {
        self.lag_seconds
            .zip(self.retention_seconds)
            .is_some_and(|(lag, retention)| 2 * lag > retention)
    }

    /// The time until the oldest undelivered row expires.
    pub fn expires_in_seconds(&self) -> Option<i64> {
        Some((self.retention_seconds? - self.lag_seconds?).max(0))
    }
}

impl Document for SinkState {
    const VERSION: u32 = 1;
}

impl Leased for SinkState {
    fn lease(&self) -> &Lease {
        &self.lease
    }

    fn with_lease(self, lease: Lease) -> Self {
        Self { lease, ..self }
    }

    fn without_report(self) -> Self {
        Self { report: None, ..self }
    }
}
