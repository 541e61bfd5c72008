//! Works out how far behind a replica or a slot is, in time. A server knows that only for those that are connected.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::backfill::Follower;

pub struct LagGauge {
    limit: Duration,
    /// Where the log ended at each look, from the oldest.
    ends: VecDeque<(Instant, i64)>,
}

impl LagGauge {
    pub fn new(limit: Duration) -> Self {
        Self { limit, ends: VecDeque::new() }
    }

    /// Takes in where the log ends now. Returns the name of a follower that lacks some of what was there `limit` ago.
    pub fn slowest(
        &mut self,
        (end, followers): (i64, Vec<Follower>),
        now: Instant,
    ) -> Option<String> {
        self.ends.push_back((now, end));
        let overdue =
            self.ends.partition_point(|(time, _)| now - *time >= self.limit).checked_sub(1)?;
        self.ends.drain(..overdue);
        let slowest = followers.into_iter().min_by_key(|follower| follower.position)?;
        (slowest.position < self.ends[0].1).then_some(slowest.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_lags_while_it_lacks_what_was_written_before_the_limit() {
        let (mut gauge, start) = (LagGauge::new(Duration::from_secs(10)), Instant::now());
        for (second, end, position, lags) in [
            (0, 100, 0, false),
            (9, 200, 0, false),
            (10, 300, 99, true),
            (11, 300, 100, false),
            (30, 300, 250, true),
            (31, 300, 300, false),
        ] {
            let followers = vec![Follower { name: "a".into(), position }];
            assert_eq!(
                gauge.slowest((end, followers), start + Duration::from_secs(second)).is_some(),
                lags,
                "{second}"
            );
        }
    }
}
