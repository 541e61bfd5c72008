//! How large the copy's chunks are, and how often they start.

use std::time::Duration;

use penstock_crds::CopySpec;
use tokio::time::Instant;

/// Chunks aim at this duration, which keeps snapshots short and the stream's wait with them.
const CHUNK_TIME: Duration = Duration::from_millis(750);
/// Round trips alone can outlast that aim, so only a chunk this slow shrinks below the first size.
const SLOW_CHUNK: Duration = Duration::from_secs(5);
const DEFAULT_CHUNK_ROWS: usize = 100_000;
const DEFAULT_PARALLELISM: usize = 3;

/// A table starts small, because nothing is known yet of how wide its rows are.
const FIRST_CHUNK_ROWS: usize = 256;

pub struct Pace {
    pub parallelism: usize,
    pub max_rows: usize,
    rows_per_second: Option<usize>,
    due: Instant,
}

impl Pace {
    pub fn new(spec: &CopySpec, now: Instant) -> Self {
        let positive = |value: Option<i32>| value.map(|value| value.max(1) as usize);
        let rows_per_second = positive(spec.max_rows_per_second);
        let burst = rows_per_second.map_or(usize::MAX, |rate| rate.div_ceil(4));
        Self {
            parallelism: positive(spec.parallelism).unwrap_or(DEFAULT_PARALLELISM),
            max_rows: positive(spec.chunk_rows).unwrap_or(DEFAULT_CHUNK_ROWS).min(burst),
            rows_per_second,
            due: now,
        }
    }

    /// When the next chunk may start.
    pub fn due(&self) -> Instant {
        self.due
    }

    pub fn first_size(&self) -> usize {
        FIRST_CHUNK_ROWS.min(self.max_rows)
    }

    /// The size to follow a chunk of `rows` that took `elapsed`.
    pub fn next_size(&self, rows: usize, elapsed: Duration) -> usize {
        let scale = CHUNK_TIME.div_duration_f64(elapsed).min(8.0);
        let floor = if elapsed < SLOW_CHUNK { self.first_size().min(rows * 2) } else { 1 };
        ((rows as f64 * scale) as usize).clamp(floor, self.max_rows)
    }

    pub fn spend(&mut self, rows: usize, now: Instant) {
        self.due = self.due.max(now) + self.cost(rows);
    }

    pub fn refund(&mut self, rows: usize) {
        self.due -= self.cost(rows);
    }

    fn cost(&self, rows: usize) -> Duration {
        let seconds = self.rows_per_second.map_or(0.0, |rate| rows as f64 / rate as f64);
        Duration::from_secs_f64(seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_spaces_chunks_and_idle_time_earns_no_burst() {
        let start = Instant::now();
        let mut pace =
            Pace::new(&CopySpec { max_rows_per_second: Some(400), ..Default::default() }, start);
        assert_eq!(pace.first_size(), 100);
        pace.spend(100, start);
        pace.spend(100, start);
        assert_eq!(pace.due() - start, Duration::from_millis(500));
        pace.spend(100, start + Duration::from_secs(60));
        assert_eq!(pace.due() - start, Duration::from_millis(60_250));
    }

    #[test]
    fn chunks_grow_to_the_limit_and_shrink_when_slow() {
        let pace =
            Pace::new(&CopySpec { chunk_rows: Some(5000), ..Default::default() }, Instant::now());
        assert_eq!(pace.next_size(256, Duration::ZERO), 2048);
        assert_eq!(pace.next_size(2048, Duration::from_millis(1)), 5000);
        assert_eq!(pace.next_size(4000, CHUNK_TIME * 4), 1000);
        assert_eq!(pace.next_size(256, CHUNK_TIME * 2), 256, "a slow link is no reason to shrink");
        assert_eq!(pace.next_size(1, Duration::from_secs(60)), 1);
    }
}
