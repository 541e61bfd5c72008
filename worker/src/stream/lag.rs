//! Measures the lag and reports progress. It runs beside the event loop, so that a busy or blocked
//! worker still reports.

use std::time::Duration;

use penstock_crds::TablePhase;
use penstock_crds::state::Activity;
use tokio::time::{Instant, sleep};

use super::progress::StreamProgress;
use super::report::report_tables;
use crate::connector::{Position, Source, SourceLog, Target};
use crate::context::Context;
use crate::model::{Forever, Result};
use crate::status::StatusSnapshot;

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// With thousands of tables, reports are spaced so that they take at most a twentieth of the time.
const REPORT_PAUSE_RATIO: u32 = 20;
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

pub async fn report_progress<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    progress: &StreamProgress<S::Position>,
) -> Forever {
    let Context { source, checkpointer, registry, status, planned_at, .. } = context;
    let mut probe = LagProbe::new(planned_at.clone());
    let mut reported = None;
    loop {
        // Nothing is caught up before the position at which the session was planned.
        let has_cleared_backlog = progress.position().covers(planned_at);
        let lag = probe.measure(*source, progress).await?;

        let began = Instant::now();
        let commits = checkpointer.cursors().commits();
        if reported != Some((commits, registry.revision())) {
            reported = Some((commits, registry.revision()));
            report_tables(context);
        }
        let max_lag = context.spec().health.clone().unwrap_or_default().lag_limit();
        status.update(|snapshot| {
            report_activity(snapshot, commits, has_cleared_backlog);
            snapshot.report.caught_up = has_cleared_backlog && lag <= max_lag;
            snapshot.report.lag_seconds = Some(lag.as_secs() as i64);
            snapshot.lag = lag;
            snapshot.changes += progress.take_change_count();
        });
        sleep((began.elapsed() * REPORT_PAUSE_RATIO).clamp(REPORT_INTERVAL, PROBE_INTERVAL)).await;
    }
}

/// An applier that is stuck commits nothing, and so reports no delay. The probe therefore notes where the
/// source's log ended at some time, and counts the time until the applier gets there as lag too.
struct LagProbe<P> {
    position: P,
    taken_at: Instant,
    next_query: Instant,
}

impl<P: Position> LagProbe<P> {
    fn new(position: P) -> Self {
        Self { position, taken_at: Instant::now(), next_query: Instant::now() }
    }

    async fn measure(
        &mut self,
        source: &impl SourceLog<Position = P>,
        progress: &StreamProgress<P>,
    ) -> Result<Duration> {
        let is_reached = progress.position().covers(&self.position);
        let mut lag = progress.delay();
        if !is_reached {
            lag = lag.max(self.taken_at.elapsed());
        }
        if Instant::now() < self.next_query {
            return Ok(lag);
        }

        // The source is asked even while the target is blocked. A source that is shutting down waits for
        // the stream, and the failure of this query is what closes the stream.
        let log_end = source.log_end().await?;
        if is_reached {
            self.position = log_end;
            self.taken_at = Instant::now();
            progress.clear_delay();
        } else if (PROBE_INTERVAL..PROBE_INTERVAL * 3).contains(&self.taken_at.elapsed()) {
            // The position may be inside a log record that an idle source is in no hurry to finish.
            source.watermark().await?;
        }
        self.next_query = Instant::now() + PROBE_INTERVAL;
        Ok(lag)
    }
}

/// An attempt may take long to fail. So a failure that has repeated stays in the status until there is a
/// commit, or nothing is left to do.
fn report_activity(snapshot: &mut StatusSnapshot, commits: i64, has_cleared_backlog: bool) {
    let has_nothing_to_do = has_cleared_backlog
        && snapshot.report.tables.iter().all(|table| table.phase == TablePhase::Synced);
    snapshot.last_failure.take_if(|failure| failure.commits != commits || has_nothing_to_do);
    snapshot.report.activity = match &snapshot.last_failure {
        Some(failure) if failure.is_repeated => Activity::Blocked(failure.problem.clone()),
        _ => Activity::Running,
    };
}
