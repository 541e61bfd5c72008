//! Decides how large chunks are, and how often they start.

use std::time::Duration;

use penstock_crds::CopySpec;
use tokio::time::Instant;

const DEFAULT_CHUNK_ROWS: usize = 100_000;
const DEFAULT_PARALLELISM: usize = 3;

/// A table starts with a small chunk, because nothing is known yet of how wide its rows are.
const FIRST_CHUNK_ROWS: usize = 256;
const MAX_GROWTH: f64 = 8.0;
/// A chunk with a row that the stream has written takes several times as long as one without.
const MAX_GROWTH_WHILE_BUSY: f64 = 1.5;

/// Chunks aim at this duration. That keeps snapshots short, and the stream's wait with them.
const CHUNK_TIME: Duration = Duration::from_millis(750);

/// While changes are arriving, they wait for chunks of this duration instead.
const BRIEF_CHUNK_TIME: Duration = Duration::from_millis(150);
/// Round trips alone can outlast that aim, so only a chunk this slow shrinks below the first size.
const SLOW_CHUNK: Duration = Duration::from_secs(5);

pub struct Throttle {
    pub parallelism: usize,
    pub max_rows: usize,
    /// Whether the stream has changes that wait for each chunk.
    pub is_stream_busy: bool,
    /// The time that the quickest recent chunk took, which is mostly round trips.
    overhead: Duration,
    rows_per_second: Option<usize>,
    next_start: Instant,
}

impl Throttle {
    pub fn new(spec: Option<&CopySpec>, now: Instant) -> Self {
        let spec = spec.cloned().unwrap_or_default();
        let positive = |value: Option<i32>| value.map(|value| value.max(1) as usize);
        let rows_per_second = positive(spec.max_rows_per_second);
        // Under a rate limit, one chunk takes at most a quarter of a second's rows.
        let burst = rows_per_second.map_or(usize::MAX, |rate| rate.div_ceil(4));
        Self {
            parallelism: positive(spec.parallelism).unwrap_or(DEFAULT_PARALLELISM),
            max_rows: positive(spec.chunk_rows).unwrap_or(DEFAULT_CHUNK_ROWS).min(burst),
            is_stream_busy: false,
            overhead: Duration::MAX,
            rows_per_second,
            next_start: now,
        }
    }

    /// When the next chunk may start.
    pub fn next_start(&self) -> Instant {
        self.next_start
    }

    pub fn first_size(&self) -> usize {
        FIRST_CHUNK_ROWS.min(self.max_rows)
    }

    /// The size of the chunk that follows one of `rows` rows, which took `elapsed`.
    pub fn next_size(&mut self, rows: usize, elapsed: Duration) -> usize {
        // The overhead can also rise, as when each snapshot starts to wait for the source's WAL writer.
        let is_smallest = rows <= self.first_size();
        self.overhead = if is_smallest { elapsed } else { self.overhead.min(elapsed) };
        // Over a slow network, brief chunks would be all round trips and no rows.
        let brief = (self.overhead * 3).clamp(BRIEF_CHUNK_TIME, CHUNK_TIME);
        let (aim, max_growth) = if self.is_stream_busy {
            (brief, MAX_GROWTH_WHILE_BUSY)
        } else {
            (CHUNK_TIME, MAX_GROWTH)
        };
        let scale = aim.div_duration_f64(elapsed).min(max_growth);
        let min_rows = if elapsed < SLOW_CHUNK { self.first_size().min(rows * 2) } else { 1 };
        ((rows as f64 * scale) as usize).clamp(min_rows, self.max_rows)
    }

    /// Charges a chunk to the rate limit, before it is read.
    pub fn spend(&mut self, rows: usize, now: Instant) {
        self.next_start = self.next_start.max(now) + self.cost(rows);
    }

    /// Gives back the charge for rows that a chunk turned out not to have.
    pub fn refund(&mut self, rows: usize) {
        self.next_start -= self.cost(rows);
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
        let spec = CopySpec { max_rows_per_second: Some(400), ..Default::default() };
        let mut throttle = Throttle::new(Some(&spec), start);
        assert_eq!(throttle.first_size(), 100);
        throttle.spend(100, start);
        throttle.spend(100, start);
        assert_eq!(throttle.next_start() - start, Duration::from_millis(500));
        throttle.spend(100, start + Duration::from_secs(60));
        assert_eq!(throttle.next_start() - start, Duration::from_millis(60_250));
    }

    #[test]
    fn chunks_grow_to_the_limit_and_shrink_when_slow() {
        let spec = CopySpec { chunk_rows: Some(5000), ..Default::default() };
        let mut throttle = Throttle::new(Some(&spec), Instant::now());
        assert_eq!(throttle.next_size(256, Duration::ZERO), 2048);
        assert_eq!(throttle.next_size(2048, Duration::from_millis(1)), 5000);
        assert_eq!(throttle.next_size(4000, CHUNK_TIME * 4), 1000);
        assert_eq!(throttle.next_size(256, CHUNK_TIME * 2), 256, "a slow link shrinks nothing");
        assert_eq!(throttle.next_size(1, Duration::from_secs(60)), 1);
    }

    #[test]
    fn beside_a_busy_stream_chunks_are_brief_unless_the_network_is_slow() {
        let busy = || Throttle { is_stream_busy: true, ..Throttle::new(None, Instant::now()) };
        let (mut near, mut far) = (busy(), busy());
        assert_eq!(near.next_size(256, Duration::from_millis(5)), 384);
        assert_eq!(near.next_size(8000, BRIEF_CHUNK_TIME * 2), 4000);
        assert_eq!(near.next_size(256, BRIEF_CHUNK_TIME * 2), 384, "the network has become slow");
        assert_eq!(far.next_size(256, BRIEF_CHUNK_TIME), 384);
        assert_eq!(far.next_size(8000, BRIEF_CHUNK_TIME * 3), 8000);
    }
}
