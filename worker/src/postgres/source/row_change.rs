//! Turns one logged insert, update or delete into the actions for one of the pipeline's tables.

use super::binding::Binding;
use super::pgoutput::{OldRow, RowKind};
use crate::model::{Action, Cell, Plan, Row, RowBuffer};

pub struct RowChange<'a> {
    pub plan: &'a Plan,
    pub binding: &'a Binding,
    /// Whether the row's values may be used. Otherwise only its key is.
    pub is_trusted: bool,
    pub kind: RowKind,
    pub old: Option<&'a OldRow<'a>>,
    pub new: &'a [Cell<'a>],
}

impl<'a> RowChange<'a> {
    /// Passes the actions to `push`, with their rows packed into `buffer`.
    pub fn emit(&self, buffer: &mut RowBuffer, mut push: impl FnMut(Action)) {
        if self.plan.needs_old_rows() {
            return push(self.with_whole_rows(buffer));
        }
        if !self.has_key() {
            return push(Action::needs_resync("the source logged a change without the row's key"));
        }

        let width = self.plan.carried.len();
        let old_key = self.old.map(|_| self.old_row(self.plan.key_width, buffer));
        match (self.kind, old_key) {
            (RowKind::Insert, _) if self.is_trusted => {
                push(Action::Insert { new: self.new_row(width, buffer) })
            }
            (RowKind::Update, old) if self.is_trusted => {
                push(Action::Update { old, new: self.new_row(width, buffer) })
            }
            (RowKind::Delete, Some(old)) if self.is_trusted => push(Action::Delete { old }),
            // Only the keys can be trusted, so the rows under them are read from the source table.
            (_, old_key) => {
                if let Some(key) = old_key {
                    push(Action::Refetch { key });
                }
                if self.kind != RowKind::Delete {
                    push(Action::Refetch { key: self.new_row(self.plan.key_width, buffer) });
                }
            }
        }
    }

    /// Makes the action for a history or a table without a key. Neither can read a row again.
    fn with_whole_rows(&self, buffer: &mut RowBuffer) -> Action {
        if !self.is_trusted {
            return Action::Unlogged("logged while the table had other columns");
        }
        let width = self.plan.carried.len();
        let has_whole_old_row = self.old.is_some_and(|old| old.whole);
        match self.kind {
            RowKind::Insert => Action::Insert { new: self.new_row(width, buffer) },
            RowKind::Update if has_whole_old_row => Action::Update {
                old: Some(self.old_row(width, buffer)),
                new: self.new_row(width, buffer),
            },
            RowKind::Delete if has_whole_old_row => {
                Action::Delete { old: self.old_row(width, buffer) }
            }
            RowKind::Update | RowKind::Delete => {
                Action::Unlogged("logged without its old row, as the replica identity was not FULL")
            }
        }
    }

    /// A key is never NULL, so a key cell that looks like NULL was left out of the replica identity.
    fn has_key(&self) -> bool {
        let is_value = |cell| matches!(cell, Cell::Value(_));
        (0..self.plan.key_width).all(|column| {
            (self.old.is_none() || is_value(self.old_cell(column)))
                && (self.kind == RowKind::Delete || is_value(self.new_cell(column)))
        })
    }

    fn old_row(&self, width: usize, buffer: &mut RowBuffer) -> Row {
        buffer.row((0..width).map(|column| self.old_cell(column)))
    }

    fn new_row(&self, width: usize, buffer: &mut RowBuffer) -> Row {
        buffer.row((0..width).map(|column| self.new_cell(column)))
    }

    fn old_cell(&self, column: usize) -> Cell<'a> {
        match self.old {
            Some(old) if old.whole || column < self.plan.key_width => {
                self.binding.cell(&old.cells, column)
            }
            _ => Cell::Absent,
        }
    }

    /// The WAL leaves an unchanged TOAST value out of the new row, but the old row may have it.
    fn new_cell(&self, column: usize) -> Cell<'a> {
        match self.binding.cell(self.new, column) {
            Cell::Absent => self.old_cell(column),
            cell => cell,
        }
    }
}
