//! From pgoutput's messages to segments of changes, laid out as the plans say.
//!
//! A row's own LSN is neither unique nor ordered, so only the end of a commit, or a keepalive
//! between transactions, ever becomes a position.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use penstock_crds::{Problem, Reason};

use super::pgoutput::{LoggedColumn, Message, OldRow, RowKind};
use super::position::{History, Lsn, Position};
use crate::engine::StreamRequest;
use crate::model::{Action, Cell, Change, Mirror, Plan, Result, RowBuffer, Segment};

/// A transaction is passed on in parts once it has grown to this.
const PART: usize = 1 << 20;

pub struct Decoder {
    history: History,
    mirrors: Rc<[Mirror]>,
    since: Vec<Lsn>,
    planned_at: Lsn,
    /// The mirrors that each table or partition feeds.
    feeds: HashMap<u32, Vec<usize>>,
    relations: HashMap<u32, Relation>,
    buffer: RowBuffer,
    open: Option<Transaction>,
    /// Whole transactions, up to `position`.
    closed: Segment<Position>,
    position: Lsn,
    /// The transactions with changes that have not been handed over yet.
    transactions: Vec<u32>,
}

struct Transaction {
    id: u32,
    commit: Lsn,
    changes: Vec<Change>,
    weight: usize,
    /// Whether a part of it has been handed over.
    parted: bool,
}

struct Relation {
    columns: Vec<LoggedColumn>,
    /// For each mirror, where each of its cells is in a logged row. Worked out on first use, so that
    /// a shape from before a table's copy began is never objected to.
    bindings: Vec<Option<Vec<Option<usize>>>>,
}

impl Decoder {
    pub fn new(history: History, request: &StreamRequest<Position>) -> Self {
        let mut feeds: HashMap<u32, Vec<usize>> = HashMap::default();
        for (table, mirror) in request.mirrors.iter().enumerate() {
            mirror
                .plan
                .source
                .parts
                .iter()
                .for_each(|part| feeds.entry(part.id).or_default().push(table));
        }
        Self {
            history,
            mirrors: request.mirrors.clone(),
            since: request.since.iter().map(|position| position.lsn).collect(),
            planned_at: request.planned_at.lsn,
            feeds,
            relations: HashMap::default(),
            buffer: RowBuffer::default(),
            open: None,
            closed: Segment::default(),
            position: request.from.lsn,
            transactions: Vec::new(),
        }
    }

    pub fn push(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Keepalive { sent } if self.open.is_none() => self.advance(sent),
            Message::Keepalive { .. } | Message::Note => {}
            Message::Begin { commit, transaction: id } => {
                self.open =
                    Some(Transaction { id, commit, changes: Vec::new(), weight: 0, parted: false });
            }
            Message::Commit { end, age } => {
                let mut transaction = self.open.take().ok_or_else(out_of_order)?;
                self.transactions
                    .extend((!transaction.changes.is_empty()).then_some(transaction.id));
                self.closed.changes.append(&mut transaction.changes);
                self.closed.committed_at =
                    Instant::now().checked_sub(Duration::from_micros(age.max(0) as u64));
                self.advance(end);
            }
            Message::Relation { id, columns } => {
                let bindings = vec![None; self.feeds.get(&id).map_or(0, Vec::len)];
                self.relations.insert(id, Relation { columns, bindings });
            }
            Message::Row { relation, kind, old, new } => self.row(relation, kind, old, &new)?,
            Message::Truncate { relations } => self.truncate(&relations)?,
        }
        Ok(())
    }

    /// Hands over what is ready, and returns the transactions that it is from.
    pub fn drain_into(&mut self, segments: &mut VecDeque<Segment<Position>>) -> Vec<u32> {
        if self.closed.end.is_some() {
            segments.push_back(std::mem::take(&mut self.closed));
        }
        // Once a transaction is open on the target, even an empty part keeps it alive.
        if let Some(open) = self.open.as_mut().filter(|open| open.parted || open.weight >= PART) {
            open.parted = true;
            self.transactions.push(open.id);
            segments.push_back(Segment {
                changes: std::mem::take(&mut open.changes),
                ..Segment::default()
            });
        }
        std::mem::take(&mut self.transactions)
    }

    fn advance(&mut self, to: Lsn) {
        if to > self.position {
            self.position = to;
            self.closed.end = Some(self.history.at(to));
        }
    }

    fn row(&mut self, id: u32, kind: RowKind, old: Option<OldRow>, new: &[Cell]) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(out_of_order)?;
        let relation = self.relations.get_mut(&id).ok_or_else(out_of_order)?;
        let backlog = open.commit < self.planned_at;
        let Some(tables) = self.feeds.get(&id) else {
            return if backlog {
                Ok(())
            } else {
                Err(Reason::CatalogChanged.at("the publication", "it has a new table or partition"))
            };
        };
        for (&table, binding) in tables.iter().zip(&mut relation.bindings) {
            if open.commit < self.since[table] {
                continue;
            }
            let plan = &self.mirrors[table].plan;
            let binding = match binding {
                Some(binding) => binding,
                unbound => unbound.insert(bind(plan, id, &relation.columns, backlog)?),
            };
            let old_cell = |at: usize| match &old {
                Some(old) if old.whole || at < plan.key_width => cell(&old.cells, binding[at]),
                _ => Cell::Absent,
            };
            let new_cell = |at: usize| match cell(new, binding[at]) {
                Cell::Absent => old_cell(at),
                cell => cell,
            };
            // A key cell is never NULL, so one that looks it was left out of the replica identity.
            let is_value = |cell| matches!(cell, Cell::Value(_));
            let has_key = |at| {
                (old.is_none() || is_value(old_cell(at)))
                    && (kind == RowKind::Delete || is_value(new_cell(at)))
            };
            if !(0..plan.key_width).all(has_key) {
                return Err(schema_changed(plan, "a change was logged without its key"));
            }

            let (width, buffer) = (plan.carried.len(), &mut self.buffer);
            let action = match kind {
                RowKind::Insert => Action::Insert { new: buffer.row((0..width).map(new_cell)) },
                RowKind::Update => Action::Update {
                    old: old.is_some().then(|| buffer.row((0..plan.key_width).map(old_cell))),
                    new: buffer.row((0..width).map(new_cell)),
                },
                RowKind::Delete => {
                    Action::Delete { old: buffer.row((0..plan.key_width).map(old_cell)) }
                }
            };
            let change = Change { table, action };
            open.weight += change.weight();
            open.changes.push(change);
        }
        Ok(())
    }

    fn truncate(&mut self, relations: &[u32]) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(out_of_order)?;
        let mut tables: Vec<usize> =
            relations.iter().filter_map(|id| self.feeds.get(id)).flatten().copied().collect();
        tables.sort_unstable();
        for same in tables.chunk_by(usize::eq).filter(|same| open.commit >= self.since[same[0]]) {
            let plan = &self.mirrors[same[0]].plan;
            if same.len() < plan.source.parts.len() {
                return Err(schema_changed(plan, "some of its partitions were truncated"));
            }
            open.changes.push(Change { table: same[0], action: Action::Truncate });
        }
        Ok(())
    }
}

fn cell<'a>(cells: &[Cell<'a>], at: Option<usize>) -> Cell<'a> {
    at.and_then(|at| cells.get(at).copied()).unwrap_or(Cell::Absent)
}

/// Finds the plan's columns in a logged row.
///
/// A name alone proves nothing, since an excluded column may have been renamed to it. So the row
/// must be as the catalog had it. Only the backlog may differ, by columns added or dropped since.
fn bind(
    plan: &Plan,
    id: u32,
    logged: &[LoggedColumn],
    backlog: bool,
) -> Result<Vec<Option<usize>>> {
    let planned =
        plan.source.parts.iter().filter(|part| part.id == id).flat_map(|part| &part.logged);
    let (planned, sent): (Vec<&String>, Vec<&String>) =
        (planned.collect(), logged.iter().map(|c| &c.name).collect());
    let within = |few: &[&String], many: &[&String]| {
        let mut many = many.iter();
        few.iter().all(|name| many.any(|other| other == name))
    };
    let same_order =
        planned == sent || backlog && (within(&planned, &sent) || within(&sent, &planned));
    let find = |column: &crate::model::Column| {
        let wanted = (&column.name, column.value_type.id, column.value_type.modifier);
        match column.logged {
            true => {
                logged.iter().position(|c| (&c.name, c.type_id, c.modifier) == wanted).map(Some)
            }
            false => Some(None),
        }
    };
    match plan.carried.iter().map(find).collect::<Option<_>>().filter(|_| same_order) {
        Some(binding) => Ok(binding),
        None if backlog => {
            Err(schema_changed(plan, "changes were logged while its columns were different"))
        }
        None => Err(Reason::CatalogChanged.at(&plan.source.name, "its columns changed")),
    }
}

fn schema_changed(plan: &Plan, detail: &str) -> Problem {
    Reason::SchemaChanged.at(&plan.source.name, detail).fix(plan.recopy())
}

fn out_of_order() -> Problem {
    Reason::UnexpectedError.at(
        "the replication stream",
        "a message came outside its transaction or before its table's description",
    )
}
