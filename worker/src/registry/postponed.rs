//! The changes that a table has missed while its chunks were open.
//!
//! Their keys are deferred too, and are enough to make up for them. But applying the changes afterwards reads
//! nothing from the source, and so does not wait for the source's disk.

use crate::model::Change;

const MAX_BYTES: usize = 4 << 20;

/// It has either every change of the table's deferred keys, or none.
#[derive(Default)]
pub struct PostponedChanges {
    changes: Vec<Change>,
    bytes: usize,
}

impl PostponedChanges {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Gives up on all the changes if there is no room for this one.
    pub fn push(&mut self, change: Change) {
        self.bytes += change.weight();
        self.changes.push(change);
        if self.bytes > MAX_BYTES {
            self.take();
        }
    }

    pub fn take(&mut self) -> Vec<Change> {
        std::mem::take(self).changes
    }
}
