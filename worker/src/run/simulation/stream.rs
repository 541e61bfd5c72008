//! A log that leaves out unchanged values and the rows that a cascade deletes, as real logs do.

use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;
use std::slice::from_ref;
use std::str::FromStr;

use penstock_crds::Problem;

use super::world::{
    BODY, CODE, Logged, SourceRow, chance, pack, pack_whole, pick, round_trip, table_index, world,
};
use crate::connector::{ChangeStream, DurableReceiver, Position, StreamedTable};
use crate::model::{Action, Cell, Change, Fault, Origin, Plan, Result, Row, Segment};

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
    pub durable: DurableReceiver<LogIndex>,
    pub ready: VecDeque<Segment<LogIndex>>,
}

impl ChangeStream for SimulatedStream {
    type Position = LogIndex;

    async fn next(&mut self) -> Result<Segment<LogIndex>, Fault> {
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

        // Now and then a transaction comes in two parts, as a large one does.
        let mut first_part = self.decode_transaction()?;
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
    fn decode_transaction(&self) -> Result<Vec<Change>, Fault> {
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
            for StreamedTable { table, since } in &self.tables {
                if table_index(&table.plan.source.name.name) == written && position > since.0 {
                    let action = decode(&table.plan, logged)?;
                    let origin = Some(origin.clone());
                    changes.push(Change { table: table.id().clone(), action, origin });
                }
            }
        }
        Ok(changes)
    }
}

fn decode(plan: &Plan, logged: &Logged) -> Result<Action, Fault> {
    let old_columns = if plan.needs_old_rows() { &plan.carried[..] } else { plan.key() };
    Ok(match logged {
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
        Logged::Rewrite => return Err(Fault::schema_changed(&plan.id, "the table was rewritten")),
    })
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
