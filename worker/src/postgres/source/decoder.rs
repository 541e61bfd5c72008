//! Turns pgoutput's messages into segments of changes, with each row laid out as its table's plan says.
//!
//! A row's own LSN is neither unique nor ordered. So only the end of a commit, or a keepalive between
//! transactions, ever becomes a position.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;
use penstock_crds::state::TableEdit;
use penstock_crds::{Problem, Reason};

use super::binding::Binding;
use super::lineage::Lineage;
use super::pgoutput::{LoggedColumn, Message, OldRow, RowKind};
use super::position::{Lsn, Position, Timeline};
use super::row_change::RowChange;
use crate::connector::{StreamRequest, StreamedTable, TableUpdates};
use crate::model::{Action, Cell, Change, Origin, Result, RowBuffer, Segment, Table};

/// A transaction is handed over in parts once its changes take this many bytes.
const PART_BYTES: usize = 1 << 20;

/// PostgreSQL counts time from the year 2000. This is that moment in Unix time.
const YEAR_2000_MICROS: i64 = 946_684_800_000_000;

pub struct Decoder {
    timeline: Timeline,
    needs_origins: bool,
    tables: Vec<StreamedTable<Position>>,
    updates: TableUpdates<Position>,
    /// For each source table or partition, the indexes in `tables` of the tables that get its changes.
    tables_by_relation: HashMap<u32, Vec<usize>>,
    /// What the catalog says of the relations that were in no plan when the stream met them.
    strangers: HashMap<u32, Lineage>,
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
        let change = Change::new(table, action, self.origin.clone());
        self.weight += change.weight();
        self.changes.push(change);
    }
}

struct Relation {
    columns: Vec<LoggedColumn>,
    /// One binding for each table that gets this relation's changes. Each is made on first use, so
    /// that a column layout from before the table's start position never causes an error.
    bindings: Vec<Option<Binding>>,
    /// Whether the histories have had their gap row for this relation, which is in no plan.
    has_left_gap: bool,
}

impl Decoder {
    pub fn new(timeline: Timeline, request: &StreamRequest<Position>) -> Self {
        let mut decoder = Self {
            timeline,
            needs_origins: false,
            tables: request.tables.clone(),
            updates: request.updates.clone(),
            tables_by_relation: HashMap::default(),
            strangers: HashMap::default(),
            relations: HashMap::default(),
            buffer: RowBuffer::default(),
            committed_at: None,
            open: None,
            closed: Segment::default(),
            position: request.from.lsn,
            transactions: Vec::new(),
        };
        decoder.index_tables();
        decoder
    }

    /// Returns the relation that `message` describes, if it is in no plan.
    pub fn stranger_in(&self, message: &Message) -> Option<u32> {
        let Message::Relation { id, .. } = message else { return None };
        let is_planned =
            self.tables_by_relation.contains_key(id) && !self.strangers.contains_key(id);
        (!is_planned).then_some(*id)
    }

    /// A partition that is newer than its table's plan goes to that table, which is then planned again.
    pub fn introduce(&mut self, relation: u32, lineage: Lineage) {
        self.strangers.insert(relation, lineage);
        self.tables_by_relation.remove(&relation);
        self.index_stranger(relation);
    }

    fn index_tables(&mut self) {
        self.needs_origins = self.tables.iter().any(|one| one.table.plan.needs_old_rows());
        self.tables_by_relation.clear();
        for (index, StreamedTable { table, .. }) in self.tables.iter().enumerate() {
            for part in &table.plan.source.parts {
                self.tables_by_relation.entry(part.id).or_default().push(index);
            }
        }
        for relation in self.relations.values_mut() {
            relation.bindings.clear();
        }
        // A plan that has the relation knows it better, and will also know when it is gone.
        self.strangers.retain(|id, _| !self.tables_by_relation.contains_key(id));
        for stranger in Vec::from_iter(self.strangers.keys().copied()) {
            self.index_stranger(stranger);
        }
    }

    fn index_stranger(&mut self, relation: u32) {
        let ancestors = &self.strangers[&relation].ancestors;
        for (index, StreamedTable { table, .. }) in self.tables.iter().enumerate() {
            if ancestors.contains(&table.plan.source.id) {
                self.tables_by_relation.entry(relation).or_default().push(index);
            }
        }
    }

    pub fn push(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Keepalive { sent } if self.open.is_none() => self.advance(sent),
            Message::Keepalive { .. } | Message::Ignored => {}
            Message::Begin { commit, age, committed_at, transaction } => {
                self.begin(transaction, commit, committed_at, age)
            }
            Message::Commit { end } => self.commit(end)?,
            Message::Relation { id, columns } => {
                let has_left_gap = self.relations.get(&id).is_some_and(|old| old.has_left_gap);
                self.relations.insert(id, Relation { columns, bindings: Vec::new(), has_left_gap });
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
        if self.updates.apply_to(&mut self.tables) {
            self.index_tables();
        }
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
    ) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(out_of_order)?;
        let relation = self.relations.get_mut(&id).ok_or_else(out_of_order)?;
        let Some(indexes) = self.tables_by_relation.get(&id) else {
            return self.row_of_unplanned_relation(id);
        };
        relation.bindings.resize(indexes.len(), None);
        for (&index, slot) in indexes.iter().zip(&mut relation.bindings) {
            let streamed = &self.tables[index];
            let StreamedTable { table, since, planned_at, .. } = streamed;
            if open.commit < since.lsn {
                continue;
            }
            let plan = &table.plan;
            let is_backlog = open.commit < planned_at.lsn;
            let binding = match slot {
                Some(binding) if binding.is_backlog == is_backlog => binding,
                _ => {
                    let binding = Binding::new(plan, id, &relation.columns, is_backlog);
                    if binding.is_outdated && plan.is_history() {
                        let detail = "the source table's columns or partitions changed";
                        return Err(Reason::CatalogChanged.at(&plan.source.name, detail));
                    } else if binding.is_outdated {
                        open.push(table, Action::Redefined(Vec::new()));
                    }
                    slot.insert(binding)
                }
            };
            let is_trusted = binding.trusted && !must_refetch(streamed, open.commit);
            let change = RowChange { plan, binding, is_trusted, kind, old: old.as_ref(), new };
            change.emit(&mut self.buffer, |action| open.push(table, action));
        }
        Ok(())
    }

    /// The relation may have been a partition that was attached and removed before any plan saw it. So
    /// the history of every partitioned table gets a gap row, once for each such relation.
    fn row_of_unplanned_relation(&mut self, id: u32) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(out_of_order)?;
        let relation = self.relations.get_mut(&id).ok_or_else(out_of_order)?;
        let is_accounted_for = self.strangers.get(&id).is_none_or(|lineage| lineage.is_published);
        if is_accounted_for || std::mem::replace(&mut relation.has_left_gap, true) {
            return Ok(());
        }
        for StreamedTable { table, since, .. } in &self.tables {
            let plan = &table.plan;
            if plan.is_history() && plan.source.partitioned && open.commit >= since.lsn {
                open.push(table, Action::Gap);
            }
        }
        Ok(())
    }

    fn truncate(&mut self, relations: &[u32]) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(out_of_order)?;
        let mut truncated = Vec::new();
        for id in relations {
            let indexes = self.tables_by_relation.get(id).into_iter().flatten();
            truncated.extend(indexes.map(|&index| (index, *id)));
        }
        truncated.retain(|&(index, _)| open.commit >= self.tables[index].since.lsn);
        truncated.sort_unstable();
        for of_one_table in truncated.chunk_by(|a, b| a.0 == b.0) {
            let streamed = &self.tables[of_one_table[0].0];
            let table = &streamed.table;
            let ids = Vec::from_iter(of_one_table.iter().map(|&(_, id)| id));
            let is_whole = table.plan.source.parts.iter().all(|part| ids.contains(&part.id));
            let action = if is_whole && !must_refetch(streamed, open.commit) {
                Action::Truncate
            } else if table.plan.is_history() {
                Action::Gap
            } else {
                let removal = |id| TableEdit::RemoveRows { partition: Some(id) };
                Action::Redefined(ids.into_iter().map(removal).collect())
            };
            open.push(table, action);
        }
        Ok(())
    }
}

fn must_refetch(table: &StreamedTable<Position>, commit: Lsn) -> bool {
    table.refetch_until.is_some_and(|until| commit < until.lsn)
}

fn out_of_order() -> Problem {
    Reason::UnexpectedError.at(
        "the source's replication stream",
        "a message arrived outside a transaction, or before the description of its table",
    )
}
