//! The first part of a cutover: waits until the target has everything, and moves the sequences.

use std::time::Duration;

use foldhash::HashMap;
use penstock_crds::ViewPhase;
use penstock_crds::state::{CutoverWait, Sweep, TableCursor};
use tokio::time::{Instant, sleep};

use crate::config::{POLL_INTERVAL, PipelineConfig};
use crate::connector::{Source, Target};
use crate::context::Context;
use crate::model::{Result, TableId};
use crate::plan::{PipelinePlan, PlannedTable, sequences};
use crate::status::{Coverage, StatusReporter};
use crate::stream::StreamProgress;

const CHECK_INTERVAL: Duration = Duration::from_millis(25);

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
        report_wait(*config, status, wait.clone().unwrap_or(CutoverWait::Quiet));
        if wait.is_none() {
            let last_write = progress.last_write();
            let tables = registry.tables();
            let source_tables = Vec::from_iter(tables.iter().map(|table| &*table.plan.source));
            source.wait_for_open_transactions(&source_tables).await?;
            // Moving the sequences may take long, so it comes before the last look at the stream.
            let Some(plan) = settled_plan(context).await? else {
                sleep(POLL_INTERVAL).await;
                continue;
            };
            let Coverage { free_sequences, .. } = context.audit(source, target, &plan).await?;
            sequences::advance(*source, *target, fence, &plan).await?;
            sequences::advance_free(*source, *target, fence, &free_sequences, !config.is_reverse)
                .await?;
            store_steps(context, progress, &plan).await?;

            progress.wait_for(&source.watermark().await?).await;
            let stayed_quiet = progress.last_write() == last_write;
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
            && !table.objects.needs_build()
    };
    let is_settled = plan.findings.problems.is_empty() && plan.tables.iter().all(goes_on);
    Ok(is_settled.then_some(plan))
}

/// Stores the DDL that has to wait until no more rows are replicated. That also flushes every row so far, so
/// a crash of the target cannot undo one before the seal.
async fn store_steps<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    progress: &StreamProgress<S::Position>,
    plan: &PipelinePlan,
) -> Result<()> {
    let steps = HashMap::from_iter(
        plan.tables.iter().map(|table| (table.id().clone(), &table.objects.at_cutover)),
    );
    let is_new = |id: &&TableId| context.checkpointer.cursor(id).cutover_steps != *steps[*id];
    let changed = Vec::from_iter(steps.keys().filter(is_new).cloned());
    let mut lane = context.turns.take().await;
    context
        .save(&mut lane, &progress.position(), &changed, |id, cursor| {
            cursor.cutover_steps = steps[id].clone()
        })
        .await
}

fn reason_to_wait<S: Source, T: Target>(
    context: &Context<'_, S, T>,
    progress: &StreamProgress<S::Position>,
    began: Instant,
) -> Option<CutoverWait> {
    let status = context.status.snapshot();
    let quiet_period = context.config.spec.quiet_period();
    let awaits_reverse = context.config.wants_reverse() && status.reverse_readiness.is_none();
    let is_all_synced = context.checkpointer.cursors().iter().all(|(_, cursor)| is_synced(cursor));
    let views = context.views.statuses(&context.spec());
    let has_synced_views = views.iter().all(|view| view.phase == ViewPhase::Synced);
    if !context.registry.is_settled() || !is_all_synced {
        Some(CutoverWait::Sweeps)
    } else if context.registry.has_builds() || !has_synced_views {
        Some(CutoverWait::Builds)
    } else if let Some(table) = status.report.skipped.first() {
        Some(CutoverWait::Skipped(table.name.clone()))
    } else if let Some(warning) = &status.cutover_blocker {
        Some(CutoverWait::LeftOut(warning.to_string()))
    } else if let Some(Err(problem)) = &status.reverse_readiness {
        Some(CutoverWait::Reverse(problem.to_string()))
    } else if let Some(change) = progress.last_write()
        && change.received_at.elapsed() < quiet_period
    {
        Some(CutoverWait::Writes(change.table.source().to_string()))
    } else if began.elapsed() < quiet_period || awaits_reverse {
        Some(CutoverWait::Quiet)
    } else {
        None
    }
}

fn is_synced(cursor: &TableCursor) -> bool {
    match cursor.sweep {
        Sweep::Retired => true,
        Sweep::Synced => !cursor.owes_gap,
        _ => false,
    }
}

fn report_wait(config: PipelineConfig, status: &StatusReporter, wait: CutoverWait) {
    let is_news = match (&status.snapshot().report.cutover_awaits, &wait) {
        // Which table was written last keeps changing, and a condition's message should not.
        (Some(CutoverWait::Writes(_)), CutoverWait::Writes(_)) => false,
        (reported, _) => reported.as_ref() != Some(&wait),
    };
    if is_news {
        let (_, message) = if config.is_reverse { wait.explain_rollback() } else { wait.explain() };
        tracing::info!("{message}");
        status.update(|snapshot| snapshot.report.cutover_awaits = Some(wait));
    }
}
