//! From events to segments of changes, on transaction boundaries.
//!
//! A GTID comes before its transaction, and joins the position only at the commit. And rows in the
//! log are not always rows that happened: an XA transaction is logged when it is prepared, and
//! another may be followed by its own ROLLBACK. So the first kind is held until it is decided, and
//! the second has its keys read again from the table. When either is too large to hold, an errand
//! fetches its keys from the log a second time.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use indexmap::IndexMap;
use jiff::Timestamp;
use mysql_async::binlog::events;
use penstock_crds::{Problem, Reason};

use super::event::{self, Event, Query};
use super::malformed;
use super::maps::Maps;
use super::tables::Tables;
use crate::model::{Action, Change, Origin, Result, Row, Segment};
use crate::mysql::source::gtid::{Gtid, Gtids};
use crate::mysql::source::position::Position;

/// A transaction is passed on in parts once it has grown to this.
const PART: usize = 1 << 20;

/// The rows of undecided XA transactions are held up to this, all together.
const HELD: usize = 4 << 20;

pub enum Output {
    Segment(Segment<Position>),
    /// An errand for this transaction has to run before anything more is passed on.
    Again {
        gtid: Gtid,
        from: Gtids,
    },
}

pub struct Decoder {
    tables: Rc<Tables>,
    maps: Maps,
    /// What this connection has read, and what any has. They differ for a while after a rewind.
    read: Gtids,
    seen: Gtids,
    rewound: bool,
    /// If this is an errand, the one transaction that it is for.
    errand: Option<Gtid>,
    open: Option<Transaction>,
    /// MariaDB gives an incident no GTID, and sends it even from before the starting position. So
    /// it counts as part of the next transaction, which a resync can get past.
    after_incident: bool,
    /// Oldest first, each with what had been read before it.
    prepared: IndexMap<String, (Transaction, Gtids)>,
    /// The changes of whole transactions, and when the last of any committed.
    closed: Vec<Change>,
    committed_at: Option<u64>,
    /// The weight of what has been decoded since the last flush.
    decoded: usize,
    ready: VecDeque<Output>,
    /// The transactions that have been passed on and may not be visible yet, and their XA ids.
    unconfirmed: (Vec<Gtid>, Vec<String>),
}

struct Transaction {
    gtid: Gtid,
    micros: u64,
    origin: Option<Rc<Origin>>,
    /// Whether it runs until a commit, and is not a single statement.
    framed: bool,
    /// An XA transaction's id, which is empty until its XA END.
    xa: Option<String>,
    /// Whether its rows are not wanted: they were passed on before a rewind, or are not the errand's.
    skipped: bool,
    /// Whether some of its rows were rolled back.
    undone: bool,
    changes: Vec<Change>,
    weight: usize,
    /// Whether `changes` are not all that it had: the others were passed on or, if it is XA, dropped.
    parted: bool,
}

impl Decoder {
    pub fn new(tables: Rc<Tables>, from: Position) -> Self {
        Self {
            tables,
            maps: Maps::default(),
            read: from.start().clone(),
            rewound: from.rewind.is_some(),
            seen: from.seen,
            errand: None,
            open: None,
            after_incident: false,
            prepared: IndexMap::new(),
            closed: Vec::new(),
            committed_at: None,
            decoded: 0,
            ready: VecDeque::new(),
            unconfirmed: Default::default(),
        }
    }

    /// A decoder that passes on the keys of one transaction, and no position.
    pub fn errand(&self, gtid: Gtid, from: Gtids) -> Self {
        Self { errand: Some(gtid), ..Self::new(self.tables.clone(), from.into()) }
    }

    pub fn has_finished(&self) -> bool {
        self.errand.as_ref().is_some_and(|gtid| self.read.contains(gtid))
    }

    /// Whether it is time to flush. A small compressed event can hold many rows.
    pub fn is_laden(&self) -> bool {
        self.decoded >= PART
    }

    pub fn pop(&mut self) -> Option<Output> {
        self.ready.pop_front()
    }

    pub fn take_unconfirmed(&mut self) -> (Vec<Gtid>, Vec<String>) {
        std::mem::take(&mut self.unconfirmed)
    }

    pub fn push(&mut self, event: &events::Event) -> Result<()> {
        match (event::parse(event)?, &mut self.open) {
            (Event::Harmless, _) => {}
            (Event::Resumed, _) => self.after_incident = false,
            (Event::Incident, None) => self.after_incident = true,
            (Event::Incident, Some(_)) => return Err(incident()),
            (Event::Begin { gtid, framed, xa, micros }, None) => {
                self.maps.tidy();
                let skipped = match &self.errand {
                    Some(wanted) => *wanted != gtid,
                    None => self.rewound && self.seen.contains(&gtid),
                };
                if std::mem::take(&mut self.after_incident) && !skipped {
                    return Err(incident());
                }
                let (xa, changes) = (xa.then(String::new), Vec::new());
                let origin = self.tables.needs_origins.then(|| {
                    let committed_at =
                        Timestamp::from_microsecond(micros as i64).unwrap_or_default();
                    Rc::new(Origin {
                        committed_at,
                        position: gtid.to_string(),
                        id: gtid.to_string(),
                    })
                });
                self.open = Some(Transaction {
                    gtid,
                    micros,
                    origin,
                    framed,
                    xa,
                    skipped,
                    undone: false,
                    changes,
                    weight: 0,
                    parted: false,
                });
            }
            // The driver drops a compressed transaction that does not unpack, commit and all.
            (Event::Begin { .. }, Some(_)) | (_, None) => {
                return Err(malformed("the order of events"));
            }
            (Event::TableMap { id, body }, _) => self.maps.learn(&self.tables, id, body)?,
            (Event::Rows(_), Some(open))
                if open.skipped && (open.xa.is_none() || self.errand.is_some()) => {}
            (Event::Rows(rows), Some(open)) => {
                self.maps.decode(
                    &self.tables,
                    &rows,
                    (&open.gtid, &self.read),
                    |table, action| {
                        let change = Change { table, action, origin: open.origin.clone() };
                        (open.weight, self.decoded) =
                            (open.weight + change.weight(), self.decoded + change.weight());
                        open.changes.push(change);
                    },
                )?;
            }
            (Event::Query(query), _) => self.query(query)?,
            (Event::Commit | Event::Prepare { one_phase: true }, _) => self.commit(None),
            (Event::Prepare { .. }, _) => self.prepare(),
        }
        Ok(())
    }

    /// The server writes the statements that frame a transaction itself, so they have one spelling.
    fn query(&mut self, query: Query) -> Result<()> {
        let Some(open) = &mut self.open else { return Ok(()) };
        let xa_id = |verb: &str| {
            query
                .sql
                .strip_prefix(verb.as_bytes())
                .map(|id| String::from_utf8_lossy(id).into_owned())
        };
        if *query.sql == *b"BEGIN" {
            open.framed = true;
        } else if *query.sql == *b"COMMIT" {
            self.commit(None);
        } else if query.sql.starts_with(b"ROLLBACK") {
            open.undone = true;
            if *query.sql == *b"ROLLBACK" {
                self.commit(None);
            }
        } else if xa_id("XA START ").is_some() {
            (open.framed, open.xa) = (true, Some(String::new()));
        } else if let Some(id) = xa_id("XA END ") {
            open.xa = Some(id);
        } else if let Some(id) = xa_id("XA COMMIT ") {
            self.commit(Some(id));
        } else if let Some(id) = xa_id("XA ROLLBACK ") {
            self.prepared.shift_remove(&id);
            self.commit(None);
        } else {
            if !open.skipped && self.errand.is_none() {
                let changes = self.tables.changed_by(query, &open.gtid, &self.read)?.into_iter();
                open.changes.extend(changes.map(|(table, action)| Change {
                    table,
                    action,
                    origin: open.origin.clone(),
                }));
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
        if self.errand.is_some() {
            self.closed.extend(as_keys(&self.tables, open.changes));
        } else if open.parted || !open.changes.is_empty() {
            open.shed(self.prepared.values().map(|(held, _)| held.weight).sum());
            self.prepared.insert(open.xa.clone().unwrap_or_default(), (open, before));
        }
    }

    /// Ends the open transaction. If it only decides an XA transaction, that one has the rows.
    fn commit(&mut self, decided: Option<String>) {
        let Some(open) = self.open.take() else { return };
        let (gtid, micros, skipped) = (open.gtid.clone(), open.micros, open.skipped);
        let (rows, before) = match decided.as_ref().and_then(|id| self.prepared.shift_remove(id)) {
            Some((mut held, before)) => {
                held.changes.iter_mut().for_each(|change| change.origin = open.origin.clone());
                (held, Some(before))
            }
            None => (open, None),
        };
        if !skipped && (rows.parted || !rows.changes.is_empty()) {
            self.unconfirmed.0.push(gtid.clone());
            self.unconfirmed.1.extend(decided);
            if self.errand.is_none() && rows.parted && (rows.undone || rows.xa.is_some()) {
                // What is closed so far goes along with this transaction, and commits with it.
                let earlier =
                    Segment { changes: std::mem::take(&mut self.closed), ..Segment::default() };
                let from = before.unwrap_or_else(|| self.read.clone());
                self.ready
                    .extend([Output::Segment(earlier), Output::Again { gtid: rows.gtid, from }]);
            } else if rows.undone || self.errand.is_some() {
                self.closed.extend(as_keys(&self.tables, rows.changes));
            } else {
                self.closed.extend(rows.changes);
            }
        }
        self.advance(&gtid, micros, skipped);
    }

    fn advance(&mut self, gtid: &Gtid, micros: u64, skipped: bool) {
        self.read.insert(gtid);
        if !skipped {
            self.seen.insert(gtid);
            self.committed_at = Some(micros);
        }
        self.rewound = self.rewound && !self.read.covers(&self.seen);
    }

    /// Makes ready all that can be passed on. `clock` turns the server's time into ours.
    pub fn flush(&mut self, clock: impl Fn(u64) -> Instant) {
        self.decoded = 0;
        if let Some(micros) = self.committed_at.take() {
            let oldest = self.prepared.first().map(|(_, (_, before))| before);
            let rewind = oldest.or(self.rewound.then_some(&self.read)).cloned();
            self.ready.push_back(Output::Segment(Segment {
                changes: std::mem::take(&mut self.closed),
                end: self.errand.is_none().then(|| Position { seen: self.seen.clone(), rewind }),
                committed_at: Some(clock(micros)),
            }));
        }
        match &mut self.open {
            Some(open) if open.xa.is_some() && self.errand.is_none() => open.shed(0),
            // Once a transaction is open on the target, even an empty part keeps it alive.
            Some(open) if open.parted || open.weight >= PART || self.errand.is_some() => {
                let mut changes = std::mem::take(&mut open.changes);
                if self.errand.is_some() {
                    changes = as_keys(&self.tables, changes).collect();
                }
                open.parted = true;
                self.unconfirmed.0.push(open.gtid.clone());
                self.ready.push_back(Output::Segment(Segment { changes, ..Segment::default() }));
            }
            _ => {}
        }
    }
}

impl Transaction {
    /// Drops the rows of an XA transaction if they are too many to hold beside `others`.
    fn shed(&mut self, others: usize) {
        if self.parted || self.weight + others > HELD {
            (self.changes, self.weight, self.parted) = (Vec::new(), 0, true);
        }
    }
}

fn incident() -> Problem {
    let detail = "it records an incident, so the source could not log some change";
    Reason::PositionLost.at("the binary log", detail)
}

fn as_keys(tables: &Tables, changes: Vec<Change>) -> impl Iterator<Item = Change> {
    changes.into_iter().flat_map(|Change { table, action, origin }| {
        let (plan, width) = (&tables.mirrors[table].plan, tables.mirrors[table].plan.key_width);
        let reread = |row: Row| Action::Reread { key: row.prefix(width) };
        let how = "in a transaction that was partly rolled back, or an XA one of over 4 MiB";
        let actions = match action {
            _ if plan.needs_old_rows() => [Some(Action::Doubt(how)), None],
            Action::Insert { new: row } | Action::Delete { old: row } => [Some(reread(row)), None],
            Action::Update { old, new } => [old.map(reread), Some(reread(new))],
            Action::Truncate => [None, None],
            // These read the table already.
            Action::Reread { .. } | Action::Cascade { .. } | Action::Doubt(_) | Action::Gap => {
                [Some(action), None]
            }
        };
        actions.into_iter().flatten().map(move |action| Change {
            table,
            action,
            origin: origin.clone(),
        })
    })
}
