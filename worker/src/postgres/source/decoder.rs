//! Turns pgoutput's messages into segments of changes, with each row laid out as its table's plan says.
//!
//! A row's own LSN is neither unique nor ordered. So only the end of a commit, or a keepalive between
//! transactions, ever becomes a position.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;
use penstock_crds::{Problem, Reason};

use super::binding::Binding;
use super::pgoutput::{LoggedColumn, Message, OldRow, RowKind};
use super::position::{Lsn, Position, Timeline};
use super::row_change::RowChange;
use crate::connector::{StreamRequest, StreamedTable};
use crate::model::{Action, Cell, Change, Fault, Origin, Result, RowBuffer, Segment, Table};

/// A transaction is handed over in parts once its changes take this many bytes.
const PART_BYTES: usize = 1 << 20;

/// PostgreSQL counts time from the year 2000. This is that moment in Unix time.
const YEAR_2000_MICROS: i64 = 946_684_800_000_000;

pub struct Decoder {
    timeline: Timeline,
    /// The tables and partitions in an external publication, whether or not the pipeline replicates them.
    published: HashSet<u32>,
    /// The relations that had changes in the backlog, and are neither replicated nor published now.
    unknown_relations: HashSet<u32>,
    needs_origins: bool,
    tables: Vec<StreamedTable<Position>>,
    /// Transactions that committed before this are the backlog, which may predate the planned columns.
    planned_at: Lsn,
    /// For each source table or partition, the indexes in `tables` of the tables that get its changes.
    tables_by_relation: HashMap<u32, Vec<usize>>,
    relations: HashMap<u32, Relation>,
    buffer: RowBuffer,
    /// When the newest transaction committed, on this process's clock.
    committed_at: Option<Instant>,
    /// The transaction whose Begin has arrived and whose Commit has not.
    open: Option<Transaction>,
    /// The whole transactions up to `position` that have not been handed over yet.
    closed: Segment<Position>,
    position: Lsn,
    /// The ids of the transactions whose changes have not been handed over yet.
    transactions: Vec<u32>,
}

struct Transaction {
    id: u32,
    commit: Lsn,
    origin: Option<Rc<Origin>>,
    changes: Vec<Change>,
    weight: usize,
    /// Whether a part of the transaction has been handed over already.
    is_split: bool,
}

impl Transaction {
    fn push(&mut self, table: &Table, action: Action) {
        let change = Change { table: table.id().clone(), action, origin: self.origin.clone() };
        self.weight += change.weight();
        self.changes.push(change);
    }
}

struct Relation {
    columns: Vec<LoggedColumn>,
    /// One binding for each table that gets this relation's changes. Each is made on first use, so
    /// that a column layout from before the table's start position never causes an error.
    bindings: Vec<Option<Binding>>,
}

impl Decoder {
    pub fn new(
        timeline: Timeline,
        published: HashSet<u32>,
        request: &StreamRequest<Position>,
    ) -> Self {
        let mut tables_by_relation: HashMap<u32, Vec<usize>> = HashMap::default();
        for (index, StreamedTable { table, .. }) in request.tables.iter().enumerate() {
            for part in &table.plan.source.parts {
                tables_by_relation.entry(part.id).or_default().push(index);
            }
        }
        Self {
            timeline,
            published,
            unknown_relations: HashSet::new(),
            needs_origins: request.needs_origins(),
            tables: request.tables.clone(),
            planned_at: request.planned_at.lsn,
            tables_by_relation,
            relations: HashMap::default(),
            buffer: RowBuffer::default(),
            committed_at: None,
            open: None,
            closed: Segment::default(),
            position: request.from.lsn,
            transactions: Vec::new(),
        }
    }

    pub fn push(&mut self, message: Message) -> Result<(), Fault> {
        match message {
            Message::Keepalive { sent } if self.open.is_none() => self.advance(sent),
            Message::Keepalive { .. } | Message::Ignored => {}
            Message::Begin { commit, age, committed_at, transaction } => {
                self.begin(transaction, commit, committed_at, age)
            }
            Message::Commit { end } => self.commit(end)?,
            Message::Relation { id, columns } => {
                let table_count = self.tables_by_relation.get(&id).map_or(0, Vec::len);
                self.relations.insert(id, Relation { columns, bindings: vec![None; table_count] });
            }
            Message::Row { relation, kind, old, new } => self.row(relation, kind, old, &new)?,
            Message::Truncate { relations } => self.truncate(&relations)?,
        }
        Ok(())
    }

    /// Returns how long ago the newest transaction committed.
    pub fn lag(&self) -> Duration {
        self.committed_at.map_or(Duration::ZERO, |time| time.elapsed())
    }

    /// Hands over the segments that are ready, and returns the ids of their transactions.
    pub fn drain_into(&mut self, segments: &mut VecDeque<Segment<Position>>) -> Vec<u32> {
        if self.closed.end.is_some() {
            segments.push_back(std::mem::take(&mut self.closed));
        }
        // The first part opens a transaction on the target. After that, even an empty part keeps it alive.
        if let Some(open) = &mut self.open
            && (open.is_split || open.weight >= PART_BYTES)
        {
            open.is_split = true;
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
            self.closed.end = Some(self.timeline.at(to));
        }
    }

    fn begin(&mut self, id: u32, commit: Lsn, committed_at: i64, age_micros: i64) {
        let origin = self.needs_origins.then(|| {
            let unix_micros = committed_at.saturating_add(YEAR_2000_MICROS);
            let committed_at = Timestamp::from_microsecond(unix_micros).unwrap_or_default();
            Rc::new(Origin { committed_at, position: commit.to_string(), id: id.to_string() })
        });
        let age = Duration::from_micros(age_micros.max(0) as u64);
        self.committed_at = Instant::now().checked_sub(age);
        self.open = Some(Transaction {
            id,
            commit,
            origin,
            changes: Vec::new(),
            weight: 0,
            is_split: false,
        });
    }

    fn commit(&mut self, end: Lsn) -> Result<()> {
        let mut transaction = self.open.take().ok_or_else(out_of_order)?;
        if !transaction.changes.is_empty() {
            self.transactions.push(transaction.id);
        }
        self.closed.changes.append(&mut transaction.changes);
        self.closed.committed_at = self.committed_at;
        self.advance(end);
        Ok(())
    }

    fn row<'a>(
        &mut self,
        id: u32,
        kind: RowKind,
        old: Option<OldRow<'a>>,
        new: &[Cell<'a>],
    ) -> Result<(), Fault> {
        let open = self.open.as_mut().ok_or_else(out_of_order)?;
        let relation = self.relations.get_mut(&id).ok_or_else(out_of_order)?;
        let Some(indexes) = self.tables_by_relation.get(&id) else {
            return Ok(self.row_of_unplanned_relation(id)?);
        };
        let is_backlog = open.commit < self.planned_at;
        for (&index, binding) in indexes.iter().zip(&mut relation.bindings) {
            let StreamedTable { table, since } = &self.tables[index];
            if open.commit < since.lsn {
                continue;
            }
            let plan = &table.plan;
            let binding = match binding {
                Some(binding) => binding,
                None => binding.insert(Binding::new(plan, id, &relation.columns, is_backlog)?),
            };
            let change = RowChange { plan, binding, kind, old: old.as_ref(), new };
            change.emit(&mut self.buffer, |action| open.push(table, action))?;
        }
        Ok(())
    }

    /// Handles a row change in a relation that belongs to none of the pipeline's tables.
    fn row_of_unplanned_relation(&mut self, id: u32) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(out_of_order)?;
        if self.published.contains(&id) {
            return Ok(());
        }
        if open.commit >= self.planned_at {
            let detail = "a table or partition was added while the worker was running";
            return Err(Reason::CatalogChanged.at("the source's publication", detail));
        }
        // The relation may have been a partition that was attached and removed while no worker was
        // running. So the history of every partitioned table gets a gap row, once for each relation.
        let is_first_change = self.unknown_relations.insert(id);
        if is_first_change {
            for StreamedTable { table, since } in &self.tables {
                let plan = &table.plan;
                if plan.is_history() && plan.source.partitioned && open.commit >= since.lsn {
                    open.push(table, Action::Gap);
                }
            }
        }
        Ok(())
    }

    fn truncate(&mut self, relations: &[u32]) -> Result<(), Fault> {
        let open = self.open.as_mut().ok_or_else(out_of_order)?;
        // A table is listed once for each of its partitions that was truncated.
        let mut indexes: Vec<usize> = relations
            .iter()
            .filter_map(|id| self.tables_by_relation.get(id))
            .flatten()
            .copied()
            .collect();
        indexes.retain(|&index| open.commit >= self.tables[index].since.lsn);
        indexes.sort_unstable();
        for truncated in indexes.chunk_by(usize::eq) {
            let table = &self.tables[truncated[0]].table;
            let plan = &table.plan;
            if truncated.len() >= plan.source.parts.len() {
                open.push(table, Action::Truncate);
            } else if plan.is_history() {
                open.push(table, Action::Gap);
            } else {
                let detail = "some of the source table's partitions were truncated";
                return Err(Fault::schema_changed(&plan.id, detail));
            }
        }
        Ok(())
    }
}

fn out_of_order() -> Problem {
    Reason::UnexpectedError.at(
        "the source's replication stream",
        "a message arrived outside a transaction, or before the description of its table",
    )
}
