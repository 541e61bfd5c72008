//! Hands out chunks to parallel lanes, at the pace that the spec allows.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use penstock_crds::CopySpec;
use penstock_crds::state::KeyRange;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::ranges::Ranges;
use super::throttle::Throttle;
use super::wide_rows::{Permit, WideRows};
use crate::connector::{SourceReader, TargetReader};
use crate::model::{Fault, Result, Side, Table, TableId};

/// After a chunk in which many rows differed, this many of its table's chunks go without checksums.
const CHECKSUM_PAUSE: u8 = 7;

pub struct ChunkScheduler {
    throttle: RefCell<Throttle>,
    passes: RefCell<Vec<Pass>>,
    /// The passes take turns, so that a small table does not wait behind a large one.
    next_pass: Cell<usize>,
    /// The size of the next chunk, for each table that has had one.
    chunk_rows: RefCell<HashMap<TableId, usize>>,
    /// For each table, how many more chunks go without checksums.
    checksum_pauses: RefCell<HashMap<TableId, u8>>,
    wide_rows: WideRows,
    /// Held while a lane asks where its chunk ends, because the next chunk starts there.
    claim_lock: Mutex<()>,
}

/// One pass over the keys that one side has of one table.
pub struct Pass {
    pub table: Rc<Table>,
    pub side: Side,
    pub ranges: Ranges,
    /// Whether only one lane at a time may work on it.
    pub is_serial: bool,
}

pub struct Chunk {
    pub table: Rc<Table>,
    /// The side whose keys `range` is of.
    pub side: Side,
    pub range: KeyRange,
    pass_index: usize,
    max_rows: usize,
    /// Whether it spans `max_rows` rows, and is not the shorter rest of a range.
    is_full: bool,
}

impl ChunkScheduler {
    pub fn new(spec: Option<&CopySpec>) -> Self {
        Self {
            throttle: RefCell::new(Throttle::new(spec, Instant::now())),
            passes: RefCell::default(),
            next_pass: Cell::new(0),
            chunk_rows: RefCell::default(),
            checksum_pauses: RefCell::default(),
            wide_rows: WideRows::default(),
            claim_lock: Mutex::new(()),
        }
    }

    pub fn set_passes(&mut self, passes: Vec<Pass>) {
        *self.passes.get_mut() = passes;
    }

    pub fn add_pass(&self, pass: Pass) {
        self.passes.borrow_mut().push(pass);
    }

    pub fn set_stream_busy(&mut self, is_busy: bool) {
        self.throttle.get_mut().is_stream_busy = is_busy;
    }

    pub fn parallelism(&self) -> usize {
        self.throttle.borrow().parallelism
    }

    /// When the next chunk may start, or `None` if no chunk is waiting.
    pub fn next_start(&self) -> Option<Instant> {
        self.peek()?;
        Some(self.throttle.borrow().next_start())
    }

    /// Returns the next chunk, unless there is none, the throttle holds it back, or the caller
    /// `should_stop`.
    pub async fn claim(
        &self,
        source: &mut impl SourceReader,
        target: &mut impl TargetReader,
        should_stop: impl Fn() -> bool,
    ) -> Result<Option<Chunk>, Fault> {
        let _lock = self.claim_lock.lock().await;
        let now = Instant::now();
        if should_stop() || self.throttle.borrow().next_start() > now {
            return Ok(None);
        }
        let Some(mut chunk) = self.peek() else { return Ok(None) };
        self.throttle.borrow_mut().spend(chunk.max_rows, now);

        self.next_pass.set(chunk.pass_index + 1);
        let Chunk { ref table, max_rows, ref range, .. } = chunk;
        let end = if table.plan.is_keyless() {
            // Without a key there is nothing to split by, so the whole table is one chunk.
            Ok(None)
        } else if chunk.side == Side::Source {
            source.chunk_end(&table.plan, range, max_rows).await
        } else {
            target.chunk_end(table, range, max_rows).await
        };
        let end = end.map_err(Fault::of(table.id()))?;
        chunk.is_full = end.is_some();
        chunk.range = self.passes.borrow_mut()[chunk.pass_index].ranges.claim(end);
        Ok(Some(chunk))
    }

    /// Waits until memory has room for the chunk's rows, however large they are.
    pub async fn permit<'a>(&'a self, chunk: &'a Chunk) -> Permit<'a> {
        self.wide_rows.permit(chunk.table.id()).await
    }

    /// Returns the chunk's size if it is worth comparing by checksums.
    pub fn checksum_rows(&self, chunk: &Chunk) -> Option<usize> {
        if let Some(pause @ 1..) = self.checksum_pauses.borrow_mut().get_mut(chunk.table.id()) {
            *pause -= 1;
            return None;
        }
        chunk.table.target.shares_checksums.then_some(chunk.max_rows)
    }

    /// Notes that checksums did not help with the chunk.
    pub fn pause_checksums(&self, chunk: &Chunk) {
        self.checksum_pauses.borrow_mut().insert(chunk.table.id().clone(), CHECKSUM_PAUSE);
    }

    /// Sizes the table's next chunk by how long this one took, in which `selected` rows passed the
    /// filter. Returns how many rows the database had to read for it.
    pub fn measure(&self, chunk: &Chunk, selected: usize, elapsed: Duration) -> usize {
        let mut throttle = self.throttle.borrow_mut();
        if chunk.is_full {
            let next_size = throttle.next_size(chunk.max_rows, elapsed);
            self.chunk_rows.borrow_mut().insert(chunk.table.id().clone(), next_size);
            chunk.max_rows
        } else {
            throttle.refund(chunk.max_rows.saturating_sub(selected));
            selected
        }
    }

    /// Marks a chunk as done, and returns the ranges of its pass that a restart would have left to do.
    pub fn finish(&self, chunk: &Chunk) -> Vec<KeyRange> {
        self.passes.borrow_mut()[chunk.pass_index].ranges.finish(&chunk.range)
    }

    /// The next range that a lane may take, before it is cut to size.
    fn peek(&self) -> Option<Chunk> {
        let passes = self.passes.borrow();
        let first = self.next_pass.get().min(passes.len());
        for pass_index in (first..passes.len()).chain(0..first) {
            let pass = &passes[pass_index];
            let must_wait = self.wide_rows.must_wait(pass.table.id());
            if must_wait || (pass.is_serial && pass.ranges.has_claims()) {
                continue;
            }
            let Some(range) = pass.ranges.next() else { continue };
            let learnt = self.chunk_rows.borrow().get(pass.table.id()).copied();
            return Some(Chunk {
                table: pass.table.clone(),
                side: pass.side,
                range: range.clone(),
                pass_index,
                max_rows: learnt.unwrap_or_else(|| self.throttle.borrow().first_size()),
                is_full: false,
            });
        }
        None
    }
}
