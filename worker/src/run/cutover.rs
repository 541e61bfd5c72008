//! The cutover, which ends a migration.
//!
//! Up to the commit that seals the checkpoint, a crash only means waiting again. After that commit
//! nothing is ever replicated again, whatever the spec says.

use std::time::Duration;

use penstock_crds::state::{Cursors, Cutover, CutoverWait, Sweep};
use tokio::time::{Instant, sleep};

use crate::checkpoint::{amend, checkpoint_removed, wait_for_other_owner};
use crate::config::{POLL_INTERVAL, PipelineConfig};
use crate::connector::{Claim, Position, Source, Target};
use crate::context::Context;
use crate::model::{Links, Result};
use crate::plan::{PipelinePlan, PlannedTable, sequences};
use crate::status::StatusReporter;
use crate::stream::StreamProgress;

/// The tables must see no write for this long.
const QUIET_PERIOD: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Returns when the spec asks for a cutover, and the target has all that the source's tables have.
pub async fn drain<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    progress: &StreamProgress<S::Position>,
) -> Result<()> {
    let Context { config, source, target, fence, status, registry, .. } = context;
    if !config.wants_cutover() {
        return std::future::pending().await;
    }
    let began = Instant::now();
    loop {
        let wait = reason_to_wait(context, progress, began);
        report_wait(status, wait.clone().unwrap_or(CutoverWait::Quiet));
        if wait.is_none() {
            let last_change = progress.last_change();
            let tables = registry.tables();
            let source_tables = Vec::from_iter(tables.iter().map(|table| &table.plan.source));
            source.wait_for_open_transactions(&source_tables).await?;
            // Moving the sequences may take long, so it comes before the last look at the stream.
            let Some(plan) = settled_plan(context).await? else {
                sleep(POLL_INTERVAL).await;
                continue;
            };
            sequences::advance(*source, *target, fence, &plan).await?;

            let watermark = source.watermark().await?;
            while !progress.position().covers(&watermark) {
                sleep(CHECK_INTERVAL).await;
            }
            let stayed_quiet = progress.last_change() == last_change;
            if stayed_quiet && reason_to_wait(context, progress, began).is_none() {
                return Ok(());
            }
        }
        sleep(CHECK_INTERVAL).await;
    }
}

/// Plans every table, and returns `None` if the reconciler has yet to catch up with the catalogs.
async fn settled_plan<S: Source, T: Target>(
    context: &Context<'_, S, T>,
) -> Result<Option<PipelinePlan>> {
    let Context { source, target, registry, .. } = context;
    let plan = context.replan(source, target, None).await?;
    let tables = registry.tables();
    let goes_on = |table: &PlannedTable| {
        tables.find(table.id()).is_some_and(|running| table.can_go_on_as(running))
    };
    if !plan.findings.problems.is_empty() || !plan.tables.iter().all(goes_on) {
        return Ok(None);
    }
    context.audit(source, target, &plan).await?;
    Ok(Some(plan))
}

fn reason_to_wait<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    progress: &StreamProgress<S::Position>,
    began: Instant,
) -> Option<CutoverWait> {
    let status = context.status.snapshot();
    if !context.registry.is_settled() || !is_everything_synced(&context.checkpointer.cursors()) {
        Some(CutoverWait::Sweeps)
    } else if let Some(table) = status.report.skipped.first() {
        Some(CutoverWait::Skipped(table.name.clone()))
    } else if let Some(warning) = &status.cutover_blocker {
        Some(CutoverWait::LeftOut(warning.to_string()))
    } else if let Some(change) = progress.last_change()
        && change.received_at.elapsed() < QUIET_PERIOD
    {
        Some(CutoverWait::Writes(change.table.source().to_string()))
    } else if began.elapsed() < QUIET_PERIOD {
        Some(CutoverWait::Quiet)
    } else {
        None
    }
}

fn is_everything_synced(cursors: &Cursors) -> bool {
    cursors.tables.values().all(|cursor| match cursor.sweep {
        Sweep::Retired => true,
        Sweep::Synced => !cursor.owes_gap,
        _ => false,
    })
}

fn report_wait(status: &StatusReporter, wait: CutoverWait) {
    let is_news = match (&status.snapshot().report.cutover_awaits, &wait) {
        // Which table was written last keeps changing, and a condition's message should not.
        (Some(CutoverWait::Writes(_)), CutoverWait::Writes(_)) => false,
        (reported, _) => reported.as_ref() != Some(&wait),
    };
    if is_news {
        let (_, message) = wait.explain();
        tracing::info!("{message}");
        status.update(|snapshot| snapshot.report.cutover_awaits = Some(wait));
    }
}

/// Completes the cutover of a pipeline that has drained or is sealed, on new connections.
pub async fn finish<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    claim: &Claim,
    status: &StatusReporter,
) -> Result<()> {
    let target = T::connect(config).await?;
    let load =
        async || target.load_checkpoint().await?.ok_or_else(|| checkpoint_removed(config.id));
    let seen = load().await?;
    if seen.cursors.cutover == Some(Cutover::Completed) {
        status.report_cursors(&seen.cursors);
        return Ok(());
    }

    wait_for_other_owner(config.id, &target, claim, Some(&seen), status).await?;
    let source = S::connect(config).await?;
    let capture = &seen.cursors.slot;
    let fence = target.fence(claim, Some(&seen), capture, source.default_schema()).await?;
    source.take_over(capture).await?;
    // A commit may have been on its way until the fence.
    let mut cursors = load().await?.cursors;

    let mut writer = target.open_writer(Some(&fence)).await?;
    if cursors.cutover.is_none() {
        amend(&mut writer, &mut cursors, |cursors| cursors.cutover = Some(Cutover::Sealed)).await?;
        status.report_cursors(&cursors);
    }
    // With its links gone, the pipeline no longer keeps another from running the other way.
    target.write_links(&fence, &Links { pipeline: config.id.into(), ..Links::default() }).await?;
    source.release(capture).await?;
    amend(&mut writer, &mut cursors, |cursors| cursors.cutover = Some(Cutover::Completed)).await?;
    status.report_cursors(&cursors);
    Ok(())
}
