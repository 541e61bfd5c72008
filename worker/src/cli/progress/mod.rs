//! Shows the progress of `run`: as progress bars on a terminal, and as log lines elsewhere.

mod bars;
mod log;

use std::convert::Infallible;
use std::time::Instant;

use bars::Bars;
use indicatif::MultiProgress;
use log::ProgressLog;

use crate::status::StatusReporter;

/// Shows the pipeline's status now, and again whenever the status changes.
pub async fn show(reporter: &StatusReporter, bars: Option<MultiProgress>) -> Infallible {
    let mut pages = reporter.subscribe();
    let mut bars = bars.map(Bars::new);
    let mut log = ProgressLog::default();
    let mut rate = ChangeRate { per_second: 0, last_count: 0, measured_at: Instant::now() };
    loop {
        // The borrow blocks the engine's next status update, so it must end before the wait below.
        {
            let snapshot = pages.borrow_and_update();
            let changes_per_second = rate.update(snapshot.changes);
            match &mut bars {
                Some(bars) => bars.draw(&snapshot, changes_per_second),
                None => log.write(&snapshot, changes_per_second),
            }
        }
        pages.changed().await.expect("the sender is borrowed, so it is still alive");
    }
}

/// Measures changes per second, over intervals of at least one second.
struct ChangeRate {
    per_second: u64,
    last_count: u64,
    measured_at: Instant,
}

impl ChangeRate {
    /// Takes the total number of changes so far, and returns the latest rate.
    fn update(&mut self, count: u64) -> u64 {
        let seconds = self.measured_at.elapsed().as_secs_f64();
        if seconds >= 1.0 {
            let new_changes = count.saturating_sub(self.last_count);
            self.per_second = (new_changes as f64 / seconds).round() as u64;
            self.last_count = count;
            self.measured_at = Instant::now();
        }
        self.per_second
    }
}
