//! How far a Sink has got and how it is doing, for its state, its metrics and its log.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use penstock_crds::Problem;
use penstock_crds::state::{SinkCursor, SinkReport, SinkState, SinkTable};
use tokio::sync::Notify;

use super::metrics::Metrics;

pub struct Progress {
    cursor: RefCell<Option<SinkCursor>>,
    report: RefCell<SinkReport>,
    /// What keeps each lane of requests from going on. The reader's own problem is in `report`.
    refusals: RefCell<BTreeMap<String, Problem>>,
    /// Whether the receiver has had everything at some moment.
    has_caught_up: Cell<bool>,
    /// The `began_at` of the cursor in the store.
    stored_start: Cell<Option<i64>>,
    save_requested: Notify,
    saved: Notify,
    metrics: Metrics,
}

impl Progress {
    pub fn new(cursor: Option<SinkCursor>, metrics: &Metrics) -> Self {
        Self {
            stored_start: cursor.as_ref().map(|cursor| cursor.began_at).into(),
            cursor: cursor.into(),
            report: RefCell::default(),
            refusals: RefCell::default(),
            has_caught_up: false.into(),
            save_requested: Notify::new(),
            saved: Notify::new(),
            metrics: metrics.clone(),
        }
    }

    pub fn state(&self) -> SinkState {
        let mut report = self.report.borrow().clone();
        report.problem = self.problem();
        SinkState { cursor: self.cursor(), report: Some(report), ..SinkState::default() }
    }

    /// A stall comes before a problem that may pass.
    pub fn problem(&self) -> Option<Problem> {
        let (report, refusals) = (self.report.borrow(), self.refusals.borrow());
        report
            .problem
            .iter()
            .chain(refusals.values())
            .min_by_key(|problem| problem.reason.is_transient())
            .cloned()
    }

    pub fn has_caught_up(&self) -> bool {
        self.has_caught_up.get()
    }

    /// Returns when the state should be saved without waiting for the next turn.
    pub async fn save_requested(&self) {
        self.save_requested.notified().await;
    }

    /// To be called with what has been saved.
    pub fn saved(&self, state: &SinkState) {
        self.stored_start.set(state.cursor.as_ref().map(|cursor| cursor.began_at));
        self.saved.notify_waiters();
    }

    /// Starts the report on a new spec.
    pub fn act_on(&self, generation: i64) {
        self.report.replace(SinkReport { generation, ..SinkReport::default() });
        self.refusals.take();
    }

    /// Says that the log cannot be read, and logs that once.
    pub fn halt(&self, problem: Problem) {
        let report = &mut *self.report.borrow_mut();
        if report.problem.as_ref() != Some(&problem) {
            log(&problem);
            self.save_requested.notify_one();
        }
        (report.is_running, report.problem) = (false, Some(problem));
        self.refusals.take();
    }

    pub(super) fn cursor(&self) -> Option<SinkCursor> {
        self.cursor.borrow().clone()
    }

    pub(super) fn seq(&self) -> Option<i64> {
        self.cursor.borrow().as_ref().map(|cursor| cursor.seq)
    }

    pub(super) fn begin(&self, cursor: SinkCursor) {
        self.cursor.replace(Some(cursor));
    }

    /// Returns once the cursor's `began_at` is stored.
    pub(super) async fn save(&self) {
        while self.stored_start.get() != self.cursor().map(|cursor| cursor.began_at) {
            self.save_requested.notify_one();
            self.saved.notified().await;
        }
    }

    pub(super) fn warn(&self, warnings: Vec<Problem>) {
        let report = &mut *self.report.borrow_mut();
        warnings
            .iter()
            .filter(|warning| !report.warnings.contains(warning))
            .for_each(|warning| tracing::warn!("{warning}"));
        report.warnings = warnings;
    }

    /// Says that the log is being read, though the receiver may yet refuse what it has.
    pub(super) fn run(&self) {
        let report = &mut *self.report.borrow_mut();
        if !report.is_running {
            tracing::info!("delivering");
            self.save_requested.notify_one();
        }
        (report.is_running, report.problem) = (true, None);
    }

    pub(super) fn advance(&self, cursor: SinkCursor, changes: usize, is_last: bool) {
        let report = &mut *self.report.borrow_mut();
        report.snapshots =
            cursor.tables.values().filter(|table| matches!(table, SinkTable::Reading(_))).count()
                as i64;
        report.failures = 0;
        self.cursor.replace(Some(cursor));
        self.has_caught_up.update(|has| has || is_last);
        self.metrics.changes.inc_by(changes as u64);
        self.metrics.snapshots.set(report.snapshots);
    }

    /// `lane` names the requests that wait for this one. The problem is reported only if it `is_lasting`.
    pub(super) fn fail(&self, lane: &str, problem: Problem, is_lasting: bool) {
        self.report.borrow_mut().failures += 1;
        self.metrics.failures.get_or_create(&[("reason", problem.reason.to_string())]).inc();
        if is_lasting
            && self.refusals.borrow_mut().insert(lane.into(), problem.clone()).as_ref()
                != Some(&problem)
        {
            log(&problem);
            self.save_requested.notify_one();
        }
    }

    pub(super) fn succeed(&self, lane: &str) {
        if self.refusals.borrow_mut().remove(lane).is_some() {
            tracing::info!("the receiver has accepted the changes that were waiting");
        }
    }

    /// `lag` is `None` if the log cannot be read.
    pub(super) fn measure(&self, lag: Option<Duration>, retention: Option<Duration>) {
        let report = &mut *self.report.borrow_mut();
        let was_at_risk = report.is_at_risk();
        report.lag_seconds = lag.map(|lag| lag.as_secs() as i64);
        report.retention_seconds = retention.map(|retention| retention.as_secs() as i64);
        if report.is_at_risk() && !was_at_risk {
            tracing::warn!(
                "AtRisk: an undelivered change is older than half of the log's retention. Get the receiver going, or raise the retention in the Pipeline."
            );
        }
        self.metrics.lag.set(lag.map_or(f64::NAN, |lag| lag.as_secs_f64()));
        let unlimited = if lag.is_some() { f64::INFINITY } else { f64::NAN };
        self.metrics
            .expires_in
            .set(report.expires_in_seconds().map_or(unlimited, |seconds| seconds as f64));
    }
}

/// The worker has lost the lease, or is exiting.
impl Drop for Progress {
    fn drop(&mut self) {
        self.metrics.stand_by();
    }
}

fn log(problem: &Problem) {
    if problem.reason.is_transient() {
        tracing::warn!("{problem}")
    } else {
        tracing::error!("{problem}")
    }
}
