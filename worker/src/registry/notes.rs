//! What the tables' cursors have yet to be told about the changes that were deferred.
//!
//! That goes into the cursors in the commit which moves the checkpoint past those changes. The same commit
//! takes a table out of `Synced`, so no reader of synced tables sees half a transaction.

use penstock_crds::state::{KeyRange, Sweep, TableCursor};

use super::Registry;
use super::state::Note;
use crate::checkpoint::cursor;
use crate::model::TableId;

impl<P: Clone> Registry<'_, P> {
    pub(super) fn note(&self, table: &TableId, edit: impl FnOnce(&mut Note)) {
        edit(self.notes.borrow_mut().entry(table.clone()).or_default());
    }

    /// The tables whose cursors the next commit has to write.
    pub fn noted_tables(&self) -> Vec<TableId> {
        self.notes.borrow().keys().cloned().collect()
    }

    /// Brings a cursor up to date with the stream, which is at `position`.
    pub fn write_note(&self, table: &TableId, cursor: &mut TableCursor, position: &str) {
        let notes = self.notes.borrow();
        let Some(note) = notes.get(table) else { return };
        if cursor.sweep == Sweep::Synced {
            cursor::catch_up_until(cursor, position);
        }
        self.states()[table].keys.store(&mut cursor.deferred, self.encoding());
        for edit in &note.edits {
            if edit.is_about_columns() || !cursor.deferred.edits.contains(edit) {
                cursor.deferred.edits.push(edit.clone());
            }
        }
        if note.needs_resync {
            cursor::resync(cursor);
        } else if note.needs_prune {
            cursor::queue_passes(cursor, &[], &[KeyRange::default()]);
        }
    }

    /// To be called once the notes are committed.
    pub fn clear_notes(&self) {
        let mut notes = self.notes.borrow_mut();
        if !notes.is_empty() {
            notes.clear();
            self.revision.update(|revision| revision + 1);
        }
    }
}
