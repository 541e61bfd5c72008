//! Reports a failure, and waits before the next attempt.

use std::time::Duration;

use penstock_crds::Problem;
use penstock_crds::state::Activity;
use tokio::time::{Instant, sleep};

use crate::engine::Journal;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(10);

pub struct Retry {
    delay: Duration,
    attempt_began: Instant,
}

impl Retry {
    pub fn new() -> Self {
        Self { delay: FIRST, attempt_began: Instant::now() }
    }

    pub async fn after(&mut self, problem: Problem, journal: &Journal) {
        let was_running = journal.page().report.activity == Activity::Running;
        if was_running && self.attempt_began.elapsed() > LONGEST {
            self.delay = FIRST;
        }
        let blocked = Activity::Blocked(problem.clone());
        if problem.reason.is_transient() {
            tracing::warn!("{problem} Trying again in {:?}.", self.delay);
        } else if journal.page().report.activity != blocked {
            tracing::error!("{problem}");
        }
        journal.write(|page| (page.report.activity, page.report.caught_up) = (blocked, false));
        sleep(self.delay).await;
        *self = Self { delay: LONGEST.min(self.delay * 2), attempt_began: Instant::now() };
    }
}
