//! Parses MySQL's and MariaDB's binlog events into one form. An unknown event type is an error, because
//! skipping such an event could lose rows while the position advances. The exception is an event that its
//! server has flagged as ignorable.

use std::borrow::Cow;
use std::io::Read;

use mysql_async::binlog::events::{self, AnonymousGtidEvent, GtidEvent};
use penstock_crds::Reason;

use super::bytes::{Bitmap, number, packed, take};
use super::error::{BINLOG, malformed};
use crate::model::Result;
use crate::mysql::lexer::Syntax;
use crate::mysql::source::gtid::{Gtid, Origin};
use crate::mysql::source::place::Place;
use crate::mysql::source::transactions::TransactionId;
use crate::mysql::text_form::big_endian;

const QUERY: u8 = 2;
const XID: u8 = 16;
const LOAD_QUERY: u8 = 18;
const TABLE_MAP: u8 = 19;
const INCIDENT: u8 = 26;
pub const HEARTBEAT: u8 = 27;
pub const HEARTBEAT_V2: u8 = 41;
const MYSQL_GTID: u8 = 33;
const MYSQL_TAGGED_GTID: u8 = 42;
const ANONYMOUS_GTID: u8 = 34;
const XA_PREPARE: u8 = 38;
const PARTIAL_UPDATE: u8 = 39;
const MARIADB_GTID: u8 = 162;
const MARIADB_GTID_LIST: u8 = 163;
const COMPRESSED_QUERY: u8 = 165;

/// These describe the file, annotate rows, or supply a statement that follows with values or data.
/// The driver unpacks a compressed transaction (40) into the events after it.
const HARMLESS: [u8; 19] =
    [3, 4, 5, 9, 11, 13, 14, 15, 17, 28, 29, 35, 36, 37, 40, 160, 161, 163, 164];

/// The first two flags are in a MariaDB GTID event, and the others are in any event's header.
const STANDALONE: u64 = 1;
const PREPARED_XA: u64 = 64;
const USES_TEMPORARY_TABLE: u16 = 4;
const ARTIFICIAL: u16 = 32;
const IGNORABLE: u16 = 128;

/// These are bits of `sql_mode`.
const ANSI_QUOTES: u64 = 1 << 2;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;

/// An event as the server sent it.
pub struct Received {
    pub raw: events::Event,
    /// Where the event ends, for as long as the binlog may have anonymous transactions.
    pub end: Option<Place>,
    /// Whether the event comes before the place that was asked for.
    pub is_early: bool,
}

pub enum Event<'a> {
    /// A transaction starts. It is `framed` if it lasts until a commit event. MySQL says so only in the
    /// next event.
    Begin {
        id: TransactionId,
        framed: bool,
        xa: bool,
        micros: u64,
    },
    Query(Query<'a>),
    TableMap {
        id: u64,
        body: &'a [u8],
    },
    Rows(RowsEvent<'a>),
    Commit,
    Prepare {
        one_phase: bool,
    },
    /// The source could not log some change.
    Incident,
    /// MariaDB has skipped the transactions before the starting position.
    Resumed,
    Harmless,
}

pub struct Query<'a> {
    pub database: &'a [u8],
    pub sql: Cow<'a, [u8]>,
    /// Whether a name in the statement may refer to a temporary table.
    pub temporary: bool,
    pub syntax: Syntax,
}

impl Query<'_> {
    /// Whether it only begins or ends a transaction. The server itself writes such statements.
    pub fn is_framing(&self) -> bool {
        let sql = &*self.sql;
        sql == b"BEGIN"
            || sql == b"COMMIT"
            || sql.starts_with(b"ROLLBACK")
            || sql.starts_with(b"XA ")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum RowKind {
    Insert,
    Update,
    Delete,
}

pub struct RowsEvent<'a> {
    pub table: u64,
    pub kind: RowKind,
    pub width: usize,
    /// Which columns are in a row's first image, and in an update's second image.
    pub present: [Bitmap<'a>; 2],
    /// Whether a JSON column may have a list of edits in place of its value.
    pub partial: bool,
    images: &'a [u8],
    compressed: bool,
}

impl RowsEvent<'_> {
    pub fn images(&self) -> Option<Cow<'_, [u8]>> {
        inflated(self.images, self.compressed)
    }
}

/// Whether the event shows that the server has found the starting position.
pub fn shows_progress(event: &events::Event) -> bool {
    let code = event.header().event_type_raw();
    matches!(
        code,
        MARIADB_GTID | MYSQL_GTID | MYSQL_TAGGED_GTID | ANONYMOUS_GTID | HEARTBEAT | HEARTBEAT_V2
    )
}

pub fn parse(Received { raw: event, end, is_early }: &Received) -> Result<Event<'_>> {
    let code = event.header().event_type_raw();
    let mut data = event.data();
    let parsed = match code {
        _ if *is_early => Some(Event::Harmless),
        QUERY | LOAD_QUERY | COMPRESSED_QUERY => query(event).map(Event::Query),
        XID => Some(Event::Commit),
        TABLE_MAP => {
            number(&mut data, 8).map(|id| Event::TableMap { id: id & 0xffff_ffff_ffff, body: data })
        }
        // These are rows events: version 1, version 2, and MariaDB's compressed forms of both.
        23..=25 | 30..=32 | PARTIAL_UPDATE | 166..=171 => rows(code, data).map(Event::Rows),
        XA_PREPARE => {
            number(&mut data, 1).map(|one_phase| Event::Prepare { one_phase: one_phase == 1 })
        }
        MARIADB_GTID => mariadb_begin(event),
        MYSQL_GTID | MYSQL_TAGGED_GTID => mysql_begin(event),
        INCIDENT => Some(Event::Incident),
        MARIADB_GTID_LIST if event.header().flags_raw() & ARTIFICIAL != 0 => Some(Event::Resumed),
        HEARTBEAT | HEARTBEAT_V2 => Some(Event::Harmless),
        code if HARMLESS.contains(&code) => Some(Event::Harmless),
        ANONYMOUS_GTID => {
            let detail = "a transaction has no GTID, because gtid_mode was turned off after the position was saved";
            anonymous_begin(
                event,
                end.as_ref().ok_or_else(|| Reason::PositionLost.at(BINLOG, detail))?,
            )
        }
        _ if event.header().flags_raw() & IGNORABLE != 0 => Some(Event::Harmless),
        _ => {
            let detail = format!("Penstock does not support events of type {code}");
            let fix = "Turn off the server feature that writes such events, and ask for a resync.";
            return Err(Reason::Unsupported.at(BINLOG, detail).fix(fix));
        }
    };
    parsed.ok_or_else(|| malformed(format!("an event of type {code}")))
}

fn mysql_begin(event: &events::Event) -> Option<Event<'_>> {
    let parsed: GtidEvent = event.read_event().ok()?;
    let origin =
        Origin { uuid: parsed.sid(), tag: parsed.tag().map_or("", |tag| tag.as_str()).into() };
    let id = TransactionId::Gtid(Gtid::Mysql { origin, number: parsed.gno() });
    let micros = commit_time(event, parsed.immediate_commit_timestamp());
    Some(Event::Begin { id, framed: false, xa: false, micros })
}

fn anonymous_begin<'a>(event: &'a events::Event, end: &Place) -> Option<Event<'a>> {
    let AnonymousGtidEvent(parsed) = event.read_event().ok()?;
    let start = end.at(end.offset.checked_sub(event.header().event_size().into())?);
    let micros = commit_time(event, parsed.immediate_commit_timestamp());
    Some(Event::Begin { id: TransactionId::Anonymous(start), framed: false, xa: false, micros })
}

/// Only MySQL 8 and later log an `exact` time, which is otherwise 0. An event's header has whole seconds,
/// and rounding those up never reports lag that does not exist.
fn commit_time(event: &events::Event, exact: u64) -> u64 {
    if exact > 0 { exact } else { (u64::from(event.header().timestamp()) + 1) * 1_000_000 }
}

fn mariadb_begin(event: &events::Event) -> Option<Event<'_>> {
    let header = event.header();
    let data = &mut event.data();
    let sequence = number(data, 8)?;
    let domain = number(data, 4)? as u32;
    let flags = number(data, 1)?;
    Some(Event::Begin {
        id: TransactionId::Gtid(Gtid::Mariadb {
            domain,
            server: header.server_id(),
            number: sequence,
        }),
        framed: flags & STANDALONE == 0,
        xa: flags & PREPARED_XA != 0,
        micros: commit_time(event, 0),
    })
}

fn query(event: &events::Event) -> Option<Query<'_>> {
    let header = event.header();
    let data = &mut event.data();
    let _thread_and_duration = take(data, 8)?;
    let database_length = number(data, 1)? as usize;
    let _error_code = take(data, 2)?;
    let variables_length = number(data, 2)? as usize;
    if header.event_type_raw() == LOAD_QUERY {
        let _load_header = take(data, 13)?;
    }
    let sql_mode = sql_mode(take(data, variables_length)?).unwrap_or(0);
    let database = take(data, database_length)?;
    let _nul = take(data, 1)?;
    Some(Query {
        database,
        sql: inflated(data, header.event_type_raw() == COMPRESSED_QUERY)?,
        temporary: header.flags_raw() & USES_TEMPORARY_TABLE != 0,
        syntax: Syntax {
            ansi_quotes: sql_mode & ANSI_QUOTES != 0,
            no_backslash_escapes: sql_mode & NO_BACKSLASH_ESCAPES != 0,
            ..Syntax::default()
        },
    })
}

/// Both servers log the session's flags first, and its `sql_mode` second.
fn sql_mode(mut variables: &[u8]) -> Option<u64> {
    if variables.first() == Some(&0) {
        take(&mut variables, 5)?;
    }
    number(&mut variables.strip_prefix(&[1])?, 8)
}

pub fn rows(code: u8, mut data: &[u8]) -> Option<RowsEvent<'_>> {
    let data = &mut data;
    let kind = match code {
        23 | 30 | 166 | 169 => RowKind::Insert,
        25 | 32 | 168 | 171 => RowKind::Delete,
        _ => RowKind::Update,
    };
    let table = number(data, 6)?;
    let _flags = take(data, 2)?;
    // Version 2 has extra data, whose length includes the two bytes of the length itself.
    if !matches!(code, 23..=25 | 166..=168) {
        let extra = number(data, 2)?.checked_sub(2)?;
        take(data, extra as usize)?;
    }
    let width = packed(data)?;
    let first = Bitmap::take(data, width)?;
    let second = if kind == RowKind::Update { Bitmap::take(data, width)? } else { first };
    let partial = code == PARTIAL_UPDATE;
    let compressed = code >= 166;
    Some(RowsEvent {
        table,
        kind,
        width,
        present: [first, second],
        partial,
        images: data,
        compressed,
    })
}

/// Decompresses MariaDB's format: a byte that gives the width of the length, the length, and zlib data.
fn inflated(mut data: &[u8], compressed: bool) -> Option<Cow<'_, [u8]>> {
    if !compressed {
        return Some(data.into());
    }
    let width = number(&mut data, 1).filter(|header| header & 0xf0 == 0x80)? & 7;
    let length = big_endian(take(&mut data, width as usize)?);
    let mut inflated = Vec::new();
    flate2::read::ZlibDecoder::new(data).take(length + 1).read_to_end(&mut inflated).ok()?;
    (inflated.len() as u64 == length).then_some(inflated.into())
}
