//! A log that leaves out unchanged values and the rows that a cascade deletes, as real logs do.

use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;
use std::slice::from_ref;
use std::str::FromStr;

use penstock_crds::Problem;
use penstock_crds::state::TableEdit;

use super::world::{
    BODY, CODE, EXTRA, ID, Logged, RESHAPED, SourceRow, chance, pack, pack_whole, pick, round_trip,
    table_index, world,
};
use crate::connector::{ChangeStream, DurableReceiver, Position, StreamedTable, TableUpdates};
use crate::model::{Action, Cell, Change, Origin, Plan, Result, Row, Segment};

/// The index of the last transaction before it.
#[derive(Clone, Copy, PartialEq)]
pub struct LogIndex(pub usize);

impl Position for LogIndex {
    fn covers(&self, other: &Self) -> bool {
        self.0 >= other.0
    }
}

impl fmt::Display for LogIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for LogIndex {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(text.parse().unwrap()))
    }
}

pub struct SimulatedStream {
    pub position: usize,
    pub tables: Vec<StreamedTable<LogIndex>>,
    pub updates: TableUpdates<LogIndex>,
    pub durable: DurableReceiver<LogIndex>,
    pub ready: VecDeque<Segment<LogIndex>>,
}

impl ChangeStream for SimulatedStream {
    type Position = LogIndex;

    async fn next(&mut self) -> Result<Segment<LogIndex>> {
        round_trip().await?;
        if let Some(rest) = self.ready.pop_front() {
            return Ok(rest);
        }
        let mut grown = world(|world| {
            // The source discards whatever has been acknowledged.
            world.retained_from = Some(self.durable.get().0);
            world.log_grown.subscribe()
        });
        if world(|world| world.log_end()) == self.position {
            grown.changed().await.unwrap();
        }
        self.position += 1;
        if self.updates.apply_to(&mut self.tables) {
            world(|world| {
                world.streamed = self.tables.iter().map(|one| one.table.plan.clone()).collect()
            });
        }

        // Now and then a transaction comes in two parts, as a large one does.
        let mut first_part = self.decode_transaction();
        let split = if chance(5) { pick(first_part.len() + 1) } else { 0 };
        let changes = first_part.split_off(split);
        let last = Segment { changes, end: Some(LogIndex(self.position)), committed_at: None };
        if first_part.is_empty() {
            return Ok(last);
        }
        self.ready.push_back(last);
        Ok(Segment { changes: first_part, ..Segment::default() })
    }
}

impl SimulatedStream {
    fn decode_transaction(&self) -> Vec<Change> {
        let position = self.position;
        let (written, logged) =
            world(|world| (world.log[position].table, world.log[position].changes.clone()));
        let origin = Rc::new(Origin {
            committed_at: jiff::Timestamp::UNIX_EPOCH,
            position: position.to_string(),
            id: position.to_string(),
        });
        let mut changes = Vec::new();
        for logged in &logged {
            for streamed in &self.tables {
                let StreamedTable { table, since, .. } = streamed;
                if table_index(&table.plan.source.name.name) == written && position > since.0 {
                    let actions = actions(streamed, position, logged).into_iter();
                    changes.extend(
                        actions.map(|action| Change::new(table, action, Some(origin.clone()))),
                    );
                }
            }
        }
        changes
    }
}

/// As on PostgreSQL, a row shows the names of its columns and the id of its partition, and nothing else.
fn actions(streamed: &StreamedTable<LogIndex>, position: usize, logged: &Logged) -> Vec<Action> {
    let plan = &streamed.table.plan;
    let must_refetch = streamed.refetch_until.is_some_and(|until| position <= until.0);
    let (old, new) = match logged {
        Logged::Row { old, new } if !plan.needs_old_rows() => (old, new),
        Logged::Row { .. } if must_refetch => return vec![Action::Unlogged("logged earlier")],
        Logged::Truncate if must_refetch && !plan.source.parts.is_empty() => {
            return vec![Action::Redefined(vec![TableEdit::RemoveRows { partition: None }])];
        }
        _ => return vec![decode(plan, logged)],
    };
    let mut keys = Vec::from_iter(old.iter().chain(new).map(|row| row[ID]));
    let mut is_trusted = !must_refetch;
    let mut actions = Vec::new();
    if table_index(&plan.source.name.name) == RESHAPED {
        let (then, now) = world(|world| (world.log[position].layout, world.layout));
        let is_planned =
            |key: u8| plan.source.parts.iter().any(|part| part.id == then.partition_of(key));
        is_trusted &= keys.iter().all(|&key| is_planned(key));
        keys.retain(|&key| is_planned(key) || then.partition_of(key) == now.partition_of(key));
        let plans_extra = plan.source.columns.len() > EXTRA;
        let has_other_columns = then.extra.is_some() != plans_extra;
        let is_backlog = position <= streamed.planned_at.0;
        is_trusted &= !has_other_columns || (is_backlog && !plans_extra);
        if (has_other_columns && !is_backlog) || !keys.iter().all(|&key| is_planned(key)) {
            actions.push(Action::Redefined(Vec::new()));
        }
    }
    if is_trusted {
        return vec![decode(plan, logged)];
    }
    actions.extend(
        keys.into_iter().map(|key| Action::Refetch { key: pack_whole(plan.key(), &[key]) }),
    );
    actions
}

fn decode(plan: &Plan, logged: &Logged) -> Action {
    let old_columns = if plan.needs_old_rows() { &plan.carried[..] } else { plan.key() };
    match logged {
        Logged::Row { old: Some(old), new: Some(new) } => {
            Action::Update { old: Some(pack_whole(old_columns, old)), new: updated(plan, old, new) }
        }
        Logged::Row { new: Some(new), .. } => {
            Action::Insert { new: pack_whole(&plan.carried, new) }
        }
        Logged::Row { old, .. } => Action::Delete { old: pack_whole(old_columns, &old.unwrap()) },
        Logged::Truncate => Action::Truncate,
        Logged::Cascade(parent) => {
            Action::Cascade { cascade: 0, values: pack_whole(plan.key(), &[*parent]) }
        }
        Logged::Rewrite if plan.is_history() => Action::Gap,
        Logged::Rewrite => Action::needs_resync("the table was rewritten"),
    }
}

/// Leaves out some unchanged values, unless the log has the whole old row to take them from.
fn updated(plan: &Plan, old: &SourceRow, new: &SourceRow) -> Row {
    let first_omitted = if chance(3) { CODE } else { BODY };
    pack(&plan.carried, |column| {
        if !plan.needs_old_rows() && column >= first_omitted && old[column] == new[column] {
            Cell::Absent
        } else {
            Cell::Value(from_ref(&new[column]))
        }
    })
}
