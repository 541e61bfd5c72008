//! A pipeline's saved progress: its position in the source's log, and each table's cursor.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cutover::Cutover;
use super::deferred::Deferred;
use super::definition::PartitionBounds;
use super::fingerprints::Fingerprints;
use super::objects::{BuiltObject, CutoverStep};
use crate::format::Document;
use crate::status::TablePhase;

/// The content of a pipeline's checkpoint: its position in the source's log, and a cursor for each
/// table. The worker commits it to the target in the same transaction as the rows that it covers.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Cursors {
    /// The name of the replication slot and the publication on a PostgreSQL source. It is saved
    /// before they are created, so that clean-up can always find them. On a MySQL source it only
    /// identifies the pipeline's sessions.
    pub slot: String,
    /// How many times the checkpoint has been committed.
    pub commits: i64,
    /// The position in the source's log where streaming resumes, in the source's notation. It is
    /// `None` until the pipeline has a starting position.
    pub position: Option<String>,
    /// The newest source position that rows on the target can reflect. It can be ahead of
    /// `position`, because some rows are read from snapshots and not from the log.
    pub horizon: Option<String>,
    /// The latest value of the resync annotation that the worker has acted on.
    pub resync: Option<String>,
    /// Set once a cutover can no longer be stopped.
    pub cutover: Option<Cutover>,
    /// In the state: whether this is the checkpoint of the reverse replication, which is in the source.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_reverse: bool,
    /// Each table's cursor, keyed by `TARGET`, or by `TARGET < SOURCE` for a history. The target
    /// stores every cursor. The state keeps only those of the tables that are being copied or
    /// resynced.
    pub tables: BTreeMap<String, TableCursor>,
}

/// One table's stored state and copy progress. The fields of format version 1 have no serde
/// defaults, so that a damaged cursor is refused and never filled in with guesses.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct TableCursor {
    /// The definitions that the table's rows were copied under.
    pub stamps: Fingerprints,
    /// The end of the source's log just before `stamps` was read from the catalog. On MySQL, column
    /// renames are traced through the binlog from this position.
    pub stamped_at: String,
    /// The target columns that the pipeline writes. Each maps to a fingerprint of the source
    /// column's definition that it was made for, or to an empty string while the column is being
    /// altered.
    pub fed: BTreeMap<String, String>,
    /// Whether the pipeline created the target table, and so chose its types.
    pub created: bool,
    /// Streamed changes from before this position are skipped, because the sweep covers them.
    pub since: String,
    /// The progress of the table's initial copy or resync.
    pub sweep: Sweep,
    /// Whether the target table may have had rows when the sweep began, and so needs pruning.
    pub began_with_rows: bool,
    /// Whether every range that the sweep has filled was pruned too, so that it needs no pass for that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pruned_so_far: bool,
    /// Whether another sweep must follow this one, because one was requested while it was running.
    pub again: bool,
    /// For a table with no key, until it is synced: the snapshot that the table was copied from.
    /// Streamed transactions that the snapshot already included are skipped.
    pub copied_from: Option<String>,
    /// For a history: whether a gap row must be appended, to show that changes may be missing.
    pub owes_gap: bool,
    /// For a history: the position of the latest resync request. Up to that position, a change that
    /// cannot be recorded becomes a gap row instead of stalling the pipeline.
    pub excused_until: Option<String>,
    /// How many rows the sweep's current phase has read.
    pub rows_read: i64,
    /// How many rows the sweep has written to the target table.
    pub rows_copied: i64,
    /// How many extra rows the sweep has deleted from the target table.
    pub rows_pruned: i64,
    /// How many values `onInvalid: SetNull` has replaced since the sweep began.
    pub values_nulled: i64,
    /// The approximate number of rows in the target table. It is kept only where a drop in the row
    /// count is the only sign that someone truncated the table.
    #[serde(default)]
    pub target_rows: i64,
    /// What the stream has met in this table, and the target table does not reflect yet.
    #[serde(default, skip_serializing_if = "Deferred::is_empty")]
    pub deferred: Deferred,
    /// A change from before this position only says which row to read from the source table. It was
    /// logged under another definition, or the target has rejected it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refetch_until: Option<String>,
    /// The position at which the stream stopped following the table. On MySQL, column renames are
    /// traced through the binlog from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwatched_since: Option<String>,
    /// The key that an unfinished copy had reached when the table became due again. The next begins there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume_after: Option<Vec<KeyPart>>,
    /// The new partitions to copy, once the current phase has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queued_fills: Vec<KeyRange>,
    /// The removed partitions to prune, once the current phase has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queued_prunes: Vec<KeyRange>,
    /// Whether the sweep follows the source's own DDL, so that `maxPrunePercent` does not apply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_source: bool,
    /// The objects that `createTables: Complete` has added to the target table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub built: Vec<BuiltObject>,
    /// Whether the target has gathered statistics on a complete table since its last sweep.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_analyzed: bool,
    /// What a cutover has yet to do to the target table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cutover_steps: Vec<CutoverStep>,
    /// For a history with a retention: what a Sink needs in order to tell that it has missed rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Expiry>,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Expiry {
    /// `None` once the history no longer has a retention.
    pub retention_seconds: Option<i64>,
    /// The highest `seq` that has been deleted, or 0.
    pub last_seq: i64,
}

impl Document for TableCursor {
    const VERSION: u32 = 2;
    /// Version 2 only adds fields. But a release that ignored `deferred` would lose changes.
    const MIGRATIONS: &[fn(&mut serde_json::Value)] = &[|_| {}];
}

/// The phase of a sweep, which is the mechanism behind both an initial copy and a resync. A sweep
/// reads the whole source table, writes the rows that differ, and then deletes the extra ones.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", tag = "phase")]
pub enum Sweep {
    /// The sweep has not started. The target table is being prepared, and its rows may be wrong.
    #[default]
    Due,
    /// Rows are being copied. `ranges` are the source's key ranges that remain.
    Filling { ranges: Vec<KeyRange> },
    /// Extra rows are being deleted. `ranges` are the target's key ranges that remain.
    Pruning { ranges: Vec<KeyRange> },
    /// Copied rows may be newer than the stream, until the stream passes the position `until`.
    CatchingUp { until: String },
    /// The sweep is complete, and the stream keeps the table up to date.
    Synced,
    /// The spec no longer selects the table. The cursor is kept in case the entry is added again.
    Retired,
}

impl Sweep {
    /// The phase that the Pipeline's status shows.
    pub fn phase(&self) -> TablePhase {
        match self {
            Self::Due | Self::Retired | Self::Filling { .. } => TablePhase::Copying,
            Self::Pruning { .. } => TablePhase::Pruning,
            Self::CatchingUp { .. } => TablePhase::CatchingUp,
            Self::Synced => TablePhase::Synced,
        }
    }

    /// The key ranges that remain in the current phase.
    pub fn ranges(&self) -> &[KeyRange] {
        match self {
            Self::Filling { ranges } | Self::Pruning { ranges } => ranges,
            _ => &[],
        }
    }
}

/// The keys greater than `after`, up to and including `until`, in the table's key order. `None`
/// means that the range has no bound at that end.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct KeyRange {
    // `deserialize_with` makes both fields required, so a missing bound is never read as no bound.
    #[serde(deserialize_with = "Option::deserialize")]
    pub after: Option<Vec<KeyPart>>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub until: Option<Vec<KeyPart>>,
    /// Limits the range to the keys of one partition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<PartitionBounds>,
    /// Makes the bounds places in this data file of the source table, instead of keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<u32>,
}

/// One column's value in a key, in the exact text form that its database prints.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct KeyPart {
    #[serde(rename = "type")]
    pub type_name: String,
    pub text: String,
}
