//! Keeps a table's chunks and its changes apart, while the stream goes on for the other tables.
//!
//! A change that was applied between a chunk's snapshot and its commit would be overwritten with the older
//! row. So a chunk begins only between two batches, and until it ends its table's changes are postponed.

use foldhash::HashMap;
use tokio::sync::MutexGuard;

use super::Registry;
use super::deferral::MAX_KEY_BYTES;
use super::keys::MAX_STORED_BYTES;
use crate::model::{Change, TableId, TableMode};

/// The chunk ends when this is dropped.
pub struct OpenChunk<'a, P> {
    registry: &'a Registry<'a, P>,
    table: &'a TableId,
}

impl<P> Drop for OpenChunk<'_, P> {
    fn drop(&mut self) {
        self.registry.states.borrow_mut()[self.table].open_chunks -= 1;
    }
}

impl<P: Clone> Registry<'_, P> {
    /// Returns `None` if the stream has had to hold the table.
    pub async fn open_chunk<'a>(&'a self, table: &'a TableId) -> Option<OpenChunk<'a, P>> {
        if self.states()[table].open_chunks == 0 {
            drop(self.batch_lock.lock().await);
        }
        let mut states = self.states.borrow_mut();
        let state = states.get_mut(table).filter(|state| state.is_running())?;
        state.open_chunks += 1;
        Some(OpenChunk { registry: self, table })
    }

    /// Until the guard is dropped, no table that takes changes begins a chunk.
    pub async fn lock_for_batch(&self) -> MutexGuard<'_, ()> {
        self.batch_lock.lock().await
    }

    /// Whether these changes can be applied or deferred while chunks are open, at no risk of a resync.
    pub fn admits_beside_copy<'c>(
        &self,
        changes: impl Iterator<Item = &'c Change>,
        is_being_copied: impl Fn(&TableId) -> bool,
    ) -> bool {
        let (states, tables) = (self.states(), self.tables.borrow());
        let mut added = HashMap::<&TableId, usize>::default();
        let mut parents = HashMap::<&TableId, bool>::default();
        for Change { table: id, action, .. } in changes {
            // An open chunk has looked for its rows' parents already.
            let has_open_descendant = !tables.children_of(id).is_empty()
                && *parents.entry(id).or_insert_with(|| {
                    tables.descendants_of(id).into_iter().any(|child| states[child].open_chunks > 0)
                });
            if has_open_descendant || (!action.has_keys() && is_being_copied(id)) {
                return false;
            }
            let (Some(state), Some(table)) = (states.get(id), tables.find(id)) else { continue };
            if state.takes_changes() || state.keys.has_overflowed && state.open_chunks == 0 {
                continue;
            }
            let bytes = added.entry(id).or_default();
            *bytes += action.keys(table.plan.key_width).map(|key| key.weight()).sum::<usize>();
            let can_store = table.plan.mode == TableMode::Keyed
                && state.keys.bytes() + *bytes <= MAX_STORED_BYTES;
            if state.open_chunks > 0 && !can_store {
                return false;
            }
        }
        self.key_bytes.get() + added.values().sum::<usize>() <= MAX_KEY_BYTES
    }
}
