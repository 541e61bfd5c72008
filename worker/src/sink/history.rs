//! Reads a history table. Its `seq` may skip numbers, so only the pipeline's cursors can tell that rows have expired.

use std::collections::BTreeMap;
use std::time::Duration;

use penstock_crds::state::{Expiry, SinkCursor, TableCursor};
use penstock_crds::{Document, Problem, Reason, StartFrom};

use super::change::{Action, Change};
use super::id;
use super::page::{self, Pages, RowLimit};
use super::selection::Selection;
use crate::config::Endpoint;
use crate::connector::HistoryReader;
use crate::model::changelog::{LogRow, PageSize};
use crate::model::{Forever, Result, TableId};

pub struct History<R> {
    reader: R,
}

impl<R: HistoryReader> History<R> {
    /// Returns `None` if no pipeline keeps a history in a table of this name.
    pub async fn open(
        endpoint: &Endpoint,
        schema: Option<&str>,
        name: &str,
    ) -> Result<Option<Self>> {
        let Some(reader) = R::open(endpoint, schema, name).await? else { return Ok(None) };
        let mut history = Self { reader };
        Ok((!history.expiries().await?.is_empty()).then_some(history))
    }

    pub fn describe(&self) -> String {
        format!("the history {}", self.reader.name())
    }

    /// What has expired of each table that the history records.
    async fn expiries(&mut self) -> Result<BTreeMap<String, Expiry>> {
        let mut expiries = BTreeMap::new();
        for (key, text) in self.reader.cursors().await? {
            let Some(table) = TableId::history_source_in(&key) else { continue };
            let cursor = TableCursor::decode(&text).map_err(|error| {
                Reason::StateUnreadable.at(format!("the cursor of {key}"), error)
            })?;
            expiries.insert(table.into(), cursor.expiry.unwrap_or_default());
        }
        Ok(expiries)
    }

    pub async fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.expiries().await?.into_keys().collect())
    }

    pub async fn begin(&mut self, from: Option<StartFrom>, cursor: &mut SinkCursor) -> Result<()> {
        let last = match from {
            Some(StartFrom::Snapshot) => {
                return Err(Reason::InvalidSpec
                    .at("spec.startFrom", format!("{} has no snapshots", self.describe()))
                    .fix("Use Earliest or Latest, or read a change log."));
            }
            Some(StartFrom::Latest) => self.reader.last_up_to(i64::MAX).await?,
            Some(StartFrom::Earliest) | None => None,
        };
        (cursor.seq, cursor.stamp) = (last.map_or(0, |last| last.seq), last.map(|last| last.stamp));
        let expiries = self.expiries().await?.into_iter();
        cursor.expired_before = expiries
            .map(|(table, expiry)| (table, expiry.last_seq))
            .filter(|(_, seq)| *seq > 0)
            .collect();
        Ok(())
    }

    pub async fn backlog(
        &mut self,
        seq: i64,
        selection: &Selection,
    ) -> Result<(Option<Duration>, Option<Duration>)> {
        let expiries = self.expiries().await?;
        let selected = expiries.iter().filter(|(table, _)| selection.has(table));
        let retention = selected.filter_map(|(_, expiry)| expiry.retention_seconds).min();
        Ok((
            self.reader.age_after(seq).await?,
            retention.map(|seconds| Duration::from_secs(seconds as u64)),
        ))
    }

    pub async fn read(
        &mut self,
        mut cursor: SinkCursor,
        selection: &Selection,
        pages: &Pages,
    ) -> Forever {
        let mut limit = RowLimit::new(page::MAX_ROWS, page::MAX_BYTES);
        loop {
            let rows = self.next_rows(&cursor, selection, limit.size()).await?;
            let has_more = limit.adapt(rows.len(), rows.iter().map(LogRow::weight).sum());
            let mut changes = Vec::with_capacity(rows.len());
            for row in rows {
                let (position, id) = (row.position, id::of_row(cursor.began_at, row.position.seq));
                if selection.has(&row.table) && !selection.skips(&id) {
                    let Some(action) = Action::of(&row) else {
                        pages.send(changes, &cursor, false).await;
                        return Err(self.gap(&row.table, &id));
                    };
                    changes.push(Change::new(id, action, row)?);
                }
                (cursor.seq, cursor.stamp) = (position.seq, Some(position.stamp));
            }
            pages.send(changes, &cursor, !has_more).await;
            if !has_more {
                self.reader.wait(cursor.seq).await?;
            }
        }
    }

    /// Fails unless the rows follow on from the cursor, with nothing lost in between.
    async fn next_rows(
        &mut self,
        cursor: &SinkCursor,
        selection: &Selection,
        size: PageSize,
    ) -> Result<Vec<LogRow>> {
        self.reader.begin().await?;
        let own = self.reader.last_up_to(cursor.seq).await?.filter(|row| row.seq == cursor.seq);
        let rows = self.reader.rows(cursor.seq, size).await?;
        let is_unbroken = !rows.is_empty()
            && rows.iter().zip(cursor.seq + 1..).all(|(row, seq)| row.position.seq == seq);
        let expiries =
            if own.is_some() && is_unbroken { BTreeMap::new() } else { self.expiries().await? };
        self.reader.end().await?;

        let is_same_history = match (cursor.stamp, own) {
            (Some(stamp), Some(own)) => stamp == own.stamp,
            (Some(_), None) => expiries.values().any(|expiry| expiry.last_seq >= cursor.seq),
            (None, _) => true,
        };
        if !is_same_history {
            return Err(self.missed(
                "the table was made again or emptied, or was restored to an earlier state".into(),
            ));
        }
        let passed = |table: &String| {
            cursor.seq.max(cursor.expired_before.get(table).copied().unwrap_or_default())
        };
        match expiries
            .iter()
            .find(|(table, expiry)| selection.has(table) && expiry.last_seq > passed(table))
        {
            Some((table, _)) => {
                Err(self
                    .missed(format!("changes of {table} have expired before they were delivered")))
            }
            None => Ok(rows),
        }
    }

    fn missed(&self, detail: String) -> Problem {
        Reason::ChangesMissed.at(format!("history {}", self.reader.name()), detail).fix(
            "Bring the receiver up to date by other means. Then give the Sink's resync a new value, and it begins again as startFrom says.",
        )
    }

    fn gap(&self, table: &str, id: &str) -> Problem {
        self.missed(format!("it has a gap row, so changes of {table} are missing"))
            .fix(format!("Bring the receiver up to date by other means. Then add {id} to the Sink's skip, and it goes on after the gap."))
    }
}
