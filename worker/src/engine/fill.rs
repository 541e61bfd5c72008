//! The sweep's fill pass: parallel lanes copy chunks, each committed with its table's cursor.
//!
//! The stream applies nothing during a turn. Otherwise a chunk could land after a change that is
//! newer than its snapshot, and bring an old row back.

use std::cell::RefCell;

use futures::future::try_join_all;
use penstock_crds::state::{Cursors, KeyRange, Sweep};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::apply::Apply;
use super::ledger::Ledger;
use super::pace::Pace;
use super::ranges::Ranges;
use super::{Position, Reader, Writer};
use crate::model::{Mirror, Result};

pub struct Lane<R, W> {
    pub reader: R,
    pub writer: W,
}

pub struct Fill<'a, P> {
    mirrors: &'a [Mirror],
    ledger: &'a Ledger<P>,
    pace: RefCell<Pace>,
    /// By mirror.
    tables: RefCell<Vec<TableFill>>,
    /// Held while a lane asks the source where its chunk ends, which is where the next one starts.
    claiming: Mutex<()>,
}

struct TableFill {
    ranges: Ranges,
    chunk_rows: usize,
}

struct Chunk {
    table: usize,
    range: KeyRange,
    limit: usize,
    /// Whether it spans `limit` rows, rather than the shorter rest of a range.
    full: bool,
}

impl<'a, P: Position> Fill<'a, P> {
    pub fn new(mirrors: &'a [Mirror], ledger: &'a Ledger<P>, pace: Pace) -> Self {
        let table = |mirror: &Mirror| {
            let ranges = match &ledger.cursors().tables[&mirror.cursor_name()].sweep {
                Sweep::Filling { ranges } => ranges.clone(),
                Sweep::CatchingUp { .. } | Sweep::Synced => Vec::new(),
            };
            TableFill { ranges: Ranges::new(ranges), chunk_rows: pace.first_size() }
        };
        let tables = RefCell::new(mirrors.iter().map(table).collect());
        Self { mirrors, ledger, pace: pace.into(), tables, claiming: Mutex::new(()) }
    }

    pub fn parallelism(&self) -> usize {
        self.pace.borrow().parallelism
    }

    /// When it next wants a turn, if anything is left to copy.
    pub fn due(&self) -> Option<Instant> {
        self.next_range().map(|_| self.pace.borrow().due())
    }

    /// Starts chunks until the turn `is_over`, and returns when they have all committed.
    pub async fn take_turn(
        &self,
        lanes: &mut [Lane<impl Reader<Position = P>, impl Writer>],
        is_over: impl Fn() -> bool,
    ) -> Result<()> {
        let work = lanes.iter_mut().map(async |lane| {
            while let Some(chunk) = self.claim(&mut lane.reader, &is_over).await? {
                self.copy(lane, chunk).await?;
            }
            Ok(())
        });
        try_join_all(work).await.map(drop)
    }

    fn next_range(&self) -> Option<(usize, KeyRange, usize)> {
        self.tables.borrow().iter().enumerate().find_map(|(table, fill)| {
            // Two open chunks could not see, and so not evict, each other's unique values.
            let alone = !self.mirrors[table].target.unique_keys.is_empty();
            let range = fill.ranges.next().filter(|_| !(alone && fill.ranges.has_claims()))?;
            Some((table, range.clone(), fill.chunk_rows))
        })
    }

    async fn claim(
        &self,
        reader: &mut impl Reader,
        is_over: impl Fn() -> bool,
    ) -> Result<Option<Chunk>> {
        let _claiming = self.claiming.lock().await;
        let now = Instant::now();
        let may_start = !is_over() && self.pace.borrow().due() <= now;
        let Some((table, range, limit)) = self.next_range().filter(|_| may_start) else {
            return Ok(None);
        };
        self.pace.borrow_mut().spend(limit, now);
        let boundary = reader.boundary(&self.mirrors[table].plan, &range, limit).await?;
        let full = boundary.is_some();
        let range = self.tables.borrow_mut()[table].ranges.claim(boundary);
        Ok(Some(Chunk { table, range, limit, full }))
    }

    async fn copy(
        &self,
        lane: &mut Lane<impl Reader<Position = P>, impl Writer>,
        chunk: Chunk,
    ) -> Result<()> {
        let (started, table, mirror) = (Instant::now(), chunk.table, &self.mirrors[chunk.table]);
        let mut transaction = lane.writer.begin().await?;
        let mut apply = Apply::new(&mut transaction, table, mirror);
        let copied = apply.chunk(&chunk.range, &mut lane.reader).await?;
        let nulled = apply.nulled();

        let read = if chunk.full { chunk.limit } else { copied };
        if chunk.full {
            let next = self.pace.borrow().next_size(read, started.elapsed());
            self.tables.borrow_mut()[table].chunk_rows = next;
        } else {
            self.pace.borrow_mut().refund(chunk.limit.saturating_sub(read));
        }

        let advance = |cursors: &Cursors| {
            let mut cursor = cursors.tables[&mirror.cursor_name()].clone();
            let ranges = self.tables.borrow_mut()[table].ranges.finish(&chunk.range);
            cursor.sweep = Sweep::Filling { ranges };
            cursor.rows_read += read as i64;
            cursor.rows_copied += copied as i64;
            cursor.values_nulled += nulled;
            vec![(mirror.cursor_name(), Some(cursor))]
        };
        self.ledger.reach(lane.reader.horizon());
        self.ledger.commit(transaction, None, advance).await
    }
}
