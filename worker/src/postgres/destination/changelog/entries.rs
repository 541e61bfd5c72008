//! Builds one transaction's rows of the log, and sends them.

use jiff::Timestamp;
use penstock_crds::{Document, Reason};
use tokio_postgres::error::SqlState;

use crate::model::changelog::{LogAction, LogPosition, LoggedColumn, LoggedTable, put_logged_row};
use crate::model::{Cell, Encoding, HISTORY_COLUMNS, Name, Result, Row, RowBuffer, Side};
use crate::postgres::changelog::records::object;
use crate::postgres::connect::Session;
use crate::postgres::destination::copy;
use crate::postgres::error::explain;
use crate::postgres::sql::qualified;

/// The rows are sent once they take this many bytes.
const MAX_BYTES: usize = 2 << 20;
/// The binary form of a `timestamptz` counts from the year 2000, and that of a `jsonb` is this byte and the text.
const YEAR_2000_MICROS: i64 = 946_684_800_000_000;
const JSONB_VERSION: u8 = 1;

pub struct Entries<'a> {
    log: &'a Name,
    session: &'a Session,
    /// The source's position, if the transaction has one.
    position: Option<&'a str>,
    /// The `seq` of the transaction's first row, which names the transaction.
    transaction_id: String,
    /// The last row so far.
    pub last: LogPosition,
    rows: Vec<Row>,
    bytes: usize,
    buffer: RowBuffer,
    json: Vec<u8>,
}

impl<'a> Entries<'a> {
    pub fn after(
        head: LogPosition,
        log: &'a Name,
        session: &'a Session,
        position: Option<&'a str>,
    ) -> Self {
        Self {
            log,
            session,
            position,
            transaction_id: (head.seq + 1).to_string(),
            last: LogPosition { seq: head.seq, stamp: Timestamp::now().as_microsecond() },
            rows: Vec::new(),
            bytes: 0,
            buffer: RowBuffer::default(),
            json: Vec::new(),
        }
    }

    /// Logs what has become of one row, if anything. A key that prints differently is another row to a reader.
    pub fn push_difference(
        &mut self,
        table: &str,
        columns: &[LoggedColumn],
        old: Option<&Row>,
        new: Option<&Row>,
    ) {
        match (old, new) {
            _ if old == new => {}
            (Some(old), Some(new)) if key_of(columns, old).eq(key_of(columns, new)) => {
                self.push_row(LogAction::Update, table, columns, new);
                let pairs = columns.iter().zip(old.cells()).zip(new.cells());
                self.push_object(pairs.filter(|((_, old), new)| old != new).map(|(old, _)| old));
                self.finish();
            }
            _ => {
                for (action, row) in [(LogAction::Delete, old), (LogAction::Insert, new)] {
                    let Some(row) = row else { continue };
                    self.push_row(action, table, columns, row);
                    self.buffer.push(Cell::Null);
                    self.finish();
                }
            }
        }
    }

    /// Logs a marker or a truncate, with the table as it is from then on.
    pub fn push_marker(&mut self, action: LogAction, name: &str, table: &mut LoggedTable) {
        self.start(action, name);
        table.marked_at = self.last.seq;
        if matches!(action, LogAction::Snapshot | LogAction::Truncate) {
            table.since = self.last.seq;
        }
        let record = [&[JSONB_VERSION], table.encode().as_bytes()].concat();
        [Cell::Null, Cell::Value(&record), Cell::Null]
            .into_iter()
            .for_each(|cell| self.buffer.push(cell));
        self.finish();
    }

    fn start(&mut self, action: LogAction, table: &str) {
        self.last.seq += 1;
        for value in [&self.last.seq.to_be_bytes(), action.name().as_bytes(), table.as_bytes()] {
            self.buffer.push(Cell::Value(value));
        }
    }

    fn push_row(&mut self, action: LogAction, table: &str, columns: &[LoggedColumn], row: &Row) {
        self.start(action, table);
        self.push_object(columns.iter().zip(row.cells()).filter(|(column, _)| column.is_key));
        self.push_object(columns.iter().zip(row.cells()));
    }

    fn push_object<'v>(&mut self, members: impl Iterator<Item = (&'v LoggedColumn, Cell<'v>)>) {
        self.json.clear();
        self.json.push(JSONB_VERSION);
        put_logged_row(members, &mut self.json);
        self.buffer.push(Cell::Value(&self.json));
    }

    fn finish(&mut self) {
        self.buffer.push(Cell::Value(&(self.last.stamp - YEAR_2000_MICROS).to_be_bytes()));
        self.buffer
            .push(self.position.map_or(Cell::Null, |position| Cell::Value(position.as_bytes())));
        self.buffer.push(Cell::Value(self.transaction_id.as_bytes()));
        let row = self.buffer.finish();
        self.bytes += row.weight();
        self.rows.push(row);
    }

    pub async fn send_if_full(&mut self) -> Result<()> {
        if self.bytes >= MAX_BYTES { self.send().await } else { Ok(()) }
    }

    pub async fn send(&mut self) -> Result<()> {
        let (rows, session) = (std::mem::take(&mut self.rows), self.session);
        if rows.is_empty() {
            return Ok(());
        }
        self.bytes = 0;
        let sql = format!(
            "COPY {} (seq, {}) FROM STDIN (FORMAT binary)",
            qualified(self.log),
            HISTORY_COLUMNS.join(", ")
        );
        let copying =
            copy::send(session, &sql, &rows, 1 + HISTORY_COLUMNS.len(), Encoding::Native, None);
        copying.await.map(drop).map_err(|error| match error.code() {
            Some(&SqlState::UNIQUE_VIOLATION) => {
                Reason::CatalogChanged.at(object(self.log), "somebody else has added rows to it")
            }
            _ => explain(Side::Target, object(self.log), &error),
        })
    }
}

pub fn key_of<'r>(columns: &'r [LoggedColumn], row: &'r Row) -> impl Iterator<Item = Cell<'r>> {
    row.cells().zip(columns).filter(|(_, column)| column.is_key).map(|(cell, _)| cell)
}
