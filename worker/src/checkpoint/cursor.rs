//! The states that a table's cursor goes through.
//!
//! ```text
//! Due -> Filling -> Pruning -> CatchingUp -> Synced
//! ```
//!
//! Pruning is left out if the target table was empty. A synced table starts over at `Filling` when
//! the stream reports a change that it cannot apply.

use penstock_crds::state::{KeyRange, Sweep, TableCursor};

/// What one transaction has done to one table, to be added to the table's cursor.
#[derive(Default, PartialEq)]
pub struct WriteCounts {
    pub copied: i64,
    pub pruned: i64,
    /// Values that did not fit their column and were set to NULL.
    pub nulled: i64,
    /// At least as many rows as the transaction deleted, for whatever cause.
    pub deleted: i64,
    /// Whether the transaction leaves rows that only a resync will correct.
    pub needs_resync: bool,
}

pub fn begin_sweep(cursor: &mut TableCursor, target_has_rows: bool) {
    cursor.sweep = Sweep::Filling { ranges: vec![KeyRange::default()] };
    cursor.began_with_rows = target_has_rows;
    cursor.again = false;
    cursor.copied_from = None;
    cursor.rows_read = 0;
    cursor.rows_copied = 0;
    cursor.rows_pruned = 0;
    cursor.values_nulled = 0;
    cursor.target_rows = 0;
}

/// Whether the table is filling or pruning, and no key range is left to do.
pub fn has_finished_pass(cursor: &TableCursor) -> bool {
    match &cursor.sweep {
        Sweep::Filling { ranges } | Sweep::Pruning { ranges } => ranges.is_empty(),
        _ => false,
    }
}

/// Moves on from a finished pass. `watermark` is a position past every snapshot so far.
pub fn end_pass(cursor: &mut TableCursor, watermark: &str) {
    if matches!(cursor.sweep, Sweep::Filling { .. }) && cursor.began_with_rows {
        cursor.sweep = Sweep::Pruning { ranges: vec![KeyRange::default()] };
        cursor.rows_read = 0;
    } else if cursor.again {
        begin_sweep(cursor, true);
    } else {
        cursor.sweep = Sweep::CatchingUp { until: watermark.into() };
    }
}

pub fn mark_synced(cursor: &mut TableCursor) {
    cursor.sweep = Sweep::Synced;
    cursor.copied_from = None;
}

/// Whether the target table may have old rows that the stream knows nothing about.
pub fn may_be_stale(cursor: &TableCursor) -> bool {
    cursor.began_with_rows && cursor.sweep != Sweep::Synced
}

pub fn add_counts(cursor: &mut TableCursor, counts: &WriteCounts) {
    cursor.rows_copied += counts.copied;
    cursor.rows_pruned += counts.pruned;
    cursor.values_nulled += counts.nulled;
    cursor.target_rows = (cursor.target_rows - counts.deleted).max(0);
    if counts.needs_resync {
        match cursor.sweep {
            // Starting over each time could keep a sweep from ever reaching the end of its table.
            Sweep::Filling { .. } | Sweep::Pruning { .. } => cursor.again = true,
            _ => begin_sweep(cursor, true),
        }
    }
}
