//! Merges the changes of a table with a key into one outcome for each key.
//!
//! Keeping only a key's last change would be wrong: an earlier one may be the only carrier of a
//! large value, and a key change touches two keys. So rows merge cell by cell, and a key change is
//! a delete and an upsert.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;

use crate::model::{Action, Cell, Row, RowBuffer, Table};
use crate::transform::FilterResult;

/// Each key is in only one of the lists. The deletes have to be written first, because a collation may take a
/// deleted key and a new one to be equal. The rows pass the filter, but their parents have yet to be looked at.
#[derive(Debug, Default)]
pub struct KeyedWrites {
    /// Whether to delete every row first.
    pub truncate: bool,
    pub deletes: Vec<Row>,
    pub inserts: Vec<Row>,
    pub updates: Vec<Row>,
    /// Rows with absent cells, which keep the value that the target has.
    pub patches: Vec<Row>,
    /// The keys of rows that have to be read from the source table.
    pub refetches: Vec<Row>,
    /// For each of the table's cascades, the deleted values that set it off.
    pub cascades: BTreeMap<usize, Vec<Row>>,
    pub needs_resync: bool,
}

/// What merging needs to know about a table's rows.
pub struct Layout {
    key_width: usize,
    width: usize,
    /// A row that lacks one of these cells cannot be patched.
    needed: Vec<usize>,
    /// It is false if some replicated column is never logged, since an absent cell may then have
    /// changed. It is also false if no column can be updated.
    can_patch: bool,
    /// A cascade deletes rows with nothing in the log, so the target may still have a key that is new.
    has_cascades: bool,
}

impl Layout {
    pub fn of(Table { plan, target, .. }: &Table) -> Self {
        let is_fully_logged = plan.carried[..plan.read_width].iter().all(|column| column.logged);
        let can_update = (plan.key_width..plan.width).any(|column| target.is_assignable(column));
        let referring = plan.references.iter().flat_map(|reference| &reference.columns);
        Self {
            key_width: plan.key_width,
            width: plan.read_width,
            needed: target.needed.iter().chain(referring).copied().collect(),
            can_patch: is_fully_logged && can_update,
            has_cascades: !plan.source.cascades.is_empty(),
        }
    }
}

enum Outcome {
    Delete,
    /// The row did not exist on the source when the batch began.
    Insert(Row),
    Update(Row),
    Refetch,
}

pub struct KeyedBatch {
    layout: Layout,
    writes: KeyedWrites,
    outcomes: IndexMap<Row, Outcome, RandomState>,
    buffer: RowBuffer,
}

impl KeyedBatch {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            writes: KeyedWrites::default(),
            outcomes: IndexMap::default(),
            buffer: RowBuffer::default(),
        }
    }

    /// `selected` is the filter's result for the change's new row.
    pub fn push(&mut self, action: &Action, selected: FilterResult) {
        let key_width = self.layout.key_width;
        match action {
            Action::Insert { new } => {
                if selected != FilterResult::FilteredOut || self.layout.has_cascades {
                    self.merge(new.prefix(key_width), new, selected, true);
                }
            }
            Action::Update { old, new } => {
                let key = new.prefix(key_width);
                match old.as_ref().map(|old| old.prefix(key_width)) {
                    Some(old_key) if old_key != key => {
                        self.set(old_key, Outcome::Delete);
                        self.merge(key, new, selected, true);
                    }
                    _ => self.merge(key, new, selected, false),
                }
            }
            // Even after an insert, because a chunk or a refetch may have put the row on the target.
            Action::Delete { old } => self.set(old.prefix(key_width), Outcome::Delete),
            Action::Refetch { key } => self.set(key.clone(), Outcome::Refetch),
            Action::Cascade { cascade, values } => {
                self.writes.cascades.entry(*cascade).or_default().push(values.clone());
            }
            Action::Unlogged(_) | Action::Gap | Action::Redefined(_) => {
                self.writes.needs_resync = true
            }
            Action::Truncate => {
                self.writes = KeyedWrites { truncate: true, ..KeyedWrites::default() };
                self.outcomes.clear();
            }
        }
    }

    /// Returns `None` if the changes leave nothing to write.
    pub fn finish(self) -> Option<KeyedWrites> {
        let mut writes = self.writes;
        if self.outcomes.is_empty()
            && writes.cascades.is_empty()
            && !writes.truncate
            && !writes.needs_resync
        {
            return None;
        }
        for (key, outcome) in self.outcomes {
            match outcome {
                Outcome::Delete => writes.deletes.push(key),
                Outcome::Insert(row) => writes.inserts.push(row),
                Outcome::Update(row) if row.is_whole() => writes.updates.push(row),
                Outcome::Update(row) if !row.lacks(&self.layout.needed) => writes.patches.push(row),
                Outcome::Update(_) | Outcome::Refetch => writes.refetches.push(key),
            }
        }
        // For most keys this is the order of the index, in which the target finds rows soonest.
        writes.updates.sort_unstable_by(|one, other| one.packed().cmp(other.packed()));
        Some(writes)
    }

    fn set(&mut self, key: Row, outcome: Outcome) {
        self.outcomes.insert(key, outcome);
    }

    /// `is_new_key` means that the source had no row under this key just before the change.
    fn merge(&mut self, key: Row, new: &Row, selected: FilterResult, is_new_key: bool) {
        let row = match selected {
            FilterResult::Selected => new.prefix(self.layout.width),
            FilterResult::FilteredOut => return self.set(key, Outcome::Delete),
            FilterResult::Unknown => return self.set(key, Outcome::Refetch),
        };
        let is_whole = row.is_whole();
        if !is_whole && (is_new_key || !self.layout.can_patch) {
            return self.set(key, Outcome::Refetch);
        }
        let outcome = match self.outcomes.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(if is_new_key { Outcome::Insert(row) } else { Outcome::Update(row) });
                return;
            }
        };
        match outcome {
            Outcome::Insert(earlier) | Outcome::Update(earlier) => {
                *earlier = if is_whole { row } else { overlay(&mut self.buffer, earlier, &row) };
            }
            Outcome::Delete | Outcome::Refetch => {
                *outcome = if is_whole { Outcome::Update(row) } else { Outcome::Refetch };
            }
        }
    }
}

/// Returns `later`, with each absent cell taken from `earlier`.
fn overlay(buffer: &mut RowBuffer, earlier: &Row, later: &Row) -> Row {
    let pairs = earlier.cells().zip(later.cells());
    let cells = pairs.map(|(earlier, later)| if later == Cell::Absent { earlier } else { later });
    buffer.row(cells.collect::<Vec<_>>().into_iter())
}

#[cfg(test)]
mod tests;
