//! The keys that a transaction has just written. Nobody has to ask the target whether it has those.
//!
//! An application mostly writes a parent and its children together, so this saves most of a subset's lookups.

use foldhash::{HashMap, HashSet};

use crate::model::{Row, Table, TableId};

/// Further keys of a table are not noted.
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct KnownKeys(HashMap<TableId, Keys>);

#[derive(Default)]
struct Keys {
    keys: HashSet<Row>,
    bytes: usize,
}

impl KnownKeys {
    pub(super) fn note(&mut self, table: &Table, rows: &[Row]) {
        let Keys { keys, bytes } = self.0.entry(table.id().clone()).or_default();
        for row in rows {
            let key = table.key_of(row);
            *bytes += key.weight();
            if *bytes > MAX_BYTES {
                return;
            }
            keys.insert(key.detached());
        }
    }

    /// A target may match a deleted key in another spelling. So after any delete, no key of the table is known.
    pub(super) fn forget(&mut self, table: &Table) {
        self.0.remove(table.id());
    }

    /// Moves the known ones out of `keys`.
    pub(super) fn extract(&self, table: &Table, keys: &mut Vec<Row>) -> HashSet<Row> {
        let Some(known) = self.0.get(table.id()) else { return HashSet::default() };
        keys.extract_if(.., |key| known.keys.contains(key)).collect()
    }
}
