//! Watches what a pipeline costs its source: the log that is kept for it, and the tables that are
//! captured for it.
//!
//! The watch has a connection of its own, because it matters most while the pipeline is stopped.

use std::time::Duration;

use penstock_crds::Reason;
use penstock_crds::state::{Activity, Cursors, SlotHealth, SlotReport};
use tokio::time::{sleep, timeout};

use super::reporter::StatusReporter;
use super::snapshot::StatusSnapshot;
use crate::config::PipelineConfig;
use crate::connector::{Capture, Retention, Source, Target};
use crate::model::{Forever, Result};

const INTERVAL: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(30);

// Shares of the log that the source is willing to keep.
const AT_RISK: f64 = 0.5;
const CRITICAL: f64 = 0.8;

/// Never fails: what cannot be measured is reported as unknown.
pub async fn watch_health<S: Source>(
    config: PipelineConfig<'_>,
    status: &StatusReporter,
) -> Forever {
    loop {
        let _ = status.subscribe().wait_for(|snapshot| active_cursors(snapshot).is_some()).await;
        if let Err(problem) = measure_repeatedly::<S>(config, status).await {
            tracing::debug!("could not measure how much log the source retains: {problem}");
        }
        status.update(|snapshot| snapshot.report.slot = SlotReport::default());
        sleep(INTERVAL * 2).await;
    }
}

/// Reads the capture's name from the target if the state store lacks it, so that the health of a
/// suspended pipeline can be watched.
pub async fn recall_capture<T: Target>(
    config: PipelineConfig<'_>,
    status: &StatusReporter,
) -> Result<()> {
    if status.snapshot().cursors.is_some() {
        return Ok(());
    }
    if let Some(checkpoint) = T::connect(config).await?.load_checkpoint().await? {
        status.report_cursors(&checkpoint.cursors);
    }
    Ok(())
}

/// Stops capturing the tables on which the application's writes fail because they are captured.
pub async fn withdraw_harmed_tables(
    source: &impl Capture,
    capture: &str,
    status: &StatusReporter,
) -> Result<()> {
    match source.withdraw_harmed(capture).await {
        Ok(tables) => {
            for table in &tables {
                status.announce_withdrawal(table);
            }
        }
        Err(problem) if problem.reason == Reason::SourceUnavailable => return Err(problem),
        // The next round tries again. This failure must not keep the log from being measured.
        Err(problem) => tracing::warn!(
            "could not stop publishing a source table on which the application's writes fail: {problem}"
        ),
    }
    Ok(())
}

/// The cursors, unless there are none yet or a cutover has ended the replication.
fn active_cursors(snapshot: &StatusSnapshot) -> Option<&Cursors> {
    snapshot.cursors.as_ref().filter(|cursors| cursors.cutover.is_none())
}

/// Returns when the source stops answering, or when there is no capture left to measure.
async fn measure_repeatedly<S: Source>(
    config: PipelineConfig<'_>,
    status: &StatusReporter,
) -> Result<()> {
    let source = S::connect(config).await?;
    loop {
        let max_bytes =
            config.latest_spec().health.as_ref().and_then(|health| health.retained_bytes_limit());
        let Some(cursors) = active_cursors(&status.snapshot()).cloned() else { return Ok(()) };
        withdraw_harmed_tables(&source, &cursors.slot, status).await?;

        let position = cursors.position.as_deref().map(str::parse).transpose()?;
        let measuring = source.retention(&cursors.slot, position.as_ref());
        let Ok(retention) = timeout(TIMEOUT, measuring).await else { return Ok(()) };
        let report = assess(retention?, max_bytes, &status.snapshot());
        log_changes::<S>(&status.snapshot().report.slot, &report);
        status.update(|snapshot| snapshot.report.slot = report);
        sleep(INTERVAL).await;
    }
}

fn log_changes<S: Capture>(before: &SlotReport, now: &SlotReport) {
    if now.awaits != before.awaits
        && let (Some(kind), Some(transaction)) = (S::OBJECT_KIND, &now.awaits)
    {
        tracing::warn!("creating the {kind} waits for {transaction}");
    }
    if now.health != before.health
        && let Some(cause) = &now.cause
    {
        tracing::warn!(
            health = ?now.health,
            "the source may discard changes that the pipeline has not read yet, because {cause}"
        );
    }
}

/// `max_bytes` is the spec's own limit on the retained log.
fn assess(retention: Retention, max_bytes: Option<u64>, status: &StatusSnapshot) -> SlotReport {
    let mut report = SlotReport::default();
    let mut held_back_by = None;
    let share_used = match retention {
        Retention::Pending(awaits) => return SlotReport { awaits, ..report },
        Retention::Missing => return SlotReport { health: SlotHealth::Missing, ..report },
        Retention::Lost => return SlotReport { health: SlotHealth::Lost, ..report },
        Retention::Uncertain(cause) => {
            return SlotReport { health: SlotHealth::AtRisk, cause: Some(cause), ..report };
        }
        Retention::BySize { retained, safe, holder } => {
            report.retained_bytes = Some(retained);
            report.safe_bytes = safe;
            held_back_by = holder;
            safe.map_or(0.0, |safe| 1.0 - safe as f64 / (retained + safe).max(1) as f64)
        }
        Retention::ByAge { limit, age } => {
            let age = age.unwrap_or(status.lag);
            report.safe_seconds = limit.map(|limit| limit.saturating_sub(age).as_secs());
            limit.map_or(0.0, |limit| age.div_duration_f64(limit))
        }
    };

    let is_over_limit =
        max_bytes.zip(report.retained_bytes).is_some_and(|(max, retained)| retained >= max);
    let health = if share_used >= CRITICAL {
        SlotHealth::Critical
    } else if share_used >= AT_RISK || is_over_limit {
        SlotHealth::AtRisk
    } else {
        return SlotReport { health: SlotHealth::Healthy, ..report };
    };
    let cause = match &status.report.activity {
        Activity::Suspended => "the pipeline is suspended".into(),
        Activity::Blocked(problem) => format!("the pipeline is held up by {}", problem.reason),
        _ => held_back_by
            .unwrap_or("the target applies changes more slowly than the source writes them".into()),
    };
    SlotReport { health, cause: Some(cause), ..report }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn health_turns_at_half_and_at_four_fifths_or_at_the_specs_own_limit() {
        use SlotHealth::*;
        let health = |retained, safe, max_bytes| {
            let retention = Retention::BySize { retained, safe, holder: None };
            assess(retention, max_bytes, &StatusSnapshot::default()).health
        };
        assert_eq!(
            [49, 50, 79, 81, 100].map(|used| health(used, Some(100 - used), None)),
            [Healthy, AtRisk, AtRisk, Critical, Critical]
        );
        assert_eq!(
            [9, 10, 1000].map(|used| health(used, None, Some(10))),
            [Healthy, AtRisk, AtRisk]
        );
    }
}
