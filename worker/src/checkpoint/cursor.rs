//! The states that a table's cursor goes through.
//!
//! ```text
//! Due -> Filling -> Pruning -> CatchingUp -> Synced
//! ```
//!
//! Pruning is left out if the target table was empty, or was pruned while it was filled. A synced table starts over at `Filling` when
//! the stream reports a change that it cannot apply. A new partition is filled, and a removed one is
//! pruned, without the other pass.

use std::mem::take;

use penstock_crds::state::{BuiltObject, KeyRange, Sweep, TableCursor};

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
    let ranges = match cursor.resume_after.take() {
        None => vec![KeyRange::default()],
        // The keys that have not been reached come first, so that frequent changes cannot starve them.
        key => vec![
            KeyRange { after: key.clone(), ..KeyRange::default() },
            KeyRange { until: key, ..KeyRange::default() },
        ],
    };
    cursor.sweep = Sweep::Filling { ranges };
    cursor.began_with_rows = target_has_rows;
    cursor.is_pruned_so_far = target_has_rows;
    cursor.again = false;
    cursor.queued_fills.clear();
    cursor.queued_prunes.clear();
    cursor.copied_from = None;
    cursor.rows_read = 0;
    cursor.rows_copied = 0;
    cursor.rows_pruned = 0;
    cursor.values_nulled = 0;
    cursor.target_rows = 0;
    cursor.is_analyzed = false;
    for record in &mut cursor.built {
        record.failure = None;
    }
}

pub fn record_objects(cursor: &mut TableCursor, removed: &[BuiltObject], added: &[BuiltObject]) {
    cursor
        .built
        .retain(|record| !removed.iter().chain(added).any(|other| other.is_same_object(record)));
    cursor.built.extend_from_slice(added);
}

/// Has a sweep that has just begun read the rows in the order of the source's data `file`.
pub fn walk_file(cursor: &mut TableCursor, file: u32) {
    cursor.sweep =
        Sweep::Filling { ranges: vec![KeyRange { file: Some(file), ..KeyRange::default() }] };
}

/// Whether rows are being copied into a table that began empty.
pub fn is_loading(cursor: &TableCursor) -> bool {
    matches!(&cursor.sweep, Sweep::Filling { ranges } if !ranges.is_empty())
        && !cursor.began_with_rows
}

/// Whether the table's sweep has yet to commit its first chunk.
pub fn is_untouched(cursor: &TableCursor) -> bool {
    let Sweep::Filling { ranges } = &cursor.sweep else { return false };
    matches!(ranges[..], [KeyRange { after: None, until: None, partition: None, .. }])
}

/// Makes a synced table wait for the stream to pass `position`, and pushes back that wait of a table
/// that is catching up.
pub fn catch_up_until(cursor: &mut TableCursor, position: &str) {
    if cursor.sweep == Sweep::Synced {
        cursor.began_with_rows = false;
    }
    if matches!(cursor.sweep, Sweep::Synced | Sweep::CatchingUp { .. }) {
        cursor.sweep = Sweep::CatchingUp { until: position.into() };
    }
}

/// Adds ranges to fill and to prune. They begin now, or after the pass that is under way.
pub fn queue_passes(cursor: &mut TableCursor, fills: &[KeyRange], prunes: &[KeyRange]) {
    for (queue, ranges) in [(&mut cursor.queued_fills, fills), (&mut cursor.queued_prunes, prunes)]
    {
        for range in ranges {
            if !queue.contains(range) {
                queue.push(range.clone());
            }
        }
    }
    if matches!(cursor.sweep, Sweep::Synced | Sweep::CatchingUp { .. }) {
        begin_queued_pass(cursor);
    }
}

/// Returns whether there was one. Pruning goes first, because a new partition may replace an old one.
fn begin_queued_pass(cursor: &mut TableCursor) -> bool {
    if !cursor.queued_prunes.is_empty() {
        cursor.sweep = Sweep::Pruning { ranges: take(&mut cursor.queued_prunes) };
    } else if !cursor.queued_fills.is_empty() {
        cursor.sweep = Sweep::Filling { ranges: take(&mut cursor.queued_fills) };
    } else {
        return false;
    }
    cursor.began_with_rows = false;
    cursor.rows_read = 0;
    true
}

/// Gives up on the table's rows, because the stream stops following it at `position`.
pub fn unwatch(cursor: &mut TableCursor, position: Option<&String>) {
    if cursor.unwatched_since.is_none() {
        cursor.unwatched_since = position.cloned();
    }
    cursor.deferred.keys.clear();
    cursor.sweep = Sweep::Due;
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
    let is_pruned = take(&mut cursor.is_pruned_so_far);
    if matches!(cursor.sweep, Sweep::Filling { .. }) && cursor.began_with_rows && !is_pruned {
        cursor.sweep = Sweep::Pruning { ranges: vec![KeyRange::default()] };
        cursor.queued_prunes.clear();
        cursor.rows_read = 0;
    } else if cursor.again {
        begin_sweep(cursor, true);
    } else if !begin_queued_pass(cursor) {
        cursor.sweep = Sweep::CatchingUp { until: watermark.into() };
    }
}

pub fn mark_synced(cursor: &mut TableCursor) {
    cursor.sweep = Sweep::Synced;
    cursor.refetch_until = None;
    cursor.follows_source = false;
    cursor.copied_from = None;
}

/// Whether the target table may have old rows that the stream knows nothing about.
pub fn may_be_stale(cursor: &TableCursor) -> bool {
    cursor.began_with_rows && cursor.sweep != Sweep::Synced
}

/// A target table has lost rows if it has under half of the `expected` ones. That number may be the server's
/// estimate, and too high, so each deleted row counts twice: what was too much must not be all that is left.
pub fn rows_expected_after(expected: i64, deleted: i64) -> i64 {
    (expected - 2 * deleted).max(0)
}

pub fn add_counts(cursor: &mut TableCursor, counts: &WriteCounts) {
    cursor.rows_copied += counts.copied;
    cursor.rows_pruned += counts.pruned;
    cursor.values_nulled += counts.nulled;
    cursor.target_rows = rows_expected_after(cursor.target_rows, counts.deleted);
    if counts.needs_resync {
        resync(cursor);
    }
}

/// Has every row read again, under the definition that the table has.
pub fn resync(cursor: &mut TableCursor) {
    match cursor.sweep {
        Sweep::Due | Sweep::Retired => {}
        Sweep::Filling { .. } if is_untouched(cursor) => {
            cursor.sweep = Sweep::Filling { ranges: vec![KeyRange::default()] };
            cursor.began_with_rows = true;
        }
        // Starting over each time could keep a sweep from ever reaching the end of its table.
        Sweep::Filling { .. } | Sweep::Pruning { .. } => cursor.again = true,
        Sweep::CatchingUp { .. } | Sweep::Synced => begin_sweep(cursor, true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pipelines_own_deletes_are_no_loss_even_if_the_estimate_was_too_high() {
        let rows = 20_000;
        for estimate in [rows / 2, rows, rows + 500, rows * 2] {
            for deleted in [1, rows / 2, rows - 10, rows] {
                assert!(rows_expected_after(estimate, deleted) <= (rows - deleted) * 2);
            }
        }
    }
}
