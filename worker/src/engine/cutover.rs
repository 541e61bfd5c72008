//! The end of a migration. Up to the commit that seals the record, a crash only means waiting again.
//! After it nothing is ever replicated again, whatever the spec says.

use std::time::Duration;

use penstock_crds::Reason;
use penstock_crds::state::{Cursors, Cutover, CutoverWait, Sweep};
use tokio::time::{Instant, sleep};

use super::ledger::amend;
use super::monitor::Gauge;
use super::ownership::outwait_rival;
use super::session::Session;
use super::{Claim, Job, Journal, Position, Source, Target, generators};
use crate::model::{Encoding, Links, Result};

const QUIET: Duration = Duration::from_secs(10);
const LOOK: Duration = Duration::from_millis(100);

/// Returns when the spec asks for a cutover, and the target has all that the source's tables hold.
pub async fn drain<S: Source, T: Target>(
    session: &Session<'_, S, T>,
    gauge: &Gauge<S::Position>,
) -> Result<()> {
    let Session { job, source, target, fence, journal, mirrors, ledger, .. } = session;
    if job.spec.cutover != Some(true) {
        return std::future::pending().await;
    }
    let began = Instant::now();
    let obstacle = || match gauge.latest.get() {
        _ if !is_settled(&ledger.cursors()) => Some(CutoverWait::Sweeps),
        _ if let Some(table) = journal.page().report.skipped.first() => {
            Some(CutoverWait::Skipped(table.name.clone()))
        }
        _ if let Some(warning) = &journal.page().left_out => {
            Some(CutoverWait::LeftOut(warning.to_string()))
        }
        Some((at, table)) if at.elapsed() < QUIET => {
            Some(CutoverWait::Writes(mirrors[table].plan.source.name.to_string()))
        }
        _ => (began.elapsed() < QUIET).then_some(CutoverWait::Quiet),
    };
    loop {
        let wait = obstacle();
        say(journal, wait.clone().unwrap_or(CutoverWait::Quiet));
        if wait.is_none() {
            let latest = gauge.latest.get();
            source
                .outwait_writers(&Vec::from_iter(mirrors.iter().map(|mirror| &mirror.plan.source)))
                .await?;
            // It may take long, so it comes before the last look at the stream.
            generators::advance((*source, *target, *fence), &session.survey_again().await?).await?;
            let mark = source.mark().await?;
            while !gauge.position().covers(&mark) {
                sleep(LOOK).await;
            }
            if gauge.latest.get() == latest && obstacle().is_none() {
                return Ok(());
            }
        }
        sleep(LOOK).await;
    }
}

fn say(journal: &Journal, wait: CutoverWait) {
    let is_news = match (&journal.page().report.cutover_awaits, &wait) {
        // The table that was written last keeps changing.
        (Some(CutoverWait::Writes(_)), CutoverWait::Writes(_)) => false,
        (before, _) => before.as_ref() != Some(&wait),
    };
    if is_news {
        tracing::info!("{}", wait.explain().1);
        journal.write(|page| page.report.cutover_awaits = Some(wait));
    }
}

fn is_settled(cursors: &Cursors) -> bool {
    cursors.tables.values().all(|cursor| {
        cursor.sweep == Sweep::Retired || cursor.sweep == Sweep::Synced && !cursor.owes_gap
    })
}

/// Completes a drained or sealed pipeline, on new connections.
pub async fn finish<S: Source, T: Target>(
    job: Job<'_>,
    claim: &Claim,
    journal: &Journal,
) -> Result<()> {
    let target = &job.target::<T>().await?;
    let lost = || Reason::Fenced.at(job.id, "its record was removed");
    let record = target.record().await?.ok_or_else(lost)?;
    let mut cursors = record.cursors.clone();
    if cursors.cutover != Some(Cutover::Completed) {
        outwait_rival(job.id, target, claim, Some(&record), journal).await?;
        let (source, slot) = (&job.source::<S>().await?, &record.cursors.slot);
        let fence = &target.fence(claim, Some(&record), slot, source.default_schema()).await?;
        source.take_over(slot).await?;
        // A commit may have been on its way until the fence.
        cursors = target.record().await?.ok_or_else(lost)?.cursors;
        let writer = &mut target.writer(Some(fence), [].into(), Encoding::Text).await?;
        if cursors.cutover.is_none() {
            amend(writer, &mut cursors, |cursors| cursors.cutover = Some(Cutover::Sealed)).await?;
            journal.write_cursors(&cursors);
        }
        // From now on a pipeline may run the other way.
        target.announce(fence, &Links { pipeline: job.id.into(), ..Links::default() }).await?;
        source.release(slot).await?;
        amend(writer, &mut cursors, |cursors| cursors.cutover = Some(Cutover::Completed)).await?;
    }
    journal.write_cursors(&cursors);
    Ok(())
}
