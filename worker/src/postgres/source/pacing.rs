//! Keeps the reader of a backlog a little behind the WAL sender.
//!
//! The WAL sender writes each message separately. If the reader keeps up, every message becomes a packet of its
//! own, which more than doubles the sender's work. Messages that wait in its socket leave together.

use std::time::Duration;

use tokio::time::Instant;

/// A longer distance would fill the sockets, and stop the sender.
const MAX_DISTANCE: Duration = Duration::from_millis(20);
/// The distance is only this share of the stream's lag, so a live stream gains no latency.
const LAG_TO_DISTANCE_RATIO: u32 = 10;
/// The two clocks drift apart by less than one part in this many.
const DRIFT_RATIO: u32 = 1000;

/// Works out how long messages have waited, from the times at which the server's clock says they were sent.
#[derive(Default)]
pub struct Pacer {
    /// The newest message's time on the server's clock, in microseconds, and about when that was on ours.
    newest: Option<(i64, Instant)>,
}

impl Pacer {
    /// No message arrives before it was sent, so the quickest one so far relates the two clocks.
    pub fn note_message(&mut self, sent_at: i64, now: Instant) {
        let estimate = self.newest.and_then(|(earlier, local)| {
            let passed = Duration::from_micros(sent_at.checked_sub(earlier)?.try_into().ok()?);
            local.checked_add(passed + passed / DRIFT_RATIO)
        });
        self.newest = Some((sent_at, estimate.map_or(now, |estimate| estimate.min(now))));
    }

    /// When to read next, given how far the stream lags. A reader that is behind already does not wait.
    pub fn next_read(&self, lag: Duration) -> Option<Instant> {
        let (_, sent) = self.newest?;
        Some(sent + MAX_DISTANCE.min(lag / LAG_TO_DISTANCE_RATIO))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAG: Duration = Duration::from_secs(60);

    fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    #[test]
    fn only_a_fresh_message_of_a_backlog_is_waited_after() {
        let (mut pacer, start) = (Pacer::default(), Instant::now());
        pacer.note_message(5_000_000, start);
        assert_eq!(pacer.next_read(LAG), Some(start + MAX_DISTANCE));
        assert_eq!(pacer.next_read(Duration::ZERO), Some(start));

        pacer.note_message(5_010_000, start + millis(100));
        assert!(pacer.next_read(LAG) < Some(start + millis(31)));
    }

    #[test]
    fn a_step_of_the_servers_clock_costs_one_pause_at_most() {
        for sent_at in [i64::MIN, 0, 9_000_000_000, i64::MAX] {
            let (mut pacer, start) = (Pacer::default(), Instant::now());
            pacer.note_message(5_000_000, start);
            pacer.note_message(sent_at, start + millis(1));
            assert_eq!(pacer.next_read(LAG), Some(start + millis(1) + MAX_DISTANCE));
        }
    }
}
