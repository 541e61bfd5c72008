//! Chooses between maintaining a stage and computing it again, by how long each has taken.
//!
//! A selective query may be quicker than even a small change is to follow, and only running it tells.

use std::time::{Duration, Instant};

use indexmap::IndexSet;

use super::maintain::{Change, Changes, Sessions, Sizes, maintain, recompute};
use super::stage::Stage;
use crate::postgres::connect::Reply;

/// A change of fewer rows than this, or of a smaller share of the stage's inputs, is always followed. So a wrong
/// choice reads at most 500 rows for each that has changed.
const MANY_ROWS: usize = 100;
const SMALL_SHARE: f64 = 0.002;

/// Applies to the time for a row whenever it is not measured, so that one slow run is not believed for ever.
const DECAY: f64 = 0.95;

#[derive(Clone, Default)]
pub struct Effort {
    /// Whether a large change has been followed. The first is not timed, as it mostly makes plans.
    is_warm: bool,
    per_changed_row: Duration,
    /// It starts at zero, so that computing the whole stage is tried once.
    whole: Duration,
}

impl Effort {
    /// Brings the stage's table up to date, and returns how it has changed.
    pub async fn update(
        &mut self,
        sessions: Sessions<'_>,
        stage: &Stage,
        changes: &Changes,
        sizes: &Sizes,
    ) -> Reply<Option<Change>> {
        let Some(rows) = size_if_large(stage, changes, sizes) else {
            return maintain(sessions, stage, changes).await;
        };
        let began = Instant::now();
        if self.is_whole_quicker(rows) {
            tracing::debug!("computing all of {}, as it may be quicker", stage.table.name);
            let change = recompute(sessions.after, stage).await?;
            self.note_whole(began.elapsed());
            Ok(change)
        } else {
            let change = maintain(sessions, stage, changes).await?;
            self.note_followed(rows, began.elapsed());
            Ok(change)
        }
    }

    fn is_whole_quicker(&self, rows: u32) -> bool {
        self.whole < self.per_changed_row * rows
    }

    fn note_whole(&mut self, time: Duration) {
        self.whole = time;
        self.per_changed_row = self.per_changed_row.mul_f64(DECAY);
    }

    fn note_followed(&mut self, rows: u32, time: Duration) {
        if std::mem::replace(&mut self.is_warm, true) {
            self.per_changed_row = time / rows;
        }
    }
}

/// Returns the number of changed rows in the stage's inputs, if it is known and large.
fn size_if_large(stage: &Stage, changes: &Changes, sizes: &Sizes) -> Option<u32> {
    let (mut changed, mut total) = (0, 0.0);
    for input in IndexSet::<_>::from_iter(stage.inputs()) {
        total += sizes.rows(input);
        if let Some(change) = changes.get(input) {
            changed += change.locators()?.rows.len();
        }
    }
    (changed >= MANY_ROWS && changed as f64 >= total * SMALL_SHARE).then_some(changed as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many of 100 changes were followed, given the milliseconds that each way takes in each round.
    fn followed(follow: impl Fn(u64) -> u64, whole: u64) -> usize {
        let mut effort = Effort::default();
        let is_followed = |round: &u64| {
            let is_whole = effort.is_whole_quicker(1000);
            if is_whole {
                effort.note_whole(Duration::from_millis(whole));
            } else {
                effort.note_followed(1000, Duration::from_millis(follow(*round)));
            }
            !is_whole
        };
        (0..100).filter(is_followed).count()
    }

    #[test]
    fn the_quicker_way_is_taken_nearly_always() {
        assert_eq!(followed(|_| 10, 100), 99);
        assert_eq!(followed(|_| 100, 10), 4);
    }

    #[test]
    fn one_slow_run_is_forgotten() {
        assert_eq!(followed(|round| if round == 5 { 200 } else { 10 }, 100), 85);
    }
}
