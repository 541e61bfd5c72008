//! What a worker keeps in its state ConfigMap or folder: the lease, the cursors and its report.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use crate::{Document, FormatError, Problem, SkippedTable, TablePhase, TableStatus, Warning};

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub lease: Lease,
    /// Trails the record in the target. Present for as long as there may be something to clean up.
    pub cursors: Option<Cursors>,
    pub report: Option<Report>,
}

impl State {
    /// The ConfigMap key, or the file, that holds it.
    pub const KEY: &str = "state.json";

    /// A ConfigMap that no worker has written yet holds the default.
    pub fn of(object: &ConfigMap) -> Result<Self, FormatError> {
        let text = object.data.as_ref().and_then(|data| data.get(Self::KEY));
        text.map_or(Ok(Self::default()), |text| Self::decode(text))
    }
}

impl Document for State {
    const VERSION: u32 = 1;
}

/// It holds no time: an observer measures, on its own clock, how long it has stood still.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub holder: Option<String>,
    /// Rises each time the lease is taken.
    pub term: i64,
    pub renewals: i64,
}

impl Lease {
    /// A lease or a heartbeat that stands still for this long belongs to a dead worker.
    pub const PERIOD: Duration = Duration::from_secs(15);
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Cursors {
    /// Names the slot and the publication. It is recorded before they are made.
    pub slot: String,
    pub commits: i64,
    /// Where the stream resumes, in the source's notation. Absent until the slot exists.
    pub position: Option<String>,
    /// Rows that were read from snapshots may be as new as this position.
    pub horizon: Option<String>,
    /// The last value of the resync annotation that was acted on.
    pub resync: Option<String>,
    pub cutover: Option<Cutover>,
    /// By target table, and for a history by its source too. The record has them all, and the state those of the sweeps under way.
    pub tables: BTreeMap<String, TableCursor>,
}

/// How far a cutover has come, once nothing can stop it.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
pub enum Cutover {
    /// The target is the application's, and the slot may still exist.
    Sealed,
    Completed,
}

impl Cutover {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sealed => "sealed",
            Self::Completed => "completed",
        }
    }

    /// Any other name still means that the target must not be written.
    pub fn named(name: &str) -> Self {
        if name == Self::Completed.name() { Self::Completed } else { Self::Sealed }
    }
}

/// The fields of version 1 have no defaults, so that a damaged cursor is refused and never guessed at.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct TableCursor {
    pub stamps: Stamps,
    /// Where the source's log ended just before its catalog gave the stamps.
    pub stamped_at: String,
    /// The target's columns that are the pipeline's, each with a digest of the source's definition
    /// that it was made for. That is empty while the column is being altered.
    pub fed: BTreeMap<String, String>,
    /// Whether the pipeline created the target table, and so chose its types.
    pub created: bool,
    /// Changes before this position are left to the sweep.
    pub since: String,
    pub sweep: Sweep,
    /// Whether the target may have had rows when the sweep began.
    pub began_with_rows: bool,
    /// Whether another sweep has to follow this one.
    pub again: bool,
    /// For a table without a key, until it is synced: the transactions that its copy saw.
    pub copied_from: Option<String>,
    /// For a history: whether it is owed a gap row, and the position up to which a resync has
    /// allowed one in place of a change that cannot be recorded.
    pub owes_gap: bool,
    pub excused_until: Option<String>,
    /// By the sweep's current pass.
    pub rows_read: i64,
    pub rows_copied: i64,
    pub rows_pruned: i64,
    pub values_nulled: i64,
    /// About how many rows the target table holds, where only that can show that it was truncated.
    #[serde(default)]
    pub target_rows: i64,
}

impl Document for TableCursor {
    const VERSION: u32 = 1;
}

/// Digests of what a table's rows were copied under. A difference may mean that they are stale.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Stamps {
    /// The source table's name.
    pub source: String,
    /// The filter and column settings of the table's entry in the spec, and its column lists.
    pub entry: String,
    pub lists: String,
    /// The source table's identity, and then its partitions and cascading foreign keys.
    pub source_table: String,
    pub structure: String,
    pub parts: Vec<String>,
    /// The key and the columns in use.
    pub schema: String,
    /// Every column of the source table, in order.
    pub columns: Vec<ColumnStamp>,
    /// The table's membership of the publication.
    pub capture: String,
    /// The source table's files.
    pub storage: String,
    /// The catalog rows of the source table's columns.
    pub catalog: String,
    /// The labels of the enums in use, in order. Renaming one changes rows and logs nothing.
    pub labels: Vec<String>,
    /// The target table's identity, and its files.
    pub target_table: String,
    pub target_storage: String,
    /// The control table's identity, which a restore from a dump changes along with every other.
    pub target_record: String,
    /// The id and the file of each partition of the target table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub target_parts: Vec<(u32, u32)>,
    /// How its `money` values were printed, if not with two decimals.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub money: String,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct ColumnStamp {
    /// 0 where the source has no such thing.
    pub id: i16,
    pub name: String,
    pub replicated: bool,
    pub masked: bool,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", tag = "phase")]
pub enum Sweep {
    /// The table is being prepared, and its rows are not to be trusted.
    #[default]
    Due,
    /// The source's key ranges that are still to be copied.
    Filling {
        ranges: Vec<KeyRange>,
    },
    /// The target's key ranges that may still hold rows which the source does not select.
    Pruning {
        ranges: Vec<KeyRange>,
    },
    /// Swept rows may be ahead of the stream until it passes this position.
    CatchingUp {
        until: String,
    },
    Synced,
    /// No entry feeds it now. The cursor stays so that its entry can come back.
    Retired,
}

impl Sweep {
    pub fn phase(&self) -> TablePhase {
        match self {
            Self::Due | Self::Retired | Self::Filling { .. } => TablePhase::Copying,
            Self::Pruning { .. } => TablePhase::Pruning,
            Self::CatchingUp { .. } => TablePhase::CatchingUp,
            Self::Synced => TablePhase::Synced,
        }
    }

    /// What is left of its current pass.
    pub fn ranges(&self) -> &[KeyRange] {
        match self {
            Self::Filling { ranges } | Self::Pruning { ranges } => ranges,
            _ => &[],
        }
    }
}

/// The keys above `after`, up to and including `until`, in their table's order. `None` is no bound.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct KeyRange {
    // A bound that went missing must not read as "no bound".
    #[serde(deserialize_with = "Option::deserialize")]
    pub after: Option<Vec<KeyPart>>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub until: Option<Vec<KeyPart>>,
}

/// One column of a key, as the exact text that its database prints for it.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct KeyPart {
    #[serde(rename = "type")]
    pub type_name: String,
    pub text: String,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// The generation of the spec, and the resync annotation, that the worker is acting on.
    pub generation: i64,
    pub resync: Option<String>,
    pub activity: Activity,
    pub tables: Vec<TableStatus>,
    pub skipped: Vec<SkippedTable>,
    pub warnings: Vec<Warning>,
    /// Present once the source's tables have been listed.
    pub counts: Option<TableCounts>,
    /// The latest few, oldest first.
    pub notices: Vec<Notice>,
    pub caught_up: bool,
    pub cutover_awaits: Option<CutoverWait>,
    /// Present while the stream runs.
    pub lag_seconds: Option<i64>,
    pub slot: SlotReport,
}

impl Report {
    pub fn is_synced(&self) -> bool {
        let is_known = self.activity == Activity::Running || !self.tables.is_empty();
        is_known && self.tables.iter().all(|table| table.phase == TablePhase::Synced)
    }
}

/// What becomes of the source's tables. Each is in one count, apart from `refused_by_target`.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct TableCounts {
    pub replicated: usize,
    /// Those that have a history and no mirror.
    pub history_only: usize,
    /// Those that have a problem which stops the pipeline.
    pub failing: usize,
    /// Those that a wildcard matches and that cannot be replicated.
    pub skipped: usize,
    /// The skipped tables that the target cannot take.
    pub refused_by_target: usize,
    pub excluded: usize,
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
            let causes = causes.iter().filter(|(count, _)| *count > 0);
            let causes = Vec::from_iter(causes.map(|(count, cause)| format!("{count} {cause}")));
            write!(f, " ({})", causes.join(", "))?;
        }
        f.write_str(".")
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum CutoverWait {
    Sweeps,
    /// For this table, which a wildcard matches, to be replicated or excluded.
    Skipped(String),
    /// For the warning with this message to go.
    LeftOut(String),
    /// For writes to stop. This source table had the latest.
    Writes(String),
    /// For the quiet to last, and for open transactions to end.
    Quiet,
}

impl CutoverWait {
    /// The reason of the Completed condition, and its message.
    pub fn explain(&self) -> (&'static str, String) {
        match self {
            Self::Sweeps => ("Syncing", "The cutover waits for every table to be synced.".into()),
            Self::Skipped(table) => ("TableSkipped", format!("The cutover waits because {table} is not replicated. Mend it, or list it in excludeTables.")),
            Self::LeftOut(warning) => ("DataLeftOut", format!("The cutover waits because data would be left out. {warning}")),
            Self::Writes(table) => ("StillWritten", format!("The cutover waits because {table} is still being written. Stop the application's writes.")),
            Self::Quiet => ("Draining", "The cutover waits for ten seconds without a write, and for open transactions that write the tables.".into()),
        }
    }
}

/// Something that happened, for the operator to record as an Event.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Notice {
    /// The same whenever the same occurrence is reported.
    pub id: String,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum Activity {
    #[default]
    Starting,
    Running,
    Suspended,
    /// The cutover is done.
    Completed,
    /// Retrying if the problem's reason is transient, and otherwise stalled.
    Blocked(Problem),
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct SlotReport {
    pub health: SlotHealth,
    /// What holds the log back, if it is at risk.
    pub cause: Option<String>,
    /// The transaction that the slot's creation waits for.
    pub awaits: Option<String>,
    pub retained_bytes: Option<u64>,
    pub safe_bytes: Option<u64>,
    pub safe_seconds: Option<u64>,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SlotHealth {
    #[default]
    Unknown,
    Healthy,
    AtRisk,
    Critical,
    Lost,
    Missing,
}
