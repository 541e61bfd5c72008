//! Measures progress and lag beside the pump, so that a busy pump still reports.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use penstock_crds::state::{Activity, Cursors};
use penstock_crds::{TablePhase, TableStatus};

use tokio::time::Instant;

use super::session::Session;
use super::{Forever, Position, Source, Target};
use crate::model::{Change, Mirror};

const PUBLISH: Duration = Duration::from_millis(100);
const PROBE: Duration = Duration::from_secs(1);

/// How far the pump has come. The position may be ahead of the record's, over a stretch of the
/// stream that had nothing to write.
pub struct Gauge<P> {
    position: RefCell<P>,
    changes: Cell<u64>,
    /// From commit on the source to commit on the target, for the last batch.
    delay: Cell<Duration>,
    /// When the pump last took up a change, and of which mirror.
    pub latest: Cell<Option<(Instant, usize)>>,
}

impl<P: Clone> Gauge<P> {
    pub fn new(position: P) -> Self {
        Self {
            position: position.into(),
            changes: Cell::default(),
            delay: Cell::default(),
            latest: Cell::default(),
        }
    }

    pub fn position(&self) -> P {
        self.position.borrow().clone()
    }

    pub fn note(&self, changes: Vec<Change>) -> Vec<Change> {
        self.latest
            .set(changes.last().map(|change| (Instant::now(), change.table)).or(self.latest.get()));
        changes
    }

    pub fn applied(&self, position: P, changes: usize, committed_at: Option<std::time::Instant>) {
        self.position.replace(position);
        self.changes.set(self.changes.get() + changes as u64);
        self.delay.set(committed_at.map_or(Duration::ZERO, |at| at.elapsed()));
    }
}

/// Nothing is caught up before the position at which the session was planned.
pub async fn monitor<S: Source, T: Target>(
    session: &Session<'_, S, T>,
    gauge: &Gauge<S::Position>,
) -> Forever {
    let Session { job, source, ledger, mirrors, journal, planned_at: start, .. } = session;
    let (max_lag, mut counted) = (job.spec.health.clone().unwrap_or_default().lag_limit(), 0);
    // A pump that is stuck reports no delay, so lag is also the age of a position not yet reached.
    let (mut probe, mut probed_at) = (start.clone(), Instant::now());
    let (mut next_probe, mut published) = (Instant::now(), None);
    loop {
        let position = gauge.position();
        let reached = position.covers(&probe);
        let lag =
            if reached { gauge.delay.get() } else { gauge.delay.get().max(probed_at.elapsed()) };
        if Instant::now() >= next_probe {
            // Asked even behind a blocked target: a source that is shutting down waits for the
            // stream, and this failure is what closes it.
            let head = source.head().await?;
            if reached {
                (probe, probed_at) = (head, Instant::now());
                gauge.delay.take();
            } else if (PROBE..PROBE * 3).contains(&probed_at.elapsed()) {
                // The head may be inside a record that an idle source is in no hurry to finish.
                source.mark().await?;
            }
            next_probe = Instant::now() + PROBE;
        }

        if published.replace(ledger.cursors().commits) != Some(ledger.cursors().commits) {
            let cursors = ledger.cursors();
            let tables = mirrors.iter().filter_map(|mirror| status(mirror, &cursors)).collect();
            journal.write_cursors(&cursors);
            journal.write(|page| page.report.tables = tables);
        }
        let commits = ledger.cursors().commits;
        journal.write(|page| {
            let has_nothing_to_do = position.covers(start)
                && page.report.tables.iter().all(|table| table.phase == TablePhase::Synced);
            page.setback.take_if(|setback| setback.commits != commits || has_nothing_to_do);
            // An attempt may take long to fail, and would hide the last failure from status meanwhile.
            page.report.activity = match page.setback.as_ref().filter(|last| last.is_repeated) {
                Some(setback) => Activity::Blocked(setback.problem.clone()),
                None => Activity::Running,
            };
            page.report.caught_up = position.covers(start) && lag <= max_lag;
            (page.lag, page.report.lag_seconds) = (lag, Some(lag.as_secs() as i64));
            page.changes +=
                gauge.changes.get() - std::mem::replace(&mut counted, gauge.changes.get());
        });
        tokio::time::sleep(PUBLISH).await;
    }
}

fn status(mirror: &Mirror, cursors: &Cursors) -> Option<TableStatus> {
    let cursor = cursors.tables.get(&mirror.cursor_name())?;
    let phase = cursor.sweep.phase();
    let read_of = |estimate: i64| (cursor.rows_read * 100 / estimate.max(1)).min(99);
    let percent = match phase {
        TablePhase::Copying => read_of(mirror.plan.source.estimated_rows),
        TablePhase::Pruning => read_of(mirror.target.estimated_rows),
        TablePhase::CatchingUp | TablePhase::Synced => 100,
    };
    Some(TableStatus {
        name: mirror.plan.source.name.to_string(),
        target: mirror.plan.target.to_string(),
        phase,
        rows_copied: cursor.rows_copied,
        rows_pruned: cursor.rows_pruned,
        values_nulled: cursor.values_nulled,
        percent: percent as i32,
    })
}
