//! Reads a change log, and takes the snapshots that its markers ask for.
//!
//! A snapshot is read in chunks, each at a known position of the log. The log is delivered up to that position, and
//! then the chunk. So no row is older than a change that came before it, and a snapshot can resume at any key.

use std::mem::take;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use jiff::Timestamp;
use penstock_crds::state::{SinkCursor, SinkTable};
use penstock_crds::{Problem, Reason, StartFrom};
use tokio::time::timeout;

use super::change::{Action, Change};
use super::id;
use super::page::{self, Pages, RowLimit};
use super::selection::Selection;
use crate::model::changelog::{LogAction, LogPosition, LogRow, LoggedColumn, put_logged_row};
use crate::model::{Cell, Forever, Result, Row};
use crate::postgres::changelog::{Chunk, Held, LogReader};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const CHUNK_ROWS: usize = 20_000;
const CHUNK_BYTES: usize = 16 << 20;

pub struct ChangeLog {
    reader: LogReader,
}

impl ChangeLog {
    pub fn new(reader: LogReader) -> Self {
        Self { reader }
    }

    pub fn reader(&self) -> &LogReader {
        &self.reader
    }

    pub fn describe(&self) -> String {
        format!("the change log {}", self.reader.name())
    }

    pub async fn tables(&self) -> Result<Vec<String>> {
        let tables = self.reader.overview().await?.tables;
        Ok(tables.into_iter().filter(|(_, table)| table.is_listed).map(|(name, _)| name).collect())
    }

    pub async fn begin(&self, from: Option<StartFrom>, cursor: &mut SinkCursor) -> Result<()> {
        let overview = self.reader.overview().await?;
        let head = overview.head;
        (cursor.seq, cursor.stamp) = (head.seq, Some(head.stamp));
        if from == Some(StartFrom::Earliest) {
            self.reader.check_own_grant().await?;
            cursor.seq = self.reader.start_of_last(head.seq, head.seq).await?;
            cursor.stamp = cursor.stamp.filter(|_| cursor.seq == head.seq);
        }
        if matches!(from, None | Some(StartFrom::Snapshot)) {
            cursor.tables.values_mut().for_each(|table| *table = SinkTable::Outdated);
        } else {
            cursor.tables =
                overview.tables.into_keys().map(|name| (name, SinkTable::Following)).collect();
        }
        Ok(())
    }

    pub async fn backlog(
        &self,
        seq: i64,
        _: &Selection,
    ) -> Result<(Option<Duration>, Option<Duration>)> {
        self.reader.backlog(seq).await
    }

    pub async fn read(&self, cursor: SinkCursor, selection: &Selection, pages: &Pages) -> Forever {
        let reader = &self.reader;
        reader.check_own_grant().await?;
        reader.listen().await?;
        let limit = RowLimit::new(page::MAX_ROWS, page::MAX_BYTES);
        let mut reading = Reading { reader, cursor, selection, pages, limit };
        reading.check_position().await?;
        reading.select_tables().await?;
        let mut chunk_limit = RowLimit::new(CHUNK_ROWS, CHUNK_BYTES);
        loop {
            if let Some((table, after)) = reading.unread_table() {
                reading.read_chunk(&table, after, &mut chunk_limit).await?;
                continue;
            }
            let (head, _) = reader.head().await?;
            reading.follow(head).await?;
            if reading.unread_table().is_none() {
                pages.send(Vec::new(), &reading.cursor, true).await;
                let _ = timeout(POLL_INTERVAL, reader.notified()).await;
            }
        }
    }
}

struct Reading<'a> {
    reader: &'a LogReader,
    /// It is ahead of the receiver by the pages on their way.
    cursor: SinkCursor,
    selection: &'a Selection,
    pages: &'a Pages,
    limit: RowLimit,
}

impl Reading<'_> {
    fn missed(&self, detail: &str) -> Problem {
        Reason::ChangesMissed.at(format!("change log {}", self.reader.name()), detail)
    }

    /// A row that has expired since it was delivered is no loss. [`Self::follow`] finds out whether the next has too.
    async fn check_position(&self) -> Result<()> {
        let SinkCursor { seq, stamp, .. } = self.cursor;
        let found = self.reader.stamp_at(seq).await?;
        if stamp.zip(found).is_some_and(|(own, found)| own != found) {
            return Err(self.missed("the log was made again, or was restored to an earlier state"));
        }
        Ok(())
    }

    /// Applies `spec.tables`, which may have been edited, and sends the truncates that come before new snapshots.
    async fn select_tables(&mut self) -> Result<()> {
        let SinkCursor { began_at, seq, tables, .. } = &mut self.cursor;
        let logged = self.reader.overview().await?.tables;
        let mut truncates = Vec::new();
        for (name, table) in tables.iter_mut() {
            *table = match (&*table, self.selection.has(name)) {
                (SinkTable::LeftOut(_) | SinkTable::Outdated, false)
                | (SinkTable::Reading(_) | SinkTable::Following, true) => continue,
                (SinkTable::Reading(_) | SinkTable::Following, false) => SinkTable::LeftOut(*seq),
                (SinkTable::LeftOut(since), true) if since == seq => SinkTable::Reading(None),
                (_, true) if !logged.get(name).is_some_and(|table| table.is_listed) => {
                    SinkTable::Following
                }
                (_, true) => {
                    truncates.push(Change::truncate(
                        id::of_truncate(*began_at, *seq, name),
                        name,
                        Timestamp::now().as_microsecond(),
                    ));
                    SinkTable::Reading(None)
                }
            };
        }
        for (name, _) in
            logged.into_iter().filter(|(name, table)| table.is_logged() && self.selection.has(name))
        {
            tables.entry(name).or_insert(SinkTable::Reading(None));
        }
        truncates.retain(|change| !self.selection.skips(&change.id));
        self.pages.send(truncates, &self.cursor, false).await;
        Ok(())
    }

    fn unread_table(&self) -> Option<(String, Option<Vec<String>>)> {
        self.cursor.tables.iter().find_map(|(name, table)| match table {
            SinkTable::Reading(after) => Some((name.clone(), after.clone())),
            _ => None,
        })
    }

    /// Hands over the log up to `until`.
    async fn follow(&mut self, until: LogPosition) -> Result<()> {
        let SinkCursor { seq, stamp, .. } = self.cursor;
        if until.seq < seq || (until.seq == seq && stamp.is_some_and(|stamp| stamp != until.stamp))
        {
            return Err(self.missed("the log was made again, or was restored to an earlier state"));
        }
        while self.cursor.seq < until.seq {
            let mut rows = self.reader.page(self.cursor.seq, self.limit.size()).await?;
            self.limit.adapt(rows.len(), rows.iter().map(LogRow::weight).sum());
            rows.retain(|row| row.position.seq <= until.seq);
            if rows.is_empty()
                || !rows.iter().zip(self.cursor.seq + 1..).all(|(row, seq)| row.position.seq == seq)
            {
                return Err(self.missed(
                    "changes have expired before they were delivered, or the log was made again",
                ));
            }
            let mut changes = Vec::with_capacity(rows.len());
            for row in rows {
                (self.cursor.seq, self.cursor.stamp) = (row.position.seq, Some(row.position.stamp));
                changes.extend(self.take_in(row)?);
            }
            self.pages.send(changes, &self.cursor, false).await;
        }
        Ok(())
    }

    fn take_in(&mut self, row: LogRow) -> Result<Option<Change>> {
        if !self.selection.has(&row.table) {
            return Ok(None);
        }
        let tables = &mut self.cursor.tables;
        let action = if row.action == LogAction::Snapshot.name() {
            let earlier = tables.insert(row.table.clone(), SinkTable::Reading(None));
            earlier.map(|_| Action::Truncate)
        } else {
            Action::of(&row).inspect(|&action| {
                // After a truncate, the log itself has every row.
                if action == Action::Truncate || !tables.contains_key(&row.table) {
                    tables.insert(row.table.clone(), SinkTable::Following);
                }
            })
        };
        let id = id::of_row(self.cursor.began_at, row.position.seq);
        action
            .filter(|_| !self.selection.skips(&id))
            .map(|action| Change::new(id, action, row))
            .transpose()
    }

    async fn read_chunk(
        &mut self,
        table: &str,
        after: Option<Vec<String>>,
        limit: &mut RowLimit,
    ) -> Result<()> {
        let (position, held) = self
            .reader
            .hold_chunk(table, self.cursor.seq, after.as_deref(), limit.size().rows)
            .await?;
        self.follow(position).await?;
        let is_finished = match held {
            Held::Rows(chunk) => {
                let (rows, bytes) = self.send_chunk(table, &chunk, position).await?;
                chunk.order.is_empty() || !limit.adapt(rows, bytes)
            }
            // A marker will begin its snapshot again.
            Held::Paused => true,
            Held::Marked => false,
        };
        if is_finished {
            self.cursor.tables.insert(table.into(), SinkTable::Following);
        }
        self.pages.send(Vec::new(), &self.cursor, false).await;
        Ok(())
    }

    /// Returns how many rows and bytes it had.
    async fn send_chunk(
        &mut self,
        table: &str,
        chunk: &Chunk<'_>,
        position: LogPosition,
    ) -> Result<(usize, usize)> {
        let mut rows = pin!(chunk.rows().await?);
        let (mut changes, mut count, mut bytes, mut sent_bytes) = (Vec::new(), 0, 0, 0);
        let mut next = rows.try_next().await?;
        while let Some(row) = next {
            let change = self.read_row(table, &chunk.columns, &row, position)?;
            changes.extend((!self.selection.skips(&change.id)).then_some(change));
            (count, bytes) = (count + 1, bytes + row.weight());
            next = rows.try_next().await?;
            if next.is_none()
                || changes.len() >= page::MAX_ROWS
                || bytes - sent_bytes >= page::MAX_BYTES
            {
                let after = (!chunk.order.is_empty()).then(|| key_texts(&row, &chunk.order));
                self.cursor.tables.insert(table.into(), SinkTable::Reading(after));
                self.pages.send(take(&mut changes), &self.cursor, false).await;
                sent_bytes = bytes;
            }
        }
        Ok((count, bytes))
    }

    fn read_row(
        &self,
        table: &str,
        columns: &[LoggedColumn],
        row: &Row,
        position: LogPosition,
    ) -> Result<Change> {
        let object = |is_wanted: fn(&LoggedColumn) -> bool| {
            let mut json = Vec::new();
            put_logged_row(
                columns.iter().zip(row.cells()).filter(|(column, _)| is_wanted(column)),
                &mut json,
            );
            String::from_utf8_lossy(&json).into_owned()
        };
        let (key, record) = (object(|column| column.is_key), object(|_| true));
        let id = id::of_read(self.cursor.began_at, position.seq, table, &record);
        let row = LogRow {
            position,
            action: String::new(),
            table: table.into(),
            key: Some(key),
            record: Some(record),
            changes: None,
        };
        Change::new(id, Action::Read, row)
    }
}

fn key_texts(row: &Row, order: &[usize]) -> Vec<String> {
    let text = |&place: &usize| match row.cells().nth(place) {
        Some(Cell::Value(text)) => String::from_utf8_lossy(text).into(),
        _ => String::new(),
    };
    order.iter().map(text).collect()
}
