//! Decides how large a Backfill's chunks are, and when each may start.

use std::time::Duration;

use penstock_crds::{BackfillSpec, CopySpec};
use tokio::time::Instant;

use crate::chunk::Throttle;

const DEFAULT_CHUNK_ROWS: i32 = 10_000;
const FIRST_CHUNK_ROWS: usize = 16;
/// Beyond its round trips, a chunk aims to hold its locks for this long.
const LOCK_TIME: Duration = Duration::from_millis(25);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Pace {
    throttle: Throttle,
    rows: usize,
    /// The time that the quickest chunk took, which is mostly round trips and the commit.
    overhead: Duration,
    /// The next pause after giving way, and when the last one ends.
    pause: Duration,
    paused_until: Instant,
}

impl Pace {
    pub fn new(spec: &BackfillSpec) -> Self {
        let limits = CopySpec {
            chunk_rows: spec.chunk_rows.or(Some(DEFAULT_CHUNK_ROWS)),
            max_rows_per_second: spec.max_rows_per_second,
            ..CopySpec::default()
        };
        let throttle = Throttle::new(Some(&limits), Instant::now());
        Self {
            rows: FIRST_CHUNK_ROWS.min(throttle.max_rows),
            throttle,
            overhead: Duration::MAX,
            pause: FIRST_PAUSE,
            paused_until: Instant::now(),
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn next_start(&self) -> Instant {
        self.throttle.next_start().max(self.paused_until)
    }

    pub fn committed(&mut self, began: Instant) {
        let elapsed = began.elapsed();
        self.throttle.spend(self.rows, began);
        self.overhead = self.overhead.min(elapsed);
        let scale = (LOCK_TIME + self.overhead).div_duration_f64(elapsed).min(2.0);
        self.rows = ((self.rows as f64 * scale).ceil() as usize).clamp(1, self.throttle.max_rows);
        self.pause = FIRST_PAUSE;
    }

    /// A smaller chunk is less likely to meet a lock, and leaves less to roll back.
    pub fn give_way(&mut self) {
        self.rows = self.rows.div_ceil(2);
        self.paused_until = Instant::now() + self.pause;
        self.pause = LONGEST_PAUSE.min(2 * self.pause);
    }
}
