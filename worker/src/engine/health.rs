//! Watches what a pipeline costs its source: the log that is kept for it, and the tables that are
//! published for it. It has a connection of its own, because it matters most while no session is running.

use std::time::Duration;

use penstock_crds::Reason;
use penstock_crds::state::{Activity, Cursors, SlotHealth, SlotReport};
use tokio::time::{sleep, timeout};

use super::{Forever, Job, Journal, Page, Retention, Source, Target};
use crate::model::Result;

const PERIOD: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(30);

/// Shares of what the source will keep.
const AT_RISK: f64 = 0.5;
const CRITICAL: f64 = 0.8;

/// It never fails: what cannot be measured is reported as unknown.
pub async fn watch_health<S: Source>(job: Job<'_>, journal: &Journal) -> Forever {
    loop {
        let _ = journal.subscribe().wait_for(|page| replicating(page).is_some()).await;
        if let Err(problem) = measure::<S>(job, journal).await {
            tracing::debug!("the slot was not measured: {problem}");
        }
        journal.write(|page| page.report.slot = SlotReport::default());
        sleep(PERIOD * 2).await;
    }
}

/// Learns the slot's name from the target, if the state does not have it.
pub async fn recall<T: Target>(job: Job<'_>, journal: &Journal) -> Result<()> {
    if journal.page().cursors.is_none() {
        job.target::<T>()
            .await?
            .record()
            .await?
            .inspect(|record| journal.write_cursors(&record.cursors));
    }
    Ok(())
}

fn replicating(page: &Page) -> Option<&Cursors> {
    page.cursors.as_ref().filter(|cursors| cursors.cutover.is_none())
}

/// Gives the application its writes back, where they fail because a table is published.
pub async fn protect(source: &impl Source, slot: &str, journal: &Journal) -> Result<()> {
    match source.withdraw_harmed(slot).await {
        Ok(tables) => tables.iter().for_each(|table| journal.announce_withdrawal(table)),
        Err(problem) if problem.reason == Reason::SourceUnavailable => return Err(problem),
        // The next look tries again, and must not keep the slot from being measured.
        Err(problem) => tracing::warn!("a table whose writes fail is still published: {problem}"),
    }
    Ok(())
}

/// Returns if the source stops answering.
async fn measure<S: Source>(job: Job<'_>, journal: &Journal) -> Result<()> {
    let source = job.source::<S>().await?;
    let allowed = job.spec.health.as_ref().and_then(|health| health.retained_bytes_limit());
    loop {
        let known = replicating(&journal.page())
            .map(|cursors| (cursors.slot.clone(), cursors.position.clone()));
        let Some((slot, position)) = known else { return Ok(()) };
        protect(&source, &slot, journal).await?;
        let position = position.as_deref().map(str::parse).transpose()?;
        let Ok(retention) = timeout(DEADLINE, source.retention(&slot, position.as_ref())).await
        else {
            return Ok(());
        };
        let (slot, before) =
            (assess(retention?, allowed, &journal.page()), journal.page().report.slot.clone());
        if let Some(transaction) = slot.awaits.as_ref().filter(|_| slot.awaits != before.awaits) {
            tracing::warn!("creating the slot waits for {transaction}");
        }
        if let Some(cause) = slot.cause.as_ref().filter(|_| slot.health != before.health) {
            tracing::warn!(health = ?slot.health, "the position is in danger, because {cause}");
        }
        journal.write(|page| page.report.slot = slot);
        sleep(PERIOD).await;
    }
}

fn assess(retention: Retention, allowed: Option<u64>, page: &Page) -> SlotReport {
    let mut report = SlotReport::default();
    let (used, holder) = match retention {
        Retention::Pending(awaits) => return SlotReport { awaits, ..report },
        Retention::Missing => return SlotReport { health: SlotHealth::Missing, ..report },
        Retention::Lost => return SlotReport { health: SlotHealth::Lost, ..report },
        Retention::BySize { retained, safe, holder } => {
            (report.retained_bytes, report.safe_bytes) = (Some(retained), safe);
            (safe.map_or(0.0, |safe| 1.0 - safe as f64 / (retained + safe).max(1) as f64), holder)
        }
        Retention::ByAge { limit, age } => {
            let age = age.unwrap_or(page.lag);
            report.safe_seconds = limit.map(|limit| limit.saturating_sub(age).as_secs());
            (limit.map_or(0.0, |limit| age.div_duration_f64(limit)), None)
        }
    };
    let is_over =
        allowed.zip(report.retained_bytes).is_some_and(|(allowed, retained)| retained >= allowed);
    let health = match used {
        CRITICAL.. => SlotHealth::Critical,
        _ if used >= AT_RISK || is_over => SlotHealth::AtRisk,
        _ => return SlotReport { health: SlotHealth::Healthy, ..report },
    };
    let cause = match &page.report.activity {
        Activity::Suspended => "the pipeline is suspended".into(),
        Activity::Blocked(problem) => format!("the pipeline is held up by {}", problem.reason),
        _ => holder
            .unwrap_or("the target takes changes more slowly than the source writes them".into()),
    };
    SlotReport { health, cause: Some(cause), ..report }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn health_turns_at_half_and_at_four_fifths_or_at_the_specs_own_limit() {
        use SlotHealth::*;
        let health = |retained, safe, allowed| {
            assess(Retention::BySize { retained, safe, holder: None }, allowed, &Page::default())
                .health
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
