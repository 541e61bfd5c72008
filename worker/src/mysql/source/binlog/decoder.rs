//! Groups binlog events into transactions, and transactions into segments of changes.
//!
//! A transaction's id comes first, but joins the position only at the commit. Also, a row in the
//! binlog is not always a committed row:
//!
//! - An XA transaction is logged when it is prepared. Its changes are held until it commits or rolls back.
//! - A transaction may be logged together with its own ROLLBACK. Its rows are read again from the table.
//!
//! If either kind is too large to keep in memory, a replay reads that transaction from the binlog a
//! second time, and passes on only its keys.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use indexmap::IndexMap;
use jiff::Timestamp;
use penstock_crds::{Problem, Reason};

use super::column_names::{NamesRequest, TableNames};
use super::effects;
use super::error::{BINLOG, malformed};
use super::event::{self, Event, Query, Received, RowsEvent};
use super::maps::Maps;
use super::statement::Statement;
use super::tables::PlannedTables;
use super::transaction::{Prepared, Transaction, as_refetches};
use crate::model::{Action, Change, Name, Origin, Result, Segment};
use crate::mysql::source::position::Position;
use crate::mysql::source::transactions::{TransactionId, TransactionSet};

/// A transaction that grows to this many bytes is passed on in parts.
const PART_BYTES: usize = 1 << 20;

/// Completes "a change was".
const EARLY_XA: &str =
    "possibly made by an XA transaction that was prepared before the table's copy began";

pub enum Output {
    Segment(Segment<Position>),
    /// This transaction has to be replayed before any later output is passed on.
    Replay {
        id: TransactionId,
        from: TransactionSet,
    },
    /// Decoding goes on once [`Decoder::learn_names`] has had the answer.
    Names(NamesRequest),
}

/// The transactions that have been decoded, and that snapshots may not see yet.
#[derive(Default)]
pub struct Unconfirmed {
    pub ids: Vec<TransactionId>,
    pub xa_ids: Vec<String>,
    /// All transactions, including those with nothing to pass on.
    pub begun: Vec<TransactionId>,
}

pub struct Decoder {
    tables: Rc<PlannedTables>,
    /// The tables that apply from the next transaction on.
    next_tables: Option<Rc<PlannedTables>>,
    maps: Maps,
    /// The transactions that this connection has read.
    read: TransactionSet,
    /// The transactions that any connection has read. A stream is rewound if it restarts before a
    /// prepared XA transaction, and this is then ahead of `read` for a while.
    seen: TransactionSet,
    rewound: bool,
    /// In a replay, this is the one transaction to read.
    replay: Option<TransactionId>,
    open: Option<Transaction>,
    /// MariaDB gives an incident no GTID, and sends it even if it precedes the starting position. So an
    /// incident counts as part of the next transaction, which a resync can get past.
    after_incident: bool,
    /// The prepared XA transactions by id, oldest first.
    prepared: IndexMap<String, Prepared>,
    /// Whether a copy waits for the XA transactions that were prepared before it. If not, every prepared
    /// transaction is remembered, so that the commit of any other is noticed.
    copies_wait_for_xa: bool,
    /// The changes of the transactions that have committed since the last flush.
    committed: Vec<Change>,
    /// When the last of those transactions committed, in the server's microseconds.
    committed_at: Option<u64>,
    /// Whether the position has moved since the last flush, as it does with a new file too.
    has_moved: bool,
    /// The size of the changes that have been decoded since the last flush.
    decoded_bytes: usize,
    ready: VecDeque<Output>,
    unconfirmed: Unconfirmed,
}

impl Decoder {
    pub fn new(tables: Rc<PlannedTables>, from: Position, copies_wait_for_xa: bool) -> Self {
        Self {
            tables,
            next_tables: None,
            maps: Maps::default(),
            read: from.start().clone(),
            rewound: from.rewind.is_some(),
            seen: from.seen,
            replay: None,
            open: None,
            after_incident: false,
            prepared: IndexMap::new(),
            copies_wait_for_xa,
            committed: Vec::new(),
            committed_at: None,
            has_moved: false,
            decoded_bytes: 0,
            ready: VecDeque::new(),
            unconfirmed: Default::default(),
        }
    }

    /// Returns a decoder that passes on only the keys of one transaction, and no position.
    pub fn for_replay(&self, id: TransactionId, from: TransactionSet) -> Self {
        Self { replay: Some(id), ..Self::new(self.tables.clone(), from.into(), true) }
    }

    pub fn replace_tables(&mut self, tables: Rc<PlannedTables>) {
        self.next_tables = Some(tables);
    }

    /// Whether this is a replay that has read its transaction.
    pub fn has_finished(&self) -> bool {
        self.replay.as_ref().is_some_and(|id| self.read.contains(id))
    }

    /// Whether enough has been decoded to pass on. The size of the events does not tell, because a small
    /// compressed event can have many rows.
    pub fn needs_flush(&self) -> bool {
        self.decoded_bytes >= PART_BYTES
    }

    pub fn pop(&mut self) -> Option<Output> {
        self.ready.pop_front()
    }

    pub fn take_unconfirmed(&mut self) -> Unconfirmed {
        std::mem::take(&mut self.unconfirmed)
    }

    pub fn learn_names(&mut self, found: Vec<(Name, TableNames)>) {
        self.maps.names.extend(found);
    }

    /// Returns `false` if the event has to be pushed again, after an [`Output::Names`].
    pub fn push(&mut self, received: &Received) -> Result<bool> {
        match (event::parse(received)?, &self.open) {
            (Event::Harmless, _) => {}
            (Event::Resumed, _) => self.after_incident = false,
            (Event::Incident, None) if received.end.is_none() => self.after_incident = true,
            (Event::Incident, _) => return Err(incident()),
            (Event::Begin { id, framed, xa, micros }, None) => {
                self.begin(id, framed, xa, micros)?
            }
            // The driver silently drops a compressed transaction that it cannot unpack, with its commit.
            (Event::Begin { .. }, Some(_)) | (_, None) => {
                return Err(malformed("the order of events"));
            }
            (Event::TableMap { id, body }, Some(open)) => {
                if !self.maps.insert(&self.tables, &open.id, id, body)? {
                    self.ask_for_names(open.id.clone());
                    return Ok(false);
                }
            }
            (Event::Rows(rows), _) => self.rows(&rows)?,
            (Event::Query(query), _) => self.query(query)?,
            (Event::Commit | Event::Prepare { one_phase: true }, _) => self.commit(None),
            (Event::Prepare { .. }, _) => self.prepare(),
        }
        if self.open.is_none() {
            self.read.extend_to(received.end.as_ref());
            self.has_moved |= self.seen.extend_to(received.end.as_ref());
            self.rewound = self.rewound && !self.read.covers(&self.seen);
        }
        Ok(true)
    }

    /// The answer takes a search of the backlog, so every table that lacks its names is asked for at once.
    fn ask_for_names(&mut self, open: TransactionId) {
        let tables = self.tables.interests.keys().filter(|table| !self.maps.names.has(table));
        let request =
            NamesRequest { tables: tables.cloned().collect(), read: self.read.clone(), open };
        self.ready.push_back(Output::Names(request));
    }

    fn begin(&mut self, id: TransactionId, framed: bool, is_xa: bool, micros: u64) -> Result<()> {
        if let Some(tables) = self.next_tables.take() {
            self.maps.reset(&tables);
            self.tables = tables;
        }
        self.maps.drop_if_full();
        self.unconfirmed.begun.push(id.clone());
        let skipped = match &self.replay {
            Some(wanted) => *wanted != id,
            None => self.rewound && self.seen.contains(&id),
        };
        let follows_incident = std::mem::take(&mut self.after_incident);
        if follows_incident && !skipped {
            return Err(incident());
        }
        let origin = self.tables.needs_origins.then(|| {
            let committed_at = Timestamp::from_microsecond(micros as i64).unwrap_or_default();
            Rc::new(Origin { committed_at, position: id.to_string(), id: id.to_string() })
        });
        self.open = Some(Transaction {
            id,
            micros,
            origin,
            framed,
            xa: is_xa.then(String::new),
            skipped,
            has_rollback: false,
            changes: Vec::new(),
            weight: 0,
            is_partial: false,
        });
        Ok(())
    }

    fn rows(&mut self, rows: &RowsEvent) -> Result<()> {
        let Some(open) = &mut self.open else { return Ok(()) };
        // After a rewind, an XA transaction that was seen before may still have its commit ahead.
        let may_commit_later = open.xa.is_some() && self.replay.is_none();
        if open.skipped && !may_commit_later {
            return Ok(());
        }
        self.maps.decode(&self.tables, rows, &open.id, &self.read, |table, action| {
            let change = Change::new(table, action, open.origin.clone());
            let weight = change.weight();
            open.weight += weight;
            self.decoded_bytes += weight;
            open.changes.push(change);
        })
    }

    /// The server itself writes the statements that begin and end a transaction, so their text is fixed.
    fn query(&mut self, query: Query) -> Result<()> {
        let Some(open) = &mut self.open else { return Ok(()) };
        let sql = &*query.sql;
        let xa_id =
            |verb: &[u8]| sql.strip_prefix(verb).map(|id| String::from_utf8_lossy(id).into_owned());
        if sql == b"BEGIN" {
            open.framed = true;
        } else if sql == b"COMMIT" {
            self.commit(None);
        } else if sql.starts_with(b"ROLLBACK") {
            open.has_rollback = true;
            // ROLLBACK TO a savepoint does not end the transaction.
            if sql == b"ROLLBACK" {
                self.commit(None);
            }
        } else if sql.starts_with(b"XA START ") {
            open.framed = true;
            open.xa = Some(String::new());
        } else if let Some(id) = xa_id(b"XA END ") {
            open.xa = Some(id);
        } else if let Some(id) = xa_id(b"XA COMMIT ") {
            self.commit(Some(id));
        } else if let Some(id) = xa_id(b"XA ROLLBACK ") {
            self.prepared.shift_remove(&id);
            self.commit(None);
        } else {
            let statement = Statement::new(query, &self.tables.server);
            self.maps.note_statement(&open.id, &statement);
            if !open.skipped && self.replay.is_none() {
                for (table, action) in effects::of(&statement, &self.tables, &open.id, &self.read)?
                {
                    let table = self.tables.table(table);
                    if matches!(action, Action::Redefined(_)) {
                        self.maps.note_altered(table.id(), &open.id);
                    }
                    open.changes.push(Change::new(table, action, open.origin.clone()));
                }
            }
            if !open.framed {
                self.commit(None);
            }
        }
        Ok(())
    }

    fn prepare(&mut self) {
        let Some(mut open) = self.open.take() else { return };
        let before = self.read.clone();
        self.advance(&open.id, open.micros, open.skipped);
        if self.replay.is_some() {
            self.committed.extend(as_refetches(&self.tables, open.changes));
        } else if open.has_changes() || !self.copies_wait_for_xa {
            let held_bytes = self.prepared.values().map(|other| other.transaction.weight).sum();
            open.drop_changes_if_too_large(held_bytes);
            let id = open.xa.clone().unwrap_or_default();
            self.prepared
                .insert(id, Prepared { transaction: open, before, tables: self.tables.clone() });
        }
    }

    /// Ends the open transaction. If that is an XA COMMIT, the prepared transaction `xa_id` has the rows.
    fn commit(&mut self, xa_id: Option<String>) {
        let Some(open) = self.open.take() else { return };
        let id = open.id.clone();
        let Transaction { micros, skipped, .. } = open;
        let prepared = xa_id.as_ref().and_then(|id| self.prepared.shift_remove(id));
        if xa_id.is_some() && !self.copies_wait_for_xa && !skipped {
            self.resync_tables_that_missed(prepared.as_ref(), &open);
        }
        let (transaction, before) = match prepared {
            Some(Prepared { mut transaction, before, .. }) => {
                for change in &mut transaction.changes {
                    change.origin = open.origin.clone();
                }
                (transaction, Some(before))
            }
            None => (open, None),
        };
        if !skipped && transaction.has_changes() {
            self.unconfirmed.ids.push(id.clone());
            self.unconfirmed.xa_ids.extend(xa_id);
            self.pass_on(transaction, before);
        }
        self.advance(&id, micros, skipped);
    }

    /// An XA transaction that was prepared before the stream took a table up is not in the stream, and may
    /// have committed too late for the table's copy.
    fn resync_tables_that_missed(&mut self, prepared: Option<&Prepared>, commit: &Transaction) {
        for (index, plan) in self.tables.plans().enumerate() {
            let is_missed =
                !prepared.is_some_and(|prepared| prepared.has_changes_of(&plan.id, &self.tables));
            if is_missed && self.tables.streams(index, &commit.id, &self.read) {
                let action =
                    if plan.is_history() { Action::Gap } else { Action::Unlogged(EARLY_XA) };
                self.committed.push(Change::new(
                    self.tables.table(index),
                    action,
                    commit.origin.clone(),
                ));
                self.unconfirmed.ids.push(commit.id.clone());
            }
        }
    }

    /// Queues a committed transaction. `before` is where it starts, if it was prepared earlier.
    fn pass_on(&mut self, transaction: Transaction, before: Option<TransactionSet>) {
        let needs_replay =
            transaction.is_partial && (transaction.has_rollback || transaction.xa.is_some());
        if needs_replay && self.replay.is_none() {
            // The earlier changes go first, without a position, so they commit with this transaction.
            let changes = std::mem::take(&mut self.committed);
            self.ready.push_back(Output::Segment(Segment { changes, ..Segment::default() }));
            let from = before.unwrap_or_else(|| self.read.clone());
            self.ready.push_back(Output::Replay { id: transaction.id, from });
        } else if transaction.has_rollback || self.replay.is_some() {
            self.committed.extend(as_refetches(&self.tables, transaction.changes));
        } else {
            self.committed.extend(transaction.changes);
        }
    }

    /// Moves the position past a transaction.
    fn advance(&mut self, id: &TransactionId, micros: u64, skipped: bool) {
        self.read.insert(id);
        if !skipped {
            self.seen.insert(id);
            self.committed_at = Some(micros);
            self.has_moved = true;
        }
    }

    /// Turns what has been decoded into output. `clock` converts the server's time to the worker's.
    pub fn flush(&mut self, clock: impl Fn(u64) -> Instant) {
        self.decoded_bytes = 0;
        let is_replay = self.replay.is_some();
        if std::mem::take(&mut self.has_moved) {
            let oldest_prepared = self.prepared.first().map(|(_, prepared)| &prepared.before);
            let rewind = oldest_prepared.or(self.rewound.then_some(&self.read)).cloned();
            self.ready.push_back(Output::Segment(Segment {
                changes: std::mem::take(&mut self.committed),
                end: (!is_replay).then(|| Position { seen: self.seen.clone(), rewind }),
                committed_at: self.committed_at.take().map(clock),
            }));
        }
        let Some(open) = &mut self.open else { return };
        if open.xa.is_some() && !is_replay {
            open.drop_changes_if_too_large(0);
        } else if open.is_partial || open.weight >= PART_BYTES || is_replay {
            // Even an empty part is passed on, because it keeps the target's open transaction alive.
            let mut changes = std::mem::take(&mut open.changes);
            if is_replay {
                changes = as_refetches(&self.tables, changes).collect();
            }
            open.is_partial = true;
            self.unconfirmed.ids.push(open.id.clone());
            self.ready.push_back(Output::Segment(Segment { changes, ..Segment::default() }));
        }
    }
}

fn incident() -> Problem {
    let detail =
        "the binlog has an incident event, which means that the source failed to log a change";
    Reason::PositionLost.at(BINLOG, detail)
}
