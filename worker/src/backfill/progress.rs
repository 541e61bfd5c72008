//! How far a Backfill has got and what it is doing, for its state, its metrics and its log.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use penstock_crds::Problem;
use penstock_crds::state::{BackfillActivity, BackfillCursor, BackfillReport, BackfillState};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;
use tokio::time::Instant;

/// The rate is taken over this much time.
const RATE_PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Metrics {
    rows_changed: Gauge,
    percent: Gauge,
}

impl Metrics {
    /// `backfill` is the Backfill's `namespace/name`.
    pub fn registry(&self, backfill: &str) -> Registry {
        let labels = [("backfill".into(), backfill.to_owned().into())];
        let mut registry =
            Registry::with_prefix_and_labels("penstock_backfill", labels.into_iter());
        registry.register(
            "rows_changed",
            "The rows that have been updated",
            self.rows_changed.clone(),
        );
        registry.register("percent", "How much of the table is processed", self.percent.clone());
        registry
    }
}

pub struct Progress {
    state: RefCell<BackfillState>,
    /// Since when rows have been counted for the rate, and how many.
    counted: Cell<(Instant, usize)>,
    changed: Notify,
    metrics: Metrics,
}

impl Progress {
    pub fn new(state: BackfillState, metrics: &Metrics) -> Self {
        Self {
            state: state.into(),
            counted: (Instant::now(), 0).into(),
            changed: Notify::new(),
            metrics: metrics.clone(),
        }
    }

    pub fn state(&self) -> BackfillState {
        self.state.borrow().clone()
    }

    /// Returns when the activity has changed, or the Backfill is complete.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Starts the report on a new spec.
    pub fn act_on(&self, generation: i64) {
        self.state.borrow_mut().report =
            Some(BackfillReport { generation, ..BackfillReport::default() });
    }

    /// It logs an activity that is new.
    pub fn set_activity(&self, activity: BackfillActivity) {
        let state = &mut *self.state.borrow_mut();
        let report = state.report.get_or_insert_default();
        if report.activity == activity {
            return;
        }
        match &activity {
            BackfillActivity::Starting => {}
            BackfillActivity::Running => tracing::info!("updating rows"),
            BackfillActivity::Suspended => tracing::info!("the Backfill is suspended"),
            BackfillActivity::ReplicationLag(follower) => {
                tracing::warn!("pausing until {follower} is within maxReplicationLag")
            }
            BackfillActivity::Locked => tracing::warn!(
                "waiting, because another session has the next row or the table locked"
            ),
            BackfillActivity::Blocked(problem) if problem.reason.is_transient() => {
                tracing::warn!("{problem}")
            }
            BackfillActivity::Blocked(problem) => tracing::error!("{problem}"),
        }
        (report.activity, report.rows_per_second) = (activity, None);
        self.counted.set((Instant::now(), 0));
        self.changed.notify_one();
    }

    pub(super) fn warn(&self, warnings: Vec<Problem>) {
        let state = &mut *self.state.borrow_mut();
        let report = state.report.get_or_insert_default();
        warnings
            .iter()
            .filter(|warning| !report.warnings.contains(warning))
            .for_each(|warning| tracing::warn!("{warning}"));
        report.warnings = warnings;
    }

    pub(super) fn resume(&self, cursor: &BackfillCursor, rows_changed: i64) {
        let state = &mut *self.state.borrow_mut();
        (state.cursor, state.rows_changed) = (Some(cursor.clone()), rows_changed);
        self.metrics.rows_changed.set(rows_changed);
        self.metrics.percent.set(cursor.percent().into());
        if cursor.is_completed() {
            self.changed.notify_one();
        }
    }

    /// `rows` is how many the chunk has gone through.
    pub(super) fn advance(&self, cursor: &BackfillCursor, rows_changed: i64, rows: usize) {
        self.set_activity(BackfillActivity::Running);
        self.resume(cursor, rows_changed);
        let (since, earlier) = self.counted.get();
        self.counted.set((since, earlier + rows));
        if since.elapsed() >= RATE_PERIOD {
            let rate = (earlier + rows) as f64 / since.elapsed().as_secs_f64();
            self.state.borrow_mut().report.get_or_insert_default().rows_per_second =
                Some(rate.ceil() as i64);
            self.counted.set((Instant::now(), 0));
        }
    }
}
