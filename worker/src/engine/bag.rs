//! Counts the changes of a table that has no key: so many copies of a row more, or fewer.
//!
//! Replaying such a change twice would leave a duplicate, so its copy may not run ahead of the stream
//! as a chunk does. It is made from one snapshot, and the transactions which that saw are left out.

use indexmap::IndexMap;
use penstock_crds::state::{Sweep, TableCursor};

use super::Source;
use super::batch::Writes;
use super::judge::Verdict;
use super::sorter::Verdicts;
use crate::model::{Action, Change, Plan, Result, Row};

pub struct Bag<'a> {
    width: usize,
    cursor: &'a TableCursor,
    copies: IndexMap<Row, i64, foldhash::fast::RandomState>,
    writes: Writes,
}

impl<'a> Bag<'a> {
    pub fn new(plan: &Plan, cursor: &'a TableCursor) -> Self {
        Self { width: plan.width, cursor, copies: IndexMap::default(), writes: Writes::default() }
    }

    pub fn push<S: Source>(
        &mut self,
        Change { action, origin, .. }: Change,
        verdicts: Verdicts,
    ) -> Result<()> {
        let is_in_copy = match (&self.cursor.copied_from, origin) {
            (Some(cut), Some(origin)) => S::saw(cut, &origin.id)?,
            _ => self.cursor.sweep != Sweep::Synced,
        };
        match action {
            _ if is_in_copy => {}
            Action::Insert { new } => self.count(&new, verdicts.new, 1),
            Action::Delete { old } => self.count(&old, verdicts.old, -1),
            Action::Update { old: Some(old), new } => {
                self.count(&old, verdicts.old, -1);
                self.count(&new, verdicts.new, 1);
            }
            Action::Truncate => {
                self.copies.clear();
                self.writes = Writes { truncate: true, ..Writes::default() };
            }
            _ => self.writes.doubt = true,
        }
        Ok(())
    }

    fn count(&mut self, row: &Row, verdict: Verdict, copies: i64) {
        match verdict {
            Verdict::Out => {}
            Verdict::In if row.is_whole() => {
                *self.copies.entry(row.prefix(self.width)).or_default() += copies
            }
            _ => self.writes.doubt = true,
        }
    }

    /// `None` if the changes leave nothing to write.
    pub fn finish(mut self) -> Option<Writes> {
        for (row, copies) in self.copies {
            let rows = if copies < 0 { &mut self.writes.deletes } else { &mut self.writes.inserts };
            rows.extend(std::iter::repeat_n(row, copies.unsigned_abs() as usize));
        }
        let Writes { truncate, doubt, deletes, inserts, .. } = &self.writes;
        (*truncate || *doubt || deletes.len() + inserts.len() > 0).then_some(self.writes)
    }
}
