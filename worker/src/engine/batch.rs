//! Merges judged changes into one outcome for each key.
//!
//! Keeping only a key's last change would be wrong: an earlier one may be the only carrier of a
//! large value, and a key change touches two keys. So rows merge cell by cell, and a key change is
//! a delete and an upsert.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::judge::Verdict;
use crate::model::{Action, Cell, Mirror, Row, RowBuffer};

/// What merging needs to know about a table's rows.
#[derive(Clone, Debug)]
pub struct Layout {
    key_width: usize,
    width: usize,
    /// A row without these cells cannot be updated in place.
    needed: Vec<usize>,
    /// Some replicated cell is never logged, so an absent cell may well have changed. Or no
    /// cell can be updated, so there is nothing to patch.
    unlogged: bool,
    /// A row may be deleted with nothing in the log, so the target may still have a key that is new.
    cascades: bool,
}

impl Layout {
    pub fn of(Mirror { plan, target }: &Mirror) -> Self {
        Self {
            key_width: plan.key_width,
            width: plan.width,
            needed: target.needed.clone(),
            unlogged: plan.replicated().iter().any(|column| !column.logged)
                || !(plan.key_width..plan.width).any(|at| target.is_assignable(at)),
            cascades: !plan.source.cascades.is_empty(),
        }
    }
}

enum Outcome {
    Delete,
    /// The row did not exist on the source when the batch began.
    Insert(Row),
    Update(Row),
    Reread,
}

pub struct Merger<'a> {
    layout: &'a Layout,
    writes: Writes,
    outcomes: IndexMap<Row, Outcome, foldhash::fast::RandomState>,
    buffer: RowBuffer,
}

/// One table's share of a batch. Each key is in one list, so their order among themselves is free.
#[derive(Debug, Default)]
pub struct Writes {
    pub truncate: bool,
    pub deletes: Vec<Row>,
    pub inserts: Vec<Row>,
    pub updates: Vec<Row>,
    /// Rows with absent cells, which stay as the target has them.
    pub patches: Vec<Row>,
    /// Keys whose rows only the source's table can give.
    pub rereads: Vec<Row>,
    /// For each cascade, the deleted values that set it off.
    pub cascades: BTreeMap<usize, Vec<Row>>,
    pub doubt: bool,
    /// The values that a history has set to NULL. Its rows are the `inserts`, in order.
    pub nulled: i64,
}

impl<'a> Merger<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self {
            layout,
            writes: Writes::default(),
            outcomes: IndexMap::default(),
            buffer: RowBuffer::default(),
        }
    }

    pub fn push(&mut self, action: Action, verdict: Verdict) {
        let key_width = self.layout.key_width;
        match action {
            Action::Truncate => {
                self.writes = Writes { truncate: true, ..Writes::default() };
                self.outcomes.clear();
            }
            Action::Cascade { cascade, values } => {
                self.writes.cascades.entry(cascade).or_default().push(values)
            }
            Action::Doubt(_) | Action::Gap => self.writes.doubt = true,
            // Even after an insert: a chunk or a re-read may have put the row on the target.
            Action::Delete { old } => self.set(old.prefix(key_width), Outcome::Delete),
            Action::Reread { key } => self.set(key, Outcome::Reread),
            Action::Insert { .. } if verdict == Verdict::Out && !self.layout.cascades => {}
            Action::Insert { new } => self.put(new.prefix(key_width), &new, verdict, true),
            Action::Update { old, new } => {
                let key = new.prefix(key_width);
                let old_key = old.map(|old| old.prefix(key_width)).filter(|old| *old != key);
                let moved = old_key.is_some();
                if let Some(old_key) = old_key {
                    self.set(old_key, Outcome::Delete);
                }
                self.put(key, &new, verdict, moved);
            }
        }
    }

    fn set(&mut self, key: Row, outcome: Outcome) {
        self.outcomes.insert(key, outcome);
    }

    /// `fresh` means that the source had no row under this key just before.
    fn put(&mut self, key: Row, new: &Row, verdict: Verdict, fresh: bool) {
        let row = match verdict {
            Verdict::In => new.prefix(self.layout.width),
            Verdict::Out => return self.set(key, Outcome::Delete),
            Verdict::Unknown => return self.set(key, Outcome::Reread),
        };
        let whole = row.is_whole();
        if !whole && (fresh || self.layout.unlogged) {
            return self.set(key, Outcome::Reread);
        }
        match self.outcomes.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(if fresh { Outcome::Insert(row) } else { Outcome::Update(row) });
            }
            Entry::Occupied(mut entry) => match entry.get_mut() {
                Outcome::Insert(earlier) | Outcome::Update(earlier) => {
                    *earlier = if whole { row } else { overlay(&mut self.buffer, earlier, &row) };
                }
                outcome if whole => *outcome = Outcome::Update(row),
                outcome => *outcome = Outcome::Reread,
            },
        }
    }

    /// `None` if the changes leave nothing to write.
    pub fn finish(self) -> Option<Writes> {
        let mut writes = self.writes;
        if self.outcomes.is_empty()
            && writes.cascades.is_empty()
            && !writes.truncate
            && !writes.doubt
        {
            return None;
        }
        for (key, outcome) in self.outcomes {
            match outcome {
                Outcome::Delete => writes.deletes.push(key),
                Outcome::Insert(row) => writes.inserts.push(row),
                Outcome::Update(row) if row.is_whole() => writes.updates.push(row),
                Outcome::Update(row) if !row.lacks(&self.layout.needed) => writes.patches.push(row),
                Outcome::Update(_) | Outcome::Reread => writes.rereads.push(key),
            }
        }
        Some(writes)
    }
}

fn overlay(buffer: &mut RowBuffer, earlier: &Row, later: &Row) -> Row {
    let pairs = earlier.cells().zip(later.cells());
    let cells = pairs.map(|(earlier, later)| if later == Cell::Absent { earlier } else { later });
    buffer.row(cells.collect::<Vec<_>>().into_iter())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Key to (large value, filter value). Rows pass while the filter value is odd.
    type Table = BTreeMap<u8, (u8, u8)>;

    #[derive(Clone, Debug)]
    enum Op {
        Write { key: u8, new_key: u8, large: Option<u8>, judged: Option<u8> },
        Delete(u8),
        Truncate,
    }

    fn op() -> impl Strategy<Value = Op> {
        let write = (
            0..4u8,
            prop::option::weighted(0.2, 0..4u8),
            any::<Option<u8>>(),
            prop::option::weighted(0.9, 0..4u8),
        );
        prop_oneof![
            30 => write.prop_map(|(key, moved, large, judged)| Op::Write { key, new_key: moved.unwrap_or(key), large, judged }),
            6 => (0..4u8).prop_map(Op::Delete),
            1 => Just(Op::Truncate),
        ]
    }

    fn row(cells: &[Option<u8>]) -> Row {
        let cells = cells
            .iter()
            .map(|c| c.as_ref().map_or(Cell::Absent, |c| Cell::Value(std::slice::from_ref(c))));
        RowBuffer::default().row(cells)
    }

    fn cell(row: &Row, at: usize) -> Option<u8> {
        match row.cells().nth(at) {
            Some(Cell::Value(value)) => Some(value[0]),
            _ => None,
        }
    }

    /// Runs `op` on the source, and returns what its log would carry.
    fn run(source: &mut Table, op: Op) -> Option<(Action, Verdict)> {
        let verdict = |judged: Option<u8>| match judged {
            None => Verdict::Unknown,
            Some(judged) if judged % 2 == 1 => Verdict::In,
            Some(_) => Verdict::Out,
        };
        match op {
            Op::Truncate => {
                source.clear();
                Some((Action::Truncate, Verdict::In))
            }
            Op::Delete(key) => source
                .remove(&key)
                .map(|_| (Action::Delete { old: row(&[Some(key)]) }, Verdict::In)),
            Op::Write { key, new_key, .. } if key != new_key && source.contains_key(&new_key) => {
                None
            }
            Op::Write { key, new_key, large, judged } => {
                let before = source.remove(&key);
                let base = before.unwrap_or_default();
                let after = (large.unwrap_or(base.0), judged.unwrap_or(base.1));
                source.insert(new_key, after);
                Some(match before {
                    None => (
                        Action::Insert { new: row(&[new_key, after.0, after.1].map(Some)) },
                        verdict(Some(after.1)),
                    ),
                    Some(_) => {
                        let old = (key != new_key).then(|| row(&[Some(key)]));
                        (
                            Action::Update { old, new: row(&[Some(new_key), large, judged]) },
                            verdict(judged),
                        )
                    }
                })
            }
        }
    }

    fn selected(source: &Table) -> BTreeMap<u8, u8> {
        source.iter().filter(|(_, row)| row.1 % 2 == 1).map(|(key, row)| (*key, row.0)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]
        #[test]
        fn a_merged_batch_leaves_what_the_source_selects(batches in prop::collection::vec(prop::collection::vec(op(), 0..12), 1..5)) {
            let layout = Layout { key_width: 1, width: 2, needed: vec![], unlogged: false, cascades: false };
            let (mut source, mut target) = (Table::new(), BTreeMap::new());
            for batch in batches {
                let mut merger = Merger::new(&layout);
                for (action, verdict) in batch.into_iter().filter_map(|op| run(&mut source, op)) {
                    merger.push(action, verdict);
                }
                let mut writes = merger.finish().unwrap_or_default();
                let key = |row: &Row| cell(row, 0).unwrap();
                if writes.truncate {
                    target.clear();
                }
                target.retain(|k, _| writes.deletes.iter().all(|row| key(row) != *k));
                for row in writes.inserts.iter().chain(&writes.updates) {
                    prop_assert_eq!(row.cells().count(), 2, "the filter's own column is projected away");
                    target.insert(key(row), cell(row, 1).unwrap());
                }
                writes.rereads.extend(writes.patches.into_iter().filter(|row| !target.contains_key(&key(row))));
                for key in writes.rereads.iter().map(key) {
                    target.remove(&key);
                    target.extend(selected(&source).remove_entry(&key));
                }
                prop_assert_eq!(&target, &selected(&source));
            }
        }
    }
}
