//! Reports a failed attempt, and waits before the next attempt with exponential backoff.

use std::time::Duration;

use penstock_crds::state::Activity;
use penstock_crds::{Problem, Reason};
use tokio::time::{Instant, sleep};

use crate::status::StatusReporter;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(10);

/// How long a schema migration may leave a table missing, or without its key, between two statements.
const MIGRATION_GRACE: Duration = Duration::from_secs(5);

pub struct Retry {
    delay: Duration,
    attempt_started_at: Instant,
    /// When the pipeline last stopped running.
    stopped_at: Option<Instant>,
}

impl Retry {
    pub fn new() -> Self {
        Self { delay: FIRST_DELAY, attempt_started_at: Instant::now(), stopped_at: None }
    }

    /// Whether the problem may come from a half-finished schema migration, and so may go away when
    /// the migration's next statement runs.
    pub fn may_be_mid_migration(&self, problem: &Problem, reporter: &StatusReporter) -> bool {
        let stopped_recently = self.stopped_at.is_some_and(|time| time.elapsed() < MIGRATION_GRACE);
        matches!(problem.reason, Reason::TableNotFound | Reason::NoUsableKey)
            && (was_running(reporter) || stopped_recently)
    }

    pub async fn report_and_wait(&mut self, problem: Problem, reporter: &StatusReporter) {
        if was_running(reporter) {
            self.stopped_at = Some(Instant::now());
            if self.ran_long_enough(&problem) {
                self.delay = FIRST_DELAY;
            }
        }

        let blocked = Activity::Blocked(problem.clone());
        if problem.reason.is_transient() {
            tracing::warn!("{problem} Trying again in {:?}.", self.delay);
        } else if reporter.snapshot().report.activity != blocked {
            // A stall is logged once, however many attempts run into it.
            tracing::error!("{problem}");
        }
        reporter.report_halt(blocked);

        sleep(self.delay).await;
        self.delay = MAX_DELAY.min(self.delay * 2);
        self.attempt_started_at = Instant::now();
    }

    /// Whether the attempt that just failed lasted long enough to reset the backoff.
    fn ran_long_enough(&self, problem: &Problem) -> bool {
        // A schema change is not a fault, so the delay grows only while changes keep coming quickly.
        let is_schema_change = problem.reason == Reason::CatalogChanged;
        let threshold = if is_schema_change { self.delay * 2 } else { MAX_DELAY };
        self.attempt_started_at.elapsed() > threshold
    }
}

fn was_running(reporter: &StatusReporter) -> bool {
    reporter.snapshot().report.activity == Activity::Running
}
