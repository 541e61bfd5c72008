//! Reduces the changes of a table without a key to a net count for each distinct row.
//!
//! Replaying such a change twice would leave a duplicate, so the table's copy may not run ahead of the
//! stream as a chunk does. It is made from one snapshot, and the transactions which that snapshot
//! includes are left out here.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use penstock_crds::state::{Sweep, TableCursor};

use super::selected::Selected;
use crate::connector::SourceLog;
use crate::model::{Action, Change, Plan, Result, Row};
use crate::transform::FilterResult;

/// A row is listed once for each copy of it that is deleted or inserted.
#[derive(Default)]
pub struct KeylessWrites {
    /// Whether to delete every row first.
    pub truncate: bool,
    pub deletes: Vec<Row>,
    pub inserts: Vec<Row>,
    pub needs_resync: bool,
}

pub struct KeylessBatch {
    /// How many of a row's cells are replicated.
    width: usize,
    /// Describes the snapshot of the table's copy, from that copy until the table is synced.
    copied_from: Option<String>,
    /// A table that has only been held is not synced either, but no copy will make up for its changes.
    awaits_copy: bool,
    copies: IndexMap<Row, i64, RandomState>,
    writes: KeylessWrites,
}

impl KeylessBatch {
    pub fn new(plan: &Plan, cursor: &TableCursor) -> Self {
        Self {
            width: plan.width,
            copied_from: cursor.copied_from.clone(),
            awaits_copy: matches!(cursor.sweep, Sweep::Due | Sweep::Filling { .. }),
            copies: IndexMap::default(),
            writes: KeylessWrites::default(),
        }
    }

    pub fn push<S: SourceLog>(&mut self, change: &Change, selected: Selected) -> Result<()> {
        if self.is_in_copy::<S>(change)? {
            return Ok(());
        }
        match &change.action {
            Action::Insert { new } => self.count(new, selected.new, 1),
            Action::Delete { old } => self.count(old, selected.old, -1),
            Action::Update { old: Some(old), new } => {
                self.count(old, selected.old, -1);
                self.count(new, selected.new, 1);
            }
            Action::Truncate => {
                self.copies.clear();
                self.writes = KeylessWrites { truncate: true, ..KeylessWrites::default() };
            }
            // With no key, a row that the log does not give in full cannot be refetched.
            Action::Update { old: None, .. }
            | Action::Refetch { .. }
            | Action::Cascade { .. }
            | Action::Unlogged(_)
            | Action::Redefined(_)
            | Action::Gap => self.writes.needs_resync = true,
        }
        Ok(())
    }

    /// Returns `None` if the changes leave nothing to write.
    pub fn finish(self) -> Option<KeylessWrites> {
        let mut writes = self.writes;
        for (row, copies) in self.copies {
            let rows = if copies < 0 { &mut writes.deletes } else { &mut writes.inserts };
            rows.extend(std::iter::repeat_n(row, copies.unsigned_abs() as usize));
        }
        let has_rows = !writes.deletes.is_empty() || !writes.inserts.is_empty();
        (has_rows || writes.truncate || writes.needs_resync).then_some(writes)
    }

    /// Whether the table's copy includes this change, or will when it is made.
    fn is_in_copy<S: SourceLog>(&self, change: &Change) -> Result<bool> {
        match (&self.copied_from, &change.origin) {
            (Some(snapshot), Some(origin)) => S::snapshot_includes(snapshot, &origin.id),
            _ => Ok(self.awaits_copy),
        }
    }

    fn count(&mut self, row: &Row, selected: FilterResult, copies: i64) {
        match selected {
            FilterResult::FilteredOut => {}
            FilterResult::Selected if row.is_whole() => {
                *self.copies.entry(row.prefix(self.width)).or_default() += copies;
            }
            FilterResult::Selected | FilterResult::Unknown => self.writes.needs_resync = true,
        }
    }
}
