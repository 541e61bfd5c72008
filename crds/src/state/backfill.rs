//! What a Backfill stores: its cursor in the database, and a lease, a copy of the cursor and a report in its ConfigMap.

use serde::{Deserialize, Serialize};

use super::cursor::KeyRange;
use super::lease::{Lease, Leased};
use crate::format::Document;
use crate::problem::Problem;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct BackfillState {
    pub lease: Lease,
    /// A copy, which may trail the one in the database.
    pub cursor: Option<BackfillCursor>,
    pub rows_changed: i64,
    pub report: Option<BackfillReport>,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct BackfillCursor {
    /// A digest of the table, `set` and `where`.
    pub definition: String,
    /// The name and the type of each column of the key.
    pub key: Vec<String>,
    /// The keys that remain. It is `None` once the Backfill is complete, and must never be read as that by default.
    #[serde(deserialize_with = "Option::deserialize")]
    pub remaining: Option<KeyRange>,
    /// About how many rows it has gone through, changed or not.
    pub rows_passed: i64,
    /// The database's estimate of the table's size.
    pub estimated_rows: i64,
}

impl BackfillCursor {
    pub fn is_completed(&self) -> bool {
        self.remaining.is_none()
    }

    /// Only a complete Backfill is at 100.
    pub fn percent(&self) -> i32 {
        let estimate = self.rows_passed.saturating_mul(100).checked_div(self.estimated_rows);
        if self.is_completed() { 100 } else { estimate.unwrap_or_default().clamp(0, 99) as i32 }
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct BackfillReport {
    /// The generation of the spec that the worker is acting on.
    pub generation: i64,
    pub activity: BackfillActivity,
    pub warnings: Vec<Problem>,
    pub rows_per_second: Option<i64>,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum BackfillActivity {
    #[default]
    Starting,
    Running,
    Suspended,
    /// It waits for this replica or slot.
    ReplicationLag(String),
    /// Another session has kept one of the next rows, or the table, locked for a while.
    Locked,
    Blocked(Problem),
}

impl BackfillState {
    pub fn seconds_left(&self) -> Option<i64> {
        let cursor = self.cursor.as_ref()?;
        let rows = Some(cursor.estimated_rows - cursor.rows_passed)
            .filter(|rows| *rows > 0 && !cursor.is_completed())?;
        rows.checked_div(self.report.as_ref()?.rows_per_second?)
    }
}

impl Document for BackfillCursor {
    const VERSION: u32 = 1;
}

impl Document for BackfillState {
    const VERSION: u32 = 1;
}

impl Leased for BackfillState {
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
