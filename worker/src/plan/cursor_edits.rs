//! What a planned table's cursor says before and after its target table is prepared.
//!
//! A cursor lists both the old columns and the new before the table is altered, and gets the new
//! definition in one commit with the start of its sweep or the end of its reshape. So no row is written
//! under a definition that is not on record, wherever a crash cuts in.

use penstock_crds::state::{Deferred, Fingerprints, Sweep, TableCursor};

use super::pipeline_plan::PlannedTable;
use crate::checkpoint::cursor;
use crate::model::{TableId, TableMode};

/// `taken_at` is where the source's log ended before the table was planned.
pub fn before_altering(cursor: &mut TableCursor, table: &PlannedTable, taken_at: &str) {
    cursor.owes_gap |= table.has_gap;
    if let (TableMode::History(spec), Some(expiry)) = (&table.plan.mode, &mut cursor.expiry) {
        expiry.retention_seconds = spec.keeps_for().map(|retention| retention.as_secs() as i64);
    }
    if table.sweep.is_some() || !table.alterations().is_empty() {
        cursor.fed = table.plan.owned_columns_while_altering();
    }
    if table.target.is_none() || !table.plan.created() && table.plan.column_mapping.is_some() {
        cursor.built.clear();
    }
    // An outdated record stays until its object is gone.
    for added in &table.objects.added {
        if !cursor.built.iter().any(|record| record.is_same_object(added)) {
            cursor.built.push(added.clone());
        }
    }
    let Some(sweep) = &table.sweep else { return };
    if let Sweep::Filling { ranges } = &cursor.sweep {
        let next = ranges.first().filter(|range| range.file.is_none());
        cursor.resume_after = next.and_then(|range| range.after.clone());
    }
    if !has_same_key_types(&cursor.stamps, &table.fingerprints) {
        cursor.resume_after = None;
    }
    // Old fingerprints stay for as long as the columns are mapped from them.
    if table.plan.column_mapping.is_none() {
        cursor.stamps = table.fingerprints.clone();
        cursor.stamped_at = taken_at.into();
    }
    // The stored id is empty if the table was about to be created when the last worker stopped.
    let stored_id = &cursor.stamps.target_table;
    let is_same_target = stored_id.is_empty() || *stored_id == table.fingerprints.target_table;
    cursor.created = table.target.is_none() || (cursor.created && is_same_target);
    cursor.stamps.target_table = table.fingerprints.target_table.clone();
    cursor.follows_source = sweep.follows_source;
    cursor.sweep = Sweep::Due;
}

fn has_same_key_types(stored: &Fingerprints, current: &Fingerprints) -> bool {
    let (Some(old), Some(new)) = (&stored.definition, &current.definition) else { return false };
    let mut key_columns = old.columns.iter().zip(&new.columns).take(old.key_width);
    old.key_width == new.key_width
        && key_columns.all(|(old, new)| {
            old.declaration == new.declaration
                && old.traits == new.traits
                && old.labels == new.labels
        })
}

/// Records that the pipeline has just created the table, so that it may alter it from now on.
pub fn after_creating(cursor: &mut TableCursor, table: &PlannedTable) {
    cursor.fed = table.plan.owned_columns();
    super::fingerprint::set_target(&mut cursor.stamps, table.target.as_ref());
}

/// Stores the table's definition, and begins its sweep if it has one. The stream drops that table's
/// changes before `since`. Of the cursor's edits, the plan has accounted for the first `planned_edits`.
pub fn after_altering(
    cursor: &mut TableCursor,
    table: &PlannedTable,
    [taken_at, since]: [&str; 2],
    planned_edits: usize,
) {
    cursor.fed = table.plan.owned_columns();
    cursor.target_rows = table.target_rows;
    cursor::record_objects(cursor, &table.objects.removed, &table.objects.added);
    cursor.deferred.edits.drain(..planned_edits);
    if table.plan.is_history() && table.sweep.is_none() {
        // The history's backlog may have the old columns, so their names stay on record.
        let columns = std::mem::take(&mut cursor.stamps.columns);
        cursor.stamps = Fingerprints { columns, ..table.fingerprints.clone() };
    } else if table.sweep.is_some() || cursor.stamps != table.fingerprints {
        cursor.stamps = table.fingerprints.clone();
        cursor.stamped_at = taken_at.into();
    }
    let Some(sweep) = &table.sweep else { return };
    cursor.since = since.into();
    cursor.deferred =
        Deferred { edits: std::mem::take(&mut cursor.deferred.edits), ..Deferred::default() };
    cursor.refetch_until = None;
    cursor.unwatched_since = None;
    if table.plan.is_history() {
        cursor.sweep = Sweep::Synced;
    } else {
        cursor::begin_sweep(cursor, sweep.target_has_rows);
    }
    // A key's index would take rows in the file's order far more slowly than in its own.
    if let (Some(file), Some(_)) = (sweep.scattered_file, table.pending_key()) {
        cursor::walk_file(cursor, file);
    }
}

/// Records a table whose rows are right already, and which the stream follows from `since` on.
pub fn adopt(cursor: &mut TableCursor, table: &PlannedTable, [taken_at, since]: [&str; 2]) {
    cursor.fed = table.plan.owned_columns();
    cursor.stamps = table.fingerprints.clone();
    cursor.stamped_at = taken_at.into();
    cursor.since = since.into();
    cursor.sweep = Sweep::Synced;
}

/// Notes that the stream leaves the table out from `position` on.
pub fn unwatch(cursor: &mut TableCursor, table: &TableId, position: Option<&String>) {
    if cursor.sweep != Sweep::Retired {
        cursor.owes_gap |= table.is_history() && cursor.sweep == Sweep::Synced;
        cursor::unwatch(cursor, position);
    }
}
