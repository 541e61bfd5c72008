//! Follows a MySQL cascade through several tables, where the log has only the delete that set it off.
//!
//! The rows that a cascade has hit in one mirror are the deleted parents of the next. That holds only if
//! the mirror had exactly the rows that the source had at that point of the log. Otherwise the indirect
//! cascade is left as it is, and its table is resynced.

use foldhash::HashMap;

use crate::batch::Writes;
use crate::connector::Position;
use crate::model::{Row, Table, TableId};

pub struct CascadeTrail<'a, P> {
    /// The mirrors that the current part of a batch has hit, each with the keys of those rows.
    hit: Vec<(&'a Table, Vec<Row>)>,
    /// Any table may have rows from as late as this position.
    horizon: Option<P>,
    /// Some tables have refetched rows since, from as late as these positions.
    refetched_until: HashMap<TableId, P>,
}

impl<'a, P: Position> CascadeTrail<'a, P> {
    pub fn new(horizon: Option<P>) -> Self {
        Self { hit: Vec::new(), horizon, refetched_until: HashMap::default() }
    }

    /// Puts each table behind the tables that it gets an indirect cascade through.
    pub fn begin_part(&mut self, writes: &mut Vec<(&'a Table, Writes)>) {
        self.hit.clear();
        if writes.iter().all(|(table, writes)| indirect_cascades(table, writes).is_empty()) {
            return;
        }
        let mut pending = std::mem::take(writes);
        while !pending.is_empty() {
            let waits = |(table, writes): &(&Table, Writes)| {
                let comes_through = |index: &usize| {
                    let cascade = &table.plan.source.cascades[*index];
                    pending
                        .iter()
                        .any(|(other, _)| table.plan.last_step_from(cascade, &other.plan).is_some())
                };
                indirect_cascades(table, writes).iter().any(comes_through)
            };
            let next = pending.iter().position(|entry| !waits(entry)).unwrap_or(0);
            writes.push(pending.remove(next));
        }
    }

    /// Turns the table's indirect cascades into direct ones, where the trail leads to them.
    pub fn follow(&self, table: &Table, writes: &mut Writes) {
        let indirect = indirect_cascades(table, writes);
        let Writes::Keyed(writes) = writes else { return };
        let mut steps = Vec::new();
        for index in indirect {
            let cascade = &table.plan.source.cascades[index];
            let found = self.hit.iter().find_map(|(parent, keys)| {
                Some((table.plan.last_step_from(cascade, &parent.plan)?, keys))
            });
            let Some((step, keys)) = found else { continue };
            writes.cascades.remove(&index);
            if !steps.contains(&step) {
                steps.push(step);
                writes.cascades.entry(step).or_default().extend_from_slice(keys);
            }
        }
    }

    /// Notes the rows that cascades have hit in a synced mirror. The batch began at `position`.
    pub fn note_hit(&mut self, table: &'a Table, keys: Vec<Row>, position: &P) {
        let mut horizons = self.horizon.iter().chain(self.refetched_until.get(table.id()));
        if horizons.all(|horizon| position.covers(horizon)) {
            self.hit.push((table, keys));
        }
    }

    /// A row that is read in place of its logged change may be gone before its cascade is in the log.
    pub fn note_refetch(&mut self, table: &Table, horizon: Option<P>) {
        self.refetched_until.extend(horizon.map(|horizon| (table.id().clone(), horizon)));
    }
}

fn indirect_cascades(table: &Table, writes: &Writes) -> Vec<usize> {
    let Writes::Keyed(writes) = writes else { return Vec::new() };
    writes
        .cascades
        .keys()
        .copied()
        .filter(|&index| table.plan.source.cascades[index].is_indirect)
        .collect()
}
