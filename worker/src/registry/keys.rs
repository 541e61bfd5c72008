//! The keys of the rows that changed while their table was held, or had a chunk open.

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use penstock_crds::state::Deferred;

use crate::model::{Encoding, Moves, Row, Table, TableId};

/// The cursor is written with every batch that adds a key, so it takes only this many bytes of them.
pub(super) const MAX_STORED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct DeferredKeys {
    keys: IndexSet<Row, RandomState>,
    bytes: usize,
    /// What has moved in each parent table meanwhile. It is never stored, so a restart resyncs the table.
    pub moves: IndexMap<TableId, Moves, RandomState>,
    /// Whether the keys were given up for a resync, so that no more are needed until the table runs again.
    pub has_overflowed: bool,
}

impl DeferredKeys {
    /// Returns `None` if the cursor does not have all of the keys, in the table's encoding.
    pub fn load(stored: &Deferred, table: &Table) -> Option<Self> {
        let is_readable =
            stored.keys.is_empty() || stored.is_binary == (table.encoding == Encoding::Native);
        if stored.has_more_keys || !is_readable {
            return None;
        }
        let mut keys = Self::default();
        for text in &stored.keys {
            keys.insert(&Row::from_packed(hex::decode(text).ok()?.into(), table.plan.key_width)?);
        }
        Some(keys)
    }

    pub fn store(&self, stored: &mut Deferred, encoding: Encoding) {
        stored.has_more_keys = self.bytes > MAX_STORED_BYTES || !self.moves.is_empty();
        stored.keys.clear();
        if !stored.has_more_keys {
            stored.keys.extend(self.keys.iter().map(|key| hex::encode(key.packed())));
        }
        stored.is_binary = !stored.keys.is_empty() && encoding == Encoding::Native;
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.moves.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.moves.values().map(Moves::bytes).sum::<usize>()
    }

    pub fn insert(&mut self, key: &Row) {
        if !self.keys.contains(key) {
            self.bytes += key.weight();
            self.keys.insert(key.detached());
        }
    }

    pub fn last(&self, count: usize) -> Vec<Row> {
        self.keys.iter().rev().take(count).cloned().collect()
    }

    pub fn remove_last(&mut self, count: usize) {
        let kept = self.keys.len().saturating_sub(count);
        self.bytes -= self.keys.drain(kept..).map(|key| key.weight()).sum::<usize>();
    }
}
