//! Holds the current [`StatusSnapshot`], and hands it to the state store.

use std::cell::{Cell, RefCell};

use penstock_crds::state::{Activity, Cursors, Notice, Report, TableCursor};
use penstock_crds::{Problem, SkippedTable, Warning};
use tokio::sync::{Notify, watch};

use super::coverage::{Coverage, Skipped};
use super::notices;
use super::snapshot::{StatusSnapshot, StreamFailure};
use crate::model::{Name, TableId};

// A report has to fit in a ConfigMap.
const MAX_SKIPPED: usize = 50;
const MAX_WARNINGS: usize = 50;
const MAX_CURSORS: usize = 20;

pub struct StatusReporter {
    snapshot: watch::Sender<StatusSnapshot>,
    /// How many saves the engine has asked for, and how many of them the state store has made.
    saves_requested: Cell<u64>,
    saves_done: watch::Sender<u64>,
    save_wanted: Notify,
    /// The capture name that the state store is known to have.
    saved_capture: RefCell<Option<String>>,
}

impl StatusReporter {
    /// `cursors` are those that the state store has.
    pub fn new(cursors: Option<Cursors>) -> Self {
        let snapshot = StatusSnapshot { cursors, ..StatusSnapshot::default() };
        Self {
            saved_capture: RefCell::new(snapshot.capture_name().map(str::to_owned)),
            snapshot: watch::Sender::new(snapshot),
            saves_requested: Cell::new(0),
            saves_done: watch::Sender::new(0),
            save_wanted: Notify::new(),
        }
    }

    pub fn snapshot(&self) -> watch::Ref<'_, StatusSnapshot> {
        self.snapshot.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<StatusSnapshot> {
        self.snapshot.subscribe()
    }

    pub fn update(&self, edit: impl FnOnce(&mut StatusSnapshot)) {
        self.snapshot.send_modify(edit);
    }

    /// Starts the report for a new spec. The log's health and the notices do not depend on the spec, so
    /// they carry over.
    pub fn reset_report(&self, generation: i64, resync: Option<String>) {
        self.update(|status| {
            status.last_failure = None;
            status.report = Report {
                generation,
                resync,
                slot: status.report.slot.clone(),
                notices: status.report.notices.clone(),
                is_validating: status.report.is_validating,
                invalid_constraints: status.report.invalid_constraints.clone(),
                ..Report::default()
            }
        });
    }

    /// Reports why the stream is not running.
    pub fn report_halt(&self, activity: Activity) {
        self.update(|status| {
            if let Activity::Blocked(problem) = &activity {
                *status.failures.entry(problem.reason.to_string()).or_default() += 1;
            }
            status.report.activity = activity;
            status.report.caught_up = false;
            status.report.lag_seconds = None;
        });
    }

    /// Keeps only the progress of a few sweeps that are under way, so that many tables fit in a ConfigMap.
    pub fn report_cursors(&self, cursors: &Cursors) {
        let under_way =
            cursors.tables.iter().filter(|(_, cursor)| is_under_way(cursor)).take(MAX_CURSORS).map(
                |(key, cursor)| {
                    let mut copy = TableCursor {
                        deferred: Default::default(),
                        built: Vec::new(),
                        cutover_steps: Vec::new(),
                        ..cursor.clone()
                    };
                    copy.stamps.definition = None;
                    (key.clone(), copy)
                },
            );
        let copy = Cursors {
            slot: cursors.slot.clone(),
            commits: cursors.commits,
            position: cursors.position.clone(),
            horizon: cursors.horizon.clone(),
            resync: cursors.resync.clone(),
            cutover: cursors.cutover,
            is_reverse: self.snapshot().is_reversed(),
            tables: under_way.collect(),
        };
        self.update(|status| status.cursors = Some(copy));
    }

    /// From now on, the cursors and the report are those of the reverse replication, which has this capture.
    pub fn turn_around(&self, capture: String) {
        if self.snapshot().is_reversed() {
            return;
        }
        let Report { generation, resync, .. } = self.snapshot().report.clone();
        self.reset_report(generation, resync);
        self.update(|status| {
            status.cursors =
                Some(Cursors { slot: capture, is_reverse: true, ..Cursors::default() });
            status.cutover_blocker = None;
        });
        self.save_soon();
    }

    /// Somebody is waiting for the status, with the application stopped.
    pub fn save_soon(&self) {
        self.save_wanted.notify_one();
    }

    pub fn report_invalid_constraints(&self, problems: &[Problem]) {
        let warnings = Vec::from_iter(problems.iter().take(MAX_WARNINGS).map(Warning::from));
        for warning in &warnings {
            self.announce(notices::warning(warning));
        }
        self.update(|status| {
            status.report.is_validating = false;
            status.report.invalid_constraints = warnings;
        });
    }

    pub fn report_stream_failure(&self, problem: &Problem, commits: i64) {
        self.update(|status| {
            let is_repeated =
                status.last_failure.as_ref().is_some_and(|last| last.commits == commits);
            status.last_failure =
                Some(StreamFailure { problem: problem.clone(), commits, is_repeated });
        });
    }

    pub fn report_coverage(&self, coverage: &Coverage) {
        self.report_skipped(&coverage.skipped);
        let mut warnings = Vec::new();
        for problem in coverage.warnings.iter().take(MAX_WARNINGS) {
            let warning = Warning::from(problem);
            if !self.snapshot().report.warnings.contains(&warning) {
                self.announce(notices::warning(&warning));
            }
            warnings.push(warning);
        }
        let blocker = coverage.warnings.iter().find(|warning| warning.reason.holds_cutover());
        self.update(|status| {
            status.report.counts = Some(coverage.counts);
            status.report.warnings = warnings;
            status.cutover_blocker = blocker.cloned();
        });
    }

    pub fn report_skipped(&self, skipped: &[Skipped]) {
        let mut tables = Vec::new();
        for Skipped { table, problems } in skipped.iter().take(MAX_SKIPPED) {
            let problem = problems.first();
            let table = SkippedTable {
                name: table.to_string(),
                reason: problem.reason.to_string(),
                message: problem.message(),
            };
            if !self.snapshot().report.skipped.contains(&table) {
                self.announce(notices::table_skipped(&table));
            }
            tables.push(table);
        }
        self.update(|status| status.report.skipped = tables);
    }

    pub fn announce_sweep(&self, message: String, since: &str) {
        self.announce(notices::sweep_started(message, since));
    }

    pub fn announce_gap(&self, table: &TableId, position: &str) {
        self.announce(notices::history_gap(table, position));
    }

    pub fn announce_schema_change(&self, table: &TableId, change: &str, position: &str) {
        self.announce(notices::schema_followed(table, change, position));
    }

    pub fn announce_stop(&self, table: &TableId, problem: &Problem) {
        self.update(|status| *status.failures.entry(problem.reason.to_string()).or_default() += 1);
        self.announce(notices::table_stopped(table, problem));
    }

    pub fn announce_view_stop(&self, view: &Name, problem: &Problem) {
        self.update(|status| *status.failures.entry(problem.reason.to_string()).or_default() += 1);
        self.announce(notices::view_stopped(view, problem));
    }

    pub fn announce_resumption(&self, table: &TableId) {
        self.announce(notices::table_resumed(table));
    }

    pub fn announce_withdrawal(&self, table: &Name) {
        self.announce(notices::table_withdrawn(table));
    }

    fn announce(&self, notice: Notice) {
        if notice.warning {
            tracing::warn!("{}", notice.message);
        } else {
            tracing::info!("{}", notice.message);
        }
        self.update(|status| notices::add(&mut status.report.notices, notice));
    }

    /// Returns once the state store has the current capture name, or knows that there is none.
    /// Nothing else waits for the store, so a worker reconnects even while the API server is down.
    pub async fn save_capture_name(&self) {
        let is_saved = self.saved_capture.borrow().as_deref() == self.snapshot().capture_name();
        if !is_saved {
            self.confirm_lease().await;
        }
    }

    /// Returns after the next save, which only the holder of the lease can make.
    pub async fn confirm_lease(&self) {
        let request = self.saves_requested.get() + 1;
        self.saves_requested.set(request);
        self.save_wanted.notify_one();
        let _ = self.saves_done.subscribe().wait_for(|done| *done >= request).await;
    }

    /// Returns when the engine is waiting for a save.
    pub async fn save_requested(&self) {
        self.save_wanted.notified().await;
    }

    /// Hands the current snapshot to the state store.
    pub async fn save<E>(
        &self,
        store: impl AsyncFnOnce(StatusSnapshot) -> Result<(), E>,
    ) -> Result<(), E> {
        let request = self.saves_requested.get();
        let snapshot = self.snapshot().clone();
        let capture = snapshot.capture_name().map(str::to_owned);
        store(snapshot).await?;
        self.saved_capture.replace(capture);
        self.saves_done.send_replace(request);
        Ok(())
    }
}

/// Whether the table's sweep has begun and not ended. The state has no other cursors.
pub fn is_under_way(cursor: &TableCursor) -> bool {
    !cursor.sweep.ranges().is_empty() && cursor.rows_read > 0
}
