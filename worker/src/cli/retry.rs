//! Reports a failure, and waits before the next attempt.

use std::time::Duration;

use penstock_crds::state::Activity;
use penstock_crds::{Problem, Reason};
use tokio::time::{Instant, sleep};

use crate::engine::Journal;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(10);

/// How long a migration may leave a table missing, or without its key, between two statements.
const MIDWAY: Duration = Duration::from_secs(5);

pub struct Retry {
    delay: Duration,
    attempt_began: Instant,
    /// When the pipeline last stopped running.
    stopped: Option<Instant>,
}

impl Retry {
    pub fn new() -> Self {
        Self { delay: FIRST, attempt_began: Instant::now(), stopped: None }
    }

    /// Whether a stall is one that the rest of a migration may end.
    pub fn may_be_midway(&self, problem: &Problem, journal: &Journal) -> bool {
        matches!(problem.reason, Reason::TableNotFound | Reason::NoUsableKey)
            && (was_running(journal) || self.stopped.is_some_and(|at| at.elapsed() < MIDWAY))
    }

    pub async fn after(&mut self, problem: Problem, journal: &Journal) {
        if was_running(journal) {
            self.stopped = Some(Instant::now());
            // A changed table is no fault, so it earns no longer wait unless it keeps changing.
            let healthy =
                if problem.reason == Reason::CatalogChanged { self.delay * 2 } else { LONGEST };
            if self.attempt_began.elapsed() > healthy {
                self.delay = FIRST;
            }
        }
        let blocked = Activity::Blocked(problem.clone());
        if problem.reason.is_transient() {
            tracing::warn!("{problem} Trying again in {:?}.", self.delay);
        } else if journal.page().report.activity != blocked {
            tracing::error!("{problem}");
        }
        journal.write_halt(blocked);
        sleep(self.delay).await;
        (self.delay, self.attempt_began) = (LONGEST.min(self.delay * 2), Instant::now());
    }
}

fn was_running(journal: &Journal) -> bool {
    journal.page().report.activity == Activity::Running
}
