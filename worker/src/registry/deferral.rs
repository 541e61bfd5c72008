//! Takes the changes of the tables that cannot take them now out of a batch, and remembers how to make up for them.

use std::rc::Rc;

use penstock_crds::state::{TableCursor, TableEdit};

use super::keys::DeferredKeys;
use super::{Registry, Retry};
use crate::model::{Action, Change, Moves, Row, Table, TableId, TableMode};

/// All tables together keep this many bytes of keys. The table that exceeds it is resynced instead.
pub(super) const MAX_KEY_BYTES: usize = 8 << 20;

impl<P: Clone> Registry<'_, P> {
    /// Takes up the keys that an earlier worker has stored.
    pub fn load_keys(&self, table: &Table, cursor: &TableCursor) {
        match DeferredKeys::load(&cursor.deferred, table) {
            Some(keys) => self.edit_keys(table.id(), |own| *own = keys),
            None => {
                tracing::warn!(
                    "{} will be resynced, because the earlier worker could not save which of its rows had changed while it was held up",
                    table.id().source()
                );
                self.note(table.id(), |note| note.needs_resync = true);
            }
        }
        self.hold_up_descendants();
    }

    /// Whether some table can now take the changes that were postponed for its chunks.
    pub fn has_changes_to_replay(&self) -> bool {
        self.next_to_replay().is_some()
    }

    fn next_to_replay(&self) -> Option<TableId> {
        if self.key_bytes.get() == 0 {
            return None;
        }
        let states = self.states();
        let (id, _) = states
            .iter()
            .find(|(_, state)| !state.postponed.is_empty() && state.takes_changes())?;
        Some(id.clone())
    }

    /// Puts those changes before the others. Their keys leave the cursor when the batch commits.
    pub fn replay_postponed(&self, changes: &mut Vec<Change>) {
        while let Some(id) = self.next_to_replay() {
            changes.splice(..0, self.states.borrow_mut()[&id].postponed.take());
            self.drop_keys(&id);
            self.note(&id, |_| {});
        }
    }

    /// Leaves only the changes that can be applied now.
    pub fn defer(&self, changes: &mut Vec<Change>) {
        let mut is_ordinary = true;
        for change in changes.iter() {
            if let Action::Redefined(edits) = &change.action {
                self.note_redefinition(change, edits);
            }
            is_ordinary = is_ordinary && self.is_current(change);
        }
        if is_ordinary {
            return;
        }
        for change in std::mem::take(changes) {
            if self.is_current(&change) {
                changes.push(change);
            } else {
                self.defer_change(change, changes);
            }
        }
    }

    fn is_current(&self, change: &Change) -> bool {
        let states = self.states();
        states
            .get(&change.table)
            .is_some_and(|state| state.takes_changes() && state.version == change.version)
    }

    fn note_redefinition(&self, change: &Change, edits: &[TableEdit]) {
        let id = &change.table;
        if self.tables.borrow().find(id).is_none() {
            return;
        }
        let is_swept_since = change.version < self.states()[id].first_version;
        let edits = edits.iter().filter(|edit| edit.is_about_columns() || !is_swept_since);
        self.note(id, |note| note.edits.extend(edits.cloned()));
        if self.is_running(id) {
            self.hold(id, Retry::Now);
        }
    }

    /// A change for an earlier version of a running table goes back to `kept`, as a refetch.
    fn defer_change(&self, change: Change, kept: &mut Vec<Change>) {
        let id = &change.table;
        let Some(table) = self.tables.borrow().find(id).cloned() else { return };
        if change.version < self.states()[id].first_version {
            return;
        }
        let is_keyed = table.plan.mode == TableMode::Keyed;
        let takes_changes = self.states()[id].takes_changes();
        match &change.action {
            Action::Redefined(_) => {}
            action if is_keyed && action.has_keys() => {
                let keys = action.keys(table.plan.key_width);
                if takes_changes {
                    kept.extend(keys.map(|key| Change::new(&table, Action::Refetch { key }, None)));
                } else {
                    self.postpone(&change);
                    keys.for_each(|key| self.add(id, |keys| keys.insert(&key)));
                }
            }
            Action::Cascade { .. } if is_keyed && takes_changes => kept.push(change),
            Action::Cascade { cascade, .. } if is_keyed && only_deletes(&table, *cascade) => {
                self.note(id, |note| note.needs_prune = true);
            }
            Action::Truncate if is_keyed => self.note(id, |note| note.needs_prune = true),
            Action::Unlogged(how) => self.note(id, |note| {
                if !std::mem::replace(&mut note.needs_resync, true) {
                    tracing::warn!("{} will be resynced, because a change was {how}", id.source());
                }
            }),
            _ => self.note(id, |note| note.needs_resync = true),
        }
    }

    /// To be called before the change's keys are added.
    fn postpone(&self, change: &Change) {
        let state = &mut self.states.borrow_mut()[&change.table];
        let has_every_change = state.keys.is_empty() || !state.postponed.is_empty();
        if has_every_change && state.is_writable() && state.version == change.version {
            state.postponed.push(change.clone());
        } else {
            state.postponed.take();
        }
    }

    /// Returns `false` if the table can follow its parent's moves now. Otherwise they are kept for later.
    pub fn defer_moves(&self, table: &TableId, parent: &TableId, moves: &Moves) -> bool {
        if self.states()[table].takes_changes() {
            return false;
        }
        match moves.keys() {
            Some(_) => {
                self.add(table, |keys| keys.moves.entry(parent.clone()).or_default().merge(moves))
            }
            None => self.note(table, |note| note.needs_resync = true),
        }
        true
    }

    fn add(&self, table: &TableId, edit: impl FnOnce(&mut DeferredKeys)) {
        if self.states()[table].keys.has_overflowed {
            return;
        }
        self.edit_keys(table, edit);
        let overflows = self.key_bytes.get() > MAX_KEY_BYTES;
        if overflows {
            tracing::warn!(
                "{} will be resynced, because too many rows changed while it was held up",
                table.source()
            );
            self.drop_keys(table);
            // A table that can be written is resynced at once, and needs its keys again from then on.
            let mut state = self.state_mut(table);
            state.keys.has_overflowed = !state.is_writable();
        }
        self.note(table, |note| note.needs_resync |= overflows);
    }

    /// Returns some deferred keys of a table that is running again.
    pub fn next_keys(&self, count: usize) -> Option<(Rc<Table>, Vec<Row>)> {
        if self.key_bytes.get() == 0 {
            return None;
        }
        let (states, tables) = (self.states(), self.tables.borrow());
        let behind = states.iter().filter(|(_, state)| state.is_writable() && !state.is_settled());
        // A parent goes first, because its rows decide which of its children's are selected.
        let (table, state) = behind
            .filter_map(|(id, state)| Some((tables.find(id)?, state)))
            .min_by_key(|(table, _)| table.plan.depth)?;
        Some((table.clone(), state.keys.last(count)))
    }

    /// The moves of the table's parents that it has yet to follow.
    pub fn deferred_moves(&self, table: &TableId) -> Vec<(TableId, Moves)> {
        self.states()[table].keys.moves.clone().into_iter().collect()
    }

    /// To be called once the rows of [`Registry::next_keys`] have been written, and those moves followed.
    pub fn finish_keys(&self, table: &TableId, count: usize) {
        self.edit_keys(table, |keys| {
            keys.remove_last(count);
            keys.moves.clear();
        });
        self.note(table, |_| {});
        self.hold_up_descendants();
    }

    pub(super) fn drop_keys(&self, table: &TableId) {
        self.edit_keys(table, |keys| *keys = DeferredKeys::default());
        if let Some(state) = self.states.borrow_mut().get_mut(table) {
            state.postponed.take();
        }
        self.hold_up_descendants();
    }

    fn edit_keys(&self, table: &TableId, edit: impl FnOnce(&mut DeferredKeys)) {
        let mut states = self.states.borrow_mut();
        let Some(state) = states.get_mut(table) else { return };
        let others = self.key_bytes.get() - state.keys.bytes();
        edit(&mut state.keys);
        self.key_bytes.set(others + state.keys.bytes());
    }
}

fn only_deletes(table: &Table, cascade: usize) -> bool {
    let cascade = &table.plan.source.cascades[cascade];
    !cascade.is_indirect && !cascade.sets_null
}
