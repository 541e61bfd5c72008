//! From pgoutput's messages to segments of changes, laid out as the plans say.
//!
//! A row's own LSN is neither unique nor ordered, so only the end of a commit, or a keepalive
//! between transactions, ever becomes a position.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;
use penstock_crds::{Problem, Reason};

use super::pgoutput::{LoggedColumn, Message, OldRow, RowKind};
use super::position::{History, Lsn, Position};
use crate::engine::StreamRequest;
use crate::model::{
    Action, Cell, Change, Column, Mirror, Origin, Plan, Result, RowBuffer, Segment, is_subsequence,
};

/// A transaction is passed on in parts once it has grown to this.
const PART: usize = 1 << 20;

const YEAR_2000_MICROS: i64 = 946_684_800_000_000;

pub struct Decoder {
    history: History,
    /// The tables and partitions that the publication is known to have, the pipeline's or not.
    published: HashSet<u32>,
    /// Those of the backlog that it no longer has.
    strangers: HashSet<u32>,
    needs_origins: bool,
    mirrors: Rc<[Mirror]>,
    since: Vec<Lsn>,
    planned_at: Lsn,
    /// The mirrors that each table or partition feeds.
    feeds: HashMap<u32, Vec<usize>>,
    relations: HashMap<u32, Relation>,
    buffer: RowBuffer,
    /// When the newest transaction committed, on this process's clock.
    committed_at: Option<Instant>,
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
    origin: Option<Rc<Origin>>,
    changes: Vec<Change>,
    weight: usize,
    /// Whether a part of it has been handed over.
    parted: bool,
}

impl Transaction {
    fn push(&mut self, table: usize, action: Action) {
        let change = Change { table, action, origin: self.origin.clone() };
        self.weight += change.weight();
        self.changes.push(change);
    }
}

struct Relation {
    columns: Vec<LoggedColumn>,
    /// For each mirror, where each of its cells is in a logged row. Worked out on first use, so that
    /// a shape from before a table's copy began is never objected to.
    bindings: Vec<Option<Binding>>,
}

#[derive(Clone)]
struct Binding {
    /// `None` where the log does not carry the column.
    positions: Vec<Option<usize>>,
    /// If not, only the key is used, and the row is read from the table.
    trusted: bool,
}

impl Decoder {
    pub fn new(
        history: History,
        published: HashSet<u32>,
        request: &StreamRequest<Position>,
    ) -> Self {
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
            published,
            strangers: HashSet::new(),
            needs_origins: request.mirrors.iter().any(|mirror| mirror.plan.needs_old_rows()),
            mirrors: request.mirrors.clone(),
            since: request.since.iter().map(|position| position.lsn).collect(),
            planned_at: request.planned_at.lsn,
            feeds,
            relations: HashMap::default(),
            buffer: RowBuffer::default(),
            committed_at: None,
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
            Message::Begin { commit, age, committed_at, transaction: id } => {
                let origin = self.needs_origins.then(|| {
                    let committed_at =
                        Timestamp::from_microsecond(committed_at.saturating_add(YEAR_2000_MICROS))
                            .unwrap_or_default();
                    Rc::new(Origin {
                        committed_at,
                        position: commit.to_string(),
                        id: id.to_string(),
                    })
                });
                self.committed_at =
                    Instant::now().checked_sub(Duration::from_micros(age.max(0) as u64));
                self.open = Some(Transaction {
                    id,
                    commit,
                    origin,
                    changes: Vec::new(),
                    weight: 0,
                    parted: false,
                });
            }
            Message::Commit { end } => {
                let mut transaction = self.open.take().ok_or_else(out_of_order)?;
                self.transactions
                    .extend((!transaction.changes.is_empty()).then_some(transaction.id));
                self.closed.changes.append(&mut transaction.changes);
                self.closed.committed_at = self.committed_at;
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

    /// How old the newest transaction is.
    pub fn lag(&self) -> Duration {
        self.committed_at.map_or(Duration::ZERO, |at| at.elapsed())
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

    fn row<'a>(
        &mut self,
        id: u32,
        kind: RowKind,
        old: Option<OldRow<'a>>,
        new: &[Cell<'a>],
    ) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(out_of_order)?;
        let relation = self.relations.get_mut(&id).ok_or_else(out_of_order)?;
        let backlog = open.commit < self.planned_at;
        let Some(tables) = self.feeds.get(&id) else {
            if !backlog && !self.published.contains(&id) {
                return Err(
                    Reason::CatalogChanged.at("the publication", "it has a new table or partition")
                );
            }
            // It may have been a partition that came and went while nobody was watching.
            if !self.published.contains(&id) && self.strangers.insert(id) {
                for (table, Mirror { plan, .. }) in self.mirrors.iter().enumerate() {
                    if plan.history.is_some()
                        && plan.source.partitioned
                        && open.commit >= self.since[table]
                    {
                        open.push(table, Action::Gap);
                    }
                }
            }
            return Ok(());
        };
        for (&table, binding) in tables.iter().zip(&mut relation.bindings) {
            if open.commit < self.since[table] {
                continue;
            }
            let plan = &self.mirrors[table].plan;
            let Binding { positions, trusted } = match binding {
                Some(binding) => binding,
                unbound => unbound.insert(bind(plan, id, &relation.columns, backlog)?),
            };
            let old_cell = |at: usize| match &old {
                Some(old) if old.whole || at < plan.key_width => cell(&old.cells, positions[at]),
                _ => Cell::Absent,
            };
            let new_cell = |at: usize| match cell(new, positions[at]) {
                Cell::Absent => old_cell(at),
                cell => cell,
            };
            if plan.needs_old_rows() {
                let mut row = |cell: &dyn Fn(usize) -> Cell<'a>| {
                    self.buffer.row((0..plan.carried.len()).map(cell))
                };
                let action = match (kind, old.as_ref().is_some_and(|old| old.whole)) {
                    _ if !*trusted => Action::Doubt("logged while its columns had other names"),
                    (RowKind::Insert, _) => Action::Insert { new: row(&new_cell) },
                    (RowKind::Update, true) => {
                        Action::Update { old: Some(row(&old_cell)), new: row(&new_cell) }
                    }
                    (RowKind::Delete, true) => Action::Delete { old: row(&old_cell) },
                    (_, false) => Action::Doubt(
                        "logged without its old row, as the replica identity was not FULL",
                    ),
                };
                open.push(table, action);
                continue;
            }
            // A key cell is never NULL, so one that looks it was left out of the replica identity.
            let is_value = |cell| matches!(cell, Cell::Value(_));
            let has_key = |at| {
                (old.is_none() || is_value(old_cell(at)))
                    && (kind == RowKind::Delete || is_value(new_cell(at)))
            };
            if !(0..plan.key_width).all(has_key) {
                return Err(schema_changed(plan, "a change was logged without its key"));
            }

            let (key, row, buffer) = (0..plan.key_width, 0..plan.carried.len(), &mut self.buffer);
            let old_key = old.is_some().then(|| buffer.row(key.clone().map(old_cell)));
            let mut push = |action| open.push(table, action);
            match (kind, old_key) {
                (RowKind::Insert, _) if *trusted => {
                    push(Action::Insert { new: buffer.row(row.map(new_cell)) })
                }
                (RowKind::Update, old) if *trusted => {
                    push(Action::Update { old, new: buffer.row(row.map(new_cell)) })
                }
                (RowKind::Delete, Some(old)) => push(Action::Delete { old }),
                (_, old) => {
                    let keys = old.into_iter().chain([buffer.row(key.map(new_cell))]);
                    keys.for_each(|key| push(Action::Reread { key }));
                }
            }
        }
        Ok(())
    }

    fn truncate(&mut self, relations: &[u32]) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(out_of_order)?;
        let mut tables: Vec<usize> =
            relations.iter().filter_map(|id| self.feeds.get(id)).flatten().copied().collect();
        tables.retain(|&table| open.commit >= self.since[table]);
        tables.sort_unstable();
        for same in tables.chunk_by(usize::eq) {
            let plan = &self.mirrors[same[0]].plan;
            match (same.len() < plan.source.parts.len(), &plan.history) {
                (false, _) => open.push(same[0], Action::Truncate),
                (true, Some(_)) => open.push(same[0], Action::Gap),
                (true, None) => {
                    return Err(schema_changed(plan, "some of its partitions were truncated"));
                }
            }
        }
        Ok(())
    }
}

fn cell<'a>(cells: &[Cell<'a>], at: Option<usize>) -> Cell<'a> {
    at.and_then(|at| cells.get(at).copied()).unwrap_or(Cell::Absent)
}

/// Finds the plan's columns in a logged row.
///
/// A name alone proves nothing, since an excluded column may have been renamed to it. So a row is
/// trusted only if it is as the catalog had it, give or take columns added or dropped since. A shape
/// that is newer than the plan needs a new survey first.
fn bind(plan: &Plan, id: u32, logged: &[LoggedColumn], backlog: bool) -> Result<Binding> {
    let part = plan.source.parts.iter().find(|part| part.id == id);
    let planned = part.map_or(&[][..], |part| &part.logged);
    let sent: Vec<String> = logged.iter().map(|column| column.name.clone()).collect();
    let find = |column: &Column| {
        let wanted = (&column.name, column.value_type.id, column.value_type.modifier);
        logged.iter().position(|sent| (&sent.name, sent.type_id, sent.modifier) == wanted)
    };
    let positions: Vec<_> =
        plan.carried.iter().map(|column| find(column).filter(|_| column.logged)).collect();
    let complete =
        plan.carried.iter().zip(&positions).all(|(column, at)| at.is_some() || !column.logged);
    let in_order = is_subsequence(planned, &sent) || is_subsequence(&sent, planned);
    if backlog && plan.history.is_some() {
        let positions = plan.older_positions(&sent, planned);
        Ok(Binding { trusted: positions.is_some(), positions: positions.unwrap_or_default() })
    } else if backlog || complete && planned == sent {
        Ok(Binding { positions, trusted: complete && in_order })
    } else {
        Err(Reason::CatalogChanged.at(&plan.source.name, "its columns changed"))
    }
}

fn schema_changed(plan: &Plan, detail: &str) -> Problem {
    Reason::SchemaChanged.at(&plan.source.name, detail)
}

fn out_of_order() -> Problem {
    Reason::UnexpectedError.at(
        "the replication stream",
        "a message came outside its transaction or before its table's description",
    )
}
