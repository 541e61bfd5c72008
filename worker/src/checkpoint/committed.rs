//! The checkpoint as the target has it, kept so that a snapshot of it costs no memory.

use std::rc::Rc;

use penstock_crds::state::{Cursors, TableCursor};

use crate::connector::CheckpointUpdate;

pub struct Committed {
    /// Snapshots share this, so it is brought up to date only while there is none.
    shared: Rc<Cursors>,
    /// The current checkpoint, with only the cursors that are newer than those in `shared`.
    latest: Cursors,
}

impl Committed {
    pub fn new(mut latest: Cursors) -> Self {
        let tables = std::mem::take(&mut latest.tables);
        Self { shared: Rc::new(Cursors { tables, ..latest.clone() }), latest }
    }

    pub fn slot(&self) -> &str {
        &self.latest.slot
    }

    pub fn commits(&self) -> i64 {
        self.latest.commits
    }

    pub fn resync(&self) -> Option<String> {
        self.latest.resync.clone()
    }

    pub fn get(&self, key: &str) -> Option<&TableCursor> {
        self.latest.tables.get(key).or_else(|| self.shared.tables.get(key))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &TableCursor)> {
        let newer = &self.latest.tables;
        self.shared.tables.iter().filter(|(key, _)| !newer.contains_key(*key)).chain(newer)
    }

    /// Copies the checkpoint, with only the cursors that are wanted.
    pub fn select(&self, is_wanted: impl Fn(&TableCursor) -> bool) -> Cursors {
        let wanted = self.iter().filter(|(_, cursor)| is_wanted(cursor));
        let tables = wanted.map(|(key, cursor)| (key.clone(), cursor.clone())).collect();
        Cursors { tables, ..self.latest.clone() }
    }

    /// The cursors are copied only if an older snapshot is still kept.
    pub fn snapshot(&mut self) -> Rc<Cursors> {
        if self.shared.commits != self.latest.commits {
            self.merge();
        }
        self.shared.clone()
    }

    pub fn record(&mut self, update: CheckpointUpdate) {
        self.latest.position = update.position;
        self.latest.horizon = update.horizon;
        self.latest.commits += 1;
        self.latest.tables.extend(update.tables);
        if !self.latest.tables.is_empty() && Rc::strong_count(&self.shared) == 1 {
            self.merge();
        }
    }

    fn merge(&mut self) {
        let shared = Rc::make_mut(&mut self.shared);
        let mut tables = std::mem::take(&mut shared.tables);
        tables.extend(std::mem::take(&mut self.latest.tables));
        *shared = Cursors { tables, ..self.latest.clone() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::connector::Durability;

    #[test]
    fn a_snapshot_stays_as_it_was_and_every_other_view_has_the_last_commit() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut expected = Cursors::default();
        let mut committed = Committed::new(expected.clone());
        let mut snapshots = Vec::new();
        for step in 0..2000 {
            match random.u8(..6) {
                0 => snapshots.push((committed.snapshot(), expected.clone())),
                1 => snapshots.clear(),
                _ => {
                    let cursor = TableCursor { since: step.to_string(), ..TableCursor::default() };
                    let keys = (0..random.u8(..3)).map(|_| random.u8(..40).to_string());
                    let update = CheckpointUpdate {
                        tables: keys.map(|key| (key, cursor.clone())).collect(),
                        position: Some(step.to_string()),
                        horizon: Some((step + 1).to_string()),
                        resync: None,
                        cutover: None,
                        durability: Durability::Flushed,
                    };
                    expected.tables.extend(update.tables.clone());
                    expected.position = update.position.clone();
                    expected.horizon = update.horizon.clone();
                    expected.commits += 1;
                    committed.record(update);
                }
            }
            assert_eq!(committed.select(|_| true), expected);
            assert_eq!(committed.iter().count(), expected.tables.len());
            assert!(expected.tables.iter().all(|(key, cursor)| committed.get(key) == Some(cursor)));
            assert!(snapshots.iter().all(|(snapshot, then)| **snapshot == *then));
        }
    }
}
