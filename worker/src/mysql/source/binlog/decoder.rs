//! Groups binlog events into transactions, and transactions into segments of changes.
//!
//! A GTID comes before its transaction, but joins the position only at the commit. Also, a row in the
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
use mysql_async::binlog::events;
use penstock_crds::{Problem, Reason};

use super::effects;
use super::error::{BINLOG, malformed};
use super::event::{self, Event, Query, RowsEvent};
use super::maps::Maps;
use super::tables::PlannedTables;
use crate::model::{Action, Change, Origin, Result, Segment};
use crate::mysql::source::gtid::{Gtid, Gtids};
use crate::mysql::source::position::Position;

/// A transaction that grows to this many bytes is passed on in parts.
const PART_BYTES: usize = 1 << 20;

/// The changes of all prepared XA transactions together are held in memory up to this many bytes.
const MAX_PREPARED_BYTES: usize = 4 << 20;

pub enum Output {
    Segment(Segment<Position>),
    /// This transaction has to be replayed before any later output is passed on.
    Replay {
        gtid: Gtid,
        from: Gtids,
    },
}

/// The transactions that have been decoded, and that snapshots may not see yet.
#[derive(Default)]
pub struct Unconfirmed {
    pub gtids: Vec<Gtid>,
    pub xa_ids: Vec<String>,
    /// All transactions, including those with nothing to pass on.
    pub begun: Vec<Gtid>,
}

pub struct Decoder {
    tables: Rc<PlannedTables>,
    /// The tables that apply from the next transaction on.
    next_tables: Option<Rc<PlannedTables>>,
    maps: Maps,
    /// The transactions that this connection has read.
    read: Gtids,
    /// The transactions that any connection has read. A stream is rewound if it restarts before a
    /// prepared XA transaction, and this is then ahead of `read` for a while.
    seen: Gtids,
    rewound: bool,
    /// In a replay, this is the one transaction to read.
    replay: Option<Gtid>,
    open: Option<Transaction>,
    /// MariaDB gives an incident no GTID, and sends it even if it precedes the starting position. So an
    /// incident counts as part of the next transaction, which a resync can get past.
    after_incident: bool,
    /// The prepared XA transactions by id, oldest first.
    prepared: IndexMap<String, Prepared>,
    /// The changes of the transactions that have committed since the last flush.
    committed: Vec<Change>,
    /// When the last of those transactions committed, in the server's microseconds.
    committed_at: Option<u64>,
    /// The size of the changes that have been decoded since the last flush.
    decoded_bytes: usize,
    ready: VecDeque<Output>,
    unconfirmed: Unconfirmed,
}

struct Prepared {
    transaction: Transaction,
    /// A stream that starts here reads the transaction again.
    before: Gtids,
}

struct Transaction {
    gtid: Gtid,
    micros: u64,
    origin: Option<Rc<Origin>>,
    /// Whether the transaction lasts until a commit event. If not, it is a single statement.
    framed: bool,
    /// An XA transaction has an id, which is empty until its XA END.
    xa: Option<String>,
    /// Whether the transaction was passed on before a rewind, or is not the one that a replay wants.
    skipped: bool,
    /// Whether some of the logged rows were rolled back.
    has_rollback: bool,
    changes: Vec<Change>,
    weight: usize,
    /// Whether `changes` lacks earlier changes, which were passed on or, in an XA transaction, dropped.
    is_partial: bool,
}

impl Decoder {
    pub fn new(tables: Rc<PlannedTables>, from: Position) -> Self {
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
            committed: Vec::new(),
            committed_at: None,
            decoded_bytes: 0,
            ready: VecDeque::new(),
            unconfirmed: Default::default(),
        }
    }

    /// Returns a decoder that passes on only the keys of one transaction, and no position.
    pub fn for_replay(&self, gtid: Gtid, from: Gtids) -> Self {
        Self { replay: Some(gtid), ..Self::new(self.tables.clone(), from.into()) }
    }

    pub fn replace_tables(&mut self, tables: Rc<PlannedTables>) {
        self.next_tables = Some(tables);
    }

    /// Whether this is a replay that has read its transaction.
    pub fn has_finished(&self) -> bool {
        self.replay.as_ref().is_some_and(|gtid| self.read.contains(gtid))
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

    pub fn push(&mut self, event: &events::Event) -> Result<()> {
        match (event::parse(event)?, &self.open) {
            (Event::Harmless, _) => {}
            (Event::Resumed, _) => self.after_incident = false,
            (Event::Incident, None) => self.after_incident = true,
            (Event::Incident, Some(_)) => return Err(incident()),
            (Event::Begin { gtid, framed, xa, micros }, None) => {
                self.begin(gtid, framed, xa, micros)?
            }
            // The driver silently drops a compressed transaction that it cannot unpack, with its commit.
            (Event::Begin { .. }, Some(_)) | (_, None) => {
                return Err(malformed("the order of events"));
            }
            (Event::TableMap { id, body }, _) => self.maps.insert(&self.tables, id, body)?,
            (Event::Rows(rows), _) => self.rows(&rows)?,
            (Event::Query(query), _) => self.query(query)?,
            (Event::Commit | Event::Prepare { one_phase: true }, _) => self.commit(None),
            (Event::Prepare { .. }, _) => self.prepare(),
        }
        Ok(())
    }

    fn begin(&mut self, gtid: Gtid, framed: bool, is_xa: bool, micros: u64) -> Result<()> {
        if let Some(tables) = self.next_tables.take() {
            self.maps.reset(&tables);
            self.tables = tables;
        }
        self.maps.drop_if_full();
        self.unconfirmed.begun.push(gtid.clone());
        let skipped = match &self.replay {
            Some(wanted) => *wanted != gtid,
            None => self.rewound && self.seen.contains(&gtid),
        };
        let follows_incident = std::mem::take(&mut self.after_incident);
        if follows_incident && !skipped {
            return Err(incident());
        }
        let origin = self.tables.needs_origins.then(|| {
            let committed_at = Timestamp::from_microsecond(micros as i64).unwrap_or_default();
            Rc::new(Origin { committed_at, position: gtid.to_string(), id: gtid.to_string() })
        });
        self.open = Some(Transaction {
            gtid,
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
        self.maps.decode(&self.tables, rows, &open.gtid, &self.read, |table, action| {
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
            if !open.skipped && self.replay.is_none() {
                for (table, action) in effects::of(query, &self.tables, &open.gtid, &self.read)? {
                    let table = self.tables.table(table);
                    if matches!(action, Action::Redefined(_)) {
                        self.maps.note_altered(table.id(), &open.gtid);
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
        self.advance(&open.gtid, open.micros, open.skipped);
        if self.replay.is_some() {
            self.committed.extend(as_refetches(&self.tables, open.changes));
        } else if open.has_changes() {
            let held_bytes = self.prepared.values().map(|other| other.transaction.weight).sum();
            open.drop_changes_if_too_large(held_bytes);
            let id = open.xa.clone().unwrap_or_default();
            self.prepared.insert(id, Prepared { transaction: open, before });
        }
    }

    /// Ends the open transaction. If that is an XA COMMIT, the prepared transaction `xa_id` has the rows.
    fn commit(&mut self, xa_id: Option<String>) {
        let Some(open) = self.open.take() else { return };
        let gtid = open.gtid.clone();
        let Transaction { micros, skipped, .. } = open;
        let prepared = xa_id.as_ref().and_then(|id| self.prepared.shift_remove(id));
        let (transaction, before) = match prepared {
            Some(Prepared { mut transaction, before }) => {
                for change in &mut transaction.changes {
                    change.origin = open.origin.clone();
                }
                (transaction, Some(before))
            }
            None => (open, None),
        };
        if !skipped && transaction.has_changes() {
            self.unconfirmed.gtids.push(gtid.clone());
            self.unconfirmed.xa_ids.extend(xa_id);
            self.pass_on(transaction, before);
        }
        self.advance(&gtid, micros, skipped);
    }

    /// Queues a committed transaction. `before` is where it starts, if it was prepared earlier.
    fn pass_on(&mut self, transaction: Transaction, before: Option<Gtids>) {
        let needs_replay =
            transaction.is_partial && (transaction.has_rollback || transaction.xa.is_some());
        if needs_replay && self.replay.is_none() {
            // The earlier changes go first, without a position, so they commit with this transaction.
            let changes = std::mem::take(&mut self.committed);
            self.ready.push_back(Output::Segment(Segment { changes, ..Segment::default() }));
            let from = before.unwrap_or_else(|| self.read.clone());
            self.ready.push_back(Output::Replay { gtid: transaction.gtid, from });
        } else if transaction.has_rollback || self.replay.is_some() {
            self.committed.extend(as_refetches(&self.tables, transaction.changes));
        } else {
            self.committed.extend(transaction.changes);
        }
    }

    /// Moves the position past a transaction.
    fn advance(&mut self, gtid: &Gtid, micros: u64, skipped: bool) {
        self.read.insert(gtid);
        if !skipped {
            self.seen.insert(gtid);
            self.committed_at = Some(micros);
        }
        self.rewound = self.rewound && !self.read.covers(&self.seen);
    }

    /// Turns what has been decoded into output. `clock` converts the server's time to the worker's.
    pub fn flush(&mut self, clock: impl Fn(u64) -> Instant) {
        self.decoded_bytes = 0;
        let is_replay = self.replay.is_some();
        if let Some(micros) = self.committed_at.take() {
            let oldest_prepared = self.prepared.first().map(|(_, prepared)| &prepared.before);
            let rewind = oldest_prepared.or(self.rewound.then_some(&self.read)).cloned();
            self.ready.push_back(Output::Segment(Segment {
                changes: std::mem::take(&mut self.committed),
                end: (!is_replay).then(|| Position { seen: self.seen.clone(), rewind }),
                committed_at: Some(clock(micros)),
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
            self.unconfirmed.gtids.push(open.gtid.clone());
            self.ready.push_back(Output::Segment(Segment { changes, ..Segment::default() }));
        }
    }
}

impl Transaction {
    fn has_changes(&self) -> bool {
        self.is_partial || !self.changes.is_empty()
    }

    /// Drops an XA transaction's changes if they do not fit beside the `held_bytes` of other transactions.
    fn drop_changes_if_too_large(&mut self, held_bytes: usize) {
        if self.is_partial || self.weight + held_bytes > MAX_PREPARED_BYTES {
            self.changes = Vec::new();
            self.weight = 0;
            self.is_partial = true;
        }
    }
}

fn incident() -> Problem {
    let detail =
        "the binlog has an incident event, which means that the source failed to log a change";
    Reason::PositionLost.at(BINLOG, detail)
}

/// Replaces changes that may not have happened with requests to read their rows from the table.
fn as_refetches(tables: &PlannedTables, changes: Vec<Change>) -> impl Iterator<Item = Change> {
    changes.into_iter().flat_map(|change| {
        let how =
            "in a transaction that was partly rolled back, or in an XA transaction of over 4 MiB";
        let actions = match (tables.plan_of(&change.table), &change.action) {
            (None, _) => Vec::new(),
            // A history or a keyless table needs old rows, which the table no longer has.
            (Some(plan), _) if plan.needs_old_rows() => vec![Action::Unlogged(how)],
            (Some(_), Action::Truncate) => Vec::new(),
            (Some(plan), action) if action.has_keys() => {
                action.keys(plan.key_width).map(|key| Action::Refetch { key }).collect()
            }
            (Some(_), action) => vec![action.clone()],
        };
        actions.into_iter().map(move |action| Change { action, ..change.clone() })
    })
}
