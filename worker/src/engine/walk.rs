//! Hands out chunks of tables' keys to parallel lanes, at the pace that the spec allows.

use std::cell::RefCell;
use std::time::Duration;

use penstock_crds::CopySpec;
use penstock_crds::state::KeyRange;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::pace::Pace;
use super::ranges::Ranges;
use super::{Reader, View};
use crate::model::{Mirror, Result, Side};

pub struct Walk<'a> {
    mirrors: &'a [Mirror],
    pace: RefCell<Pace>,
    passes: RefCell<Vec<Pass>>,
    /// By mirror.
    chunk_rows: RefCell<Vec<usize>>,
    /// Held while a lane asks where its chunk ends, which is where the next one starts.
    claiming: Mutex<()>,
}

/// Over the keys that one side has of one table.
pub struct Pass {
    pub table: usize,
    pub side: Side,
    pub ranges: Ranges,
    /// Whether only one lane at a time may work on it.
    pub alone: bool,
}

pub struct Chunk {
    pub table: usize,
    pub side: Side,
    pub range: KeyRange,
    pass: usize,
    limit: usize,
    /// Whether it spans `limit` rows, rather than the shorter rest of a range.
    full: bool,
}

impl<'a> Walk<'a> {
    pub fn new(mirrors: &'a [Mirror], spec: Option<&CopySpec>) -> Self {
        let pace = Pace::new(&spec.cloned().unwrap_or_default(), Instant::now());
        Self {
            mirrors,
            chunk_rows: vec![pace.first_size(); mirrors.len()].into(),
            pace: pace.into(),
            passes: RefCell::default(),
            claiming: Mutex::new(()),
        }
    }

    pub fn set_passes(&mut self, passes: impl Iterator<Item = Pass>) {
        *self.passes.get_mut() = passes.collect();
    }

    pub fn parallelism(&self) -> usize {
        self.pace.borrow().parallelism
    }

    /// When the next chunk may start, if there is one.
    pub fn due(&self) -> Option<Instant> {
        self.next().map(|_| self.pace.borrow().due())
    }

    /// The next chunk, if one is due and the turn is not over.
    pub async fn claim(
        &self,
        reader: &mut impl Reader,
        view: &mut impl View,
        is_over: impl Fn() -> bool,
    ) -> Result<Option<Chunk>> {
        let _claiming = self.claiming.lock().await;
        let now = Instant::now();
        let may_start = !is_over() && self.pace.borrow().due() <= now;
        let Some(mut chunk) = self.next().filter(|_| may_start) else { return Ok(None) };
        let Chunk { table, limit, ref range, .. } = chunk;
        self.pace.borrow_mut().spend(limit, now);
        let boundary = match chunk.side {
            _ if self.mirrors[table].plan.is_keyless() => None,
            Side::Source => reader.boundary(&self.mirrors[table].plan, range, limit).await?,
            Side::Target => view.boundary(table, range, limit).await?,
        };
        chunk.full = boundary.is_some();
        chunk.range = self.passes.borrow_mut()[chunk.pass].ranges.claim(boundary);
        Ok(Some(chunk))
    }

    /// Learns from a chunk in which `selected` rows were found. Returns how many it had to read.
    pub fn measure(&self, chunk: &Chunk, selected: usize, elapsed: Duration) -> usize {
        let mut pace = self.pace.borrow_mut();
        if chunk.full {
            self.chunk_rows.borrow_mut()[chunk.table] = pace.next_size(chunk.limit, elapsed);
            return chunk.limit;
        }
        pace.refund(chunk.limit.saturating_sub(selected));
        selected
    }

    /// Returns what a restart would have left to do of the chunk's pass.
    pub fn finish(&self, chunk: &Chunk) -> Vec<KeyRange> {
        self.passes.borrow_mut()[chunk.pass].ranges.finish(&chunk.range)
    }

    fn next(&self) -> Option<Chunk> {
        self.passes.borrow().iter().enumerate().find_map(|(at, pass)| {
            let Pass { table, side, ref ranges, alone } = *pass;
            let range = ranges.next().filter(|_| !(alone && ranges.has_claims()))?.clone();
            let limit = self.chunk_rows.borrow()[table];
            Some(Chunk { table, side, range, pass: at, limit, full: false })
        })
    }
}
