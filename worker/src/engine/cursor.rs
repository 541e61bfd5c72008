//! The steps that a table's cursor takes: due, filling, pruning, catching up, synced.

use penstock_crds::state::{KeyRange, Sweep, TableCursor};

use super::apply::Tally;

pub fn begin_sweep(cursor: &mut TableCursor, has_rows: bool) {
    cursor.sweep = Sweep::Filling { ranges: vec![KeyRange::default()] };
    (cursor.began_with_rows, cursor.again, cursor.copied_from) = (has_rows, false, None);
    (cursor.rows_read, cursor.rows_copied, cursor.rows_pruned, cursor.values_nulled) = (0, 0, 0, 0);
    cursor.target_rows = 0;
}

pub fn has_finished_pass(cursor: &TableCursor) -> bool {
    matches!(&cursor.sweep, Sweep::Filling { ranges } | Sweep::Pruning { ranges } if ranges.is_empty())
}

/// `mark` is a position past every snapshot so far.
pub fn end_pass(cursor: &mut TableCursor, mark: &str) {
    match cursor.sweep {
        Sweep::Filling { .. } if cursor.began_with_rows => {
            cursor.sweep = Sweep::Pruning { ranges: vec![KeyRange::default()] };
            cursor.rows_read = 0;
        }
        _ if cursor.again => begin_sweep(cursor, true),
        _ => cursor.sweep = Sweep::CatchingUp { until: mark.into() },
    }
}

/// Whether the target may hold rows that the stream knows nothing of.
pub fn may_be_stale(cursor: &TableCursor) -> bool {
    cursor.began_with_rows && cursor.sweep != Sweep::Synced
}

/// Writing a cursor in every batch would be slow, so deletions wait in `unrecorded` until they are a
/// fair share of the table.
pub fn deletions_to_record(cursor: &TableCursor, unrecorded: &mut i64, deleted: i64) -> i64 {
    *unrecorded += deleted;
    let is_fair_share = cursor.target_rows > 0 && *unrecorded > cursor.target_rows / 8;
    if is_fair_share { std::mem::take(unrecorded) } else { 0 }
}

pub fn count(cursor: &mut TableCursor, tally: &Tally) {
    cursor.rows_copied += tally.copied;
    cursor.rows_pruned += tally.pruned;
    cursor.values_nulled += tally.nulled;
    cursor.target_rows = (cursor.target_rows - tally.deleted).max(0);
    match cursor.sweep {
        _ if !tally.doubt => {}
        // Starting over each time could keep a sweep from ever reaching the end of its table.
        Sweep::Filling { .. } | Sweep::Pruning { .. } => cursor.again = true,
        _ => begin_sweep(cursor, true),
    }
}
