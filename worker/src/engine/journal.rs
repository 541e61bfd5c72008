//! Where the engine writes what others want to know: the state store and the terminal.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use penstock_crds::state::{Activity, Cursors, Notice, Report};
use penstock_crds::{Problem, SkippedTable, Warning};
use tokio::sync::{Notify, watch};

use super::coverage::Coverage;
use super::survey::Skipped;
use crate::model::{Name, digest, random_token};

/// A report has to fit a ConfigMap.
const MAX_SKIPPED: usize = 50;
const MAX_WARNINGS: usize = 50;
const MAX_NOTICES: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub cursors: Option<Cursors>,
    pub report: Report,
    /// How many changes the stream has applied.
    pub changes: u64,
    /// How many attempts have failed, by reason.
    pub failures: BTreeMap<String, u64>,
    pub lag: Duration,
    /// The first warning that holds a cutover.
    pub left_out: Option<Problem>,
    pub setback: Option<Setback>,
}

/// The failure that last stopped the stream.
#[derive(Clone, Debug)]
pub struct Setback {
    pub problem: Problem,
    /// The record's commits at that time.
    pub commits: i64,
    /// Whether the stream had been stopped before, with no commit since.
    pub is_repeated: bool,
}

pub struct Journal {
    page: watch::Sender<Page>,
    /// Counts the calls to [`Journal::flush`], and those that the store has served.
    requested: Cell<u64>,
    saved: watch::Sender<u64>,
    urgent: Notify,
    /// The slot whose name the store is known to hold.
    saved_slot: RefCell<Option<String>>,
}

impl Journal {
    pub fn new(cursors: Option<Cursors>) -> Self {
        Self {
            saved_slot: cursors.as_ref().map(|cursors| cursors.slot.clone()).into(),
            page: watch::Sender::new(Page { cursors, ..Page::default() }),
            requested: 0.into(),
            saved: watch::Sender::new(0),
            urgent: Notify::new(),
        }
    }

    pub fn page(&self) -> watch::Ref<'_, Page> {
        self.page.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Page> {
        self.page.subscribe()
    }

    pub fn write(&self, edit: impl FnOnce(&mut Page)) {
        self.page.send_modify(edit);
    }

    /// Says why the stream is not running.
    pub fn write_halt(&self, activity: Activity) {
        self.write(|page| {
            if let Activity::Blocked(problem) = &activity {
                *page.failures.entry(problem.reason.to_string()).or_default() += 1;
            }
            (page.report.activity, page.report.caught_up, page.report.lag_seconds) =
                (activity, false, None);
        });
    }

    /// Keeps only the cursors of sweeps under way, so that many tables still fit a ConfigMap.
    pub fn write_cursors(&self, cursors: &Cursors) {
        let Cursors { slot, commits, position, horizon, resync, cutover, tables } = cursors;
        let under_way = (tables.iter())
            .filter(|(_, cursor)| !cursor.sweep.ranges().is_empty() && cursor.rows_read > 0)
            .map(|(name, cursor)| (name.clone(), cursor.clone()));
        let [position, horizon, resync] = [position, horizon, resync].map(Option::clone);
        let cursors = Cursors {
            slot: slot.clone(),
            commits: *commits,
            cutover: *cutover,
            position,
            horizon,
            resync,
            tables: under_way.collect(),
        };
        self.write(|page| page.cursors = Some(cursors));
    }

    /// Logs that a table's sweep has begun. `since` tells this sweep from the others.
    pub fn announce_sweep(&self, table: &Name, cause: &str, since: &str) {
        let message = format!("{table} is being swept, because {cause}.");
        self.announce(Notice {
            id: digest(&(&message, since)),
            warning: false,
            reason: "SweepStarted".into(),
            message,
        });
    }

    pub fn announce_gap(&self, table: &Name, history: &Name, since: &str) {
        let message = format!("The history of {table} in {history} has a gap.");
        self.announce(Notice {
            id: digest(&(&message, since)),
            warning: true,
            reason: "HistoryGap".into(),
            message,
        });
    }

    pub fn announce_withdrawal(&self, table: &Name) {
        let message = format!(
            "{table} has no usable replica identity, so PostgreSQL refused the application's updates and deletes. It is no longer published."
        );
        let id = random_token();
        self.announce(Notice { id, warning: true, reason: "TableWithdrawn".into(), message });
    }

    pub fn write_setback(&self, problem: &Problem, commits: i64) {
        self.write(|page| {
            let is_repeated = page.setback.as_ref().is_some_and(|last| last.commits == commits);
            page.setback = Some(Setback { problem: problem.clone(), commits, is_repeated });
        });
    }

    pub fn write_coverage(&self, Coverage { counts, skipped, warnings }: &Coverage) {
        self.write_skipped(skipped);
        let listed = |warning: &Problem| Warning {
            reason: warning.reason.to_string(),
            message: warning.message(),
        };
        let listed = Vec::from_iter(warnings.iter().take(MAX_WARNINGS).map(listed));
        for warning @ Warning { reason, message } in &listed {
            if !self.page().report.warnings.contains(warning) {
                let (reason, message) = (reason.clone(), format!("{reason}: {message}"));
                self.announce(Notice { id: digest(&message), warning: true, reason, message });
            }
        }
        self.write(|page| {
            (page.report.counts, page.report.warnings) = (Some(*counts), listed);
            page.left_out = warnings.iter().find(|one| one.reason.holds_cutover()).cloned();
        });
    }

    pub fn write_skipped(&self, skipped: &[Skipped]) {
        let listed = |Skipped { table, problems }: &Skipped| SkippedTable {
            name: table.to_string(),
            reason: problems.first().reason.to_string(),
            message: problems.first().message(),
        };
        let skipped = Vec::from_iter(skipped.iter().take(MAX_SKIPPED).map(listed));
        for table @ SkippedTable { name, reason, message } in &skipped {
            if !self.page().report.skipped.contains(table) {
                let message = format!("{name} is not replicated. {reason}: {message}");
                self.announce(Notice {
                    id: digest(&message),
                    warning: true,
                    reason: "TableSkipped".into(),
                    message,
                });
            }
        }
        self.write(|page| page.report.skipped = skipped);
    }

    fn announce(&self, notice: Notice) {
        match notice.warning {
            true => tracing::warn!("{}", notice.message),
            false => tracing::info!("{}", notice.message),
        }
        self.write(|page| {
            let notices = &mut page.report.notices;
            notices.push(notice);
            notices.drain(..notices.len().saturating_sub(MAX_NOTICES));
        });
    }

    /// Returns once the store agrees on the slot's name, or that there is none. Nothing else has to
    /// wait for the store, so a worker reconnects even while the API server is down.
    pub async fn flush(&self) {
        if self.saved_slot.borrow().as_ref()
            != self.page().cursors.as_ref().map(|cursors| &cursors.slot)
        {
            self.confirm_lease().await;
        }
    }

    /// Returns after the next save, which only the holder of the lease can make.
    pub async fn confirm_lease(&self) {
        let request = self.requested.get() + 1;
        self.requested.set(request);
        self.urgent.notify_one();
        let _ = self.saved.subscribe().wait_for(|saved| *saved >= request).await;
    }

    /// Returns when somebody is waiting in [`Journal::flush`].
    pub async fn flush_requested(&self) {
        self.urgent.notified().await;
    }

    /// Hands the current page to the store.
    pub async fn save<E>(&self, store: impl AsyncFnOnce(Page) -> Result<(), E>) -> Result<(), E> {
        let (request, page) = (self.requested.get(), self.page().clone());
        let slot = page.cursors.as_ref().map(|cursors| cursors.slot.clone());
        store(page).await?;
        self.saved_slot.replace(slot);
        self.saved.send_replace(request);
        Ok(())
    }
}
