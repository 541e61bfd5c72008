//! Prepares the reverse replication, which keeps the old database current after a cutover.
//!
//! It is an ordinary pipeline with the two databases swapped, and with its checkpoint in the old one. Both
//! have the same rows at the cutover, so its tables start out synced, at the new database's position then.

use penstock_crds::Problem;
use penstock_crds::state::Cursors;

use super::inputs::{PlanInputs, Purpose};
use super::pipeline_plan::PipelinePlan;
use super::planner::plan_pipeline;
use super::{cursor_edits, loops, sequences};
use crate::checkpoint::{amend, checkpoint_removed};
use crate::config::{PipelineConfig, Reversal};
use crate::connector::{Claim, Source, Target};
use crate::model::Result;

/// Finds what would keep the reverse replication or its rollback from working. This changes nothing. The
/// problems are put in the terms of the pipeline that is running now.
pub async fn dry_run<S: Source, T: Target>(config: PipelineConfig<'_>) -> Vec<Problem> {
    let found = async {
        let (source, target) = tokio::try_join!(S::connect(config), T::connect(config))?;
        let plan = plan_tables(config, &source, &target, None).await?;
        let mut problems = plan.findings.problems.clone();
        problems.extend(source.dry_run_capture(None, &plan.source_tables(), true).await?);
        problems.extend(sequences::dry_run(&source, &target, &plan).await?);
        Ok(problems)
    };
    let problems = found.await.unwrap_or_else(|problem| vec![problem]);
    problems.into_iter().map(Reversal::restate).collect()
}

/// Starts to capture the new database's changes, and stores the checkpoint in the old one. Nothing may be
/// writing to either. A crash may cut this anywhere, and it then starts over.
pub async fn prepare<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    claim: &Claim,
    capture: &str,
) -> Result<()> {
    let (source, target) = tokio::try_join!(S::connect(config), T::connect(config))?;
    let (seen, plan) =
        tokio::try_join!(target.load_checkpoint(), plan_tables(config, &source, &target, None))?;
    if seen
        .as_ref()
        .is_some_and(|seen| seen.cursors.slot == capture && seen.cursors.position.is_some())
    {
        return Ok(());
    }
    let plan = plan.require_no_problems()?;
    if let Some(seen) = &seen {
        // It is unfinished, or is left from an earlier migration.
        let fence = target.fence(claim, Some(seen), capture, &plan.control_schema).await?;
        target.delete_checkpoint(fence).await?;
    }
    let fence = target.fence(claim, None, capture, &plan.control_schema).await?;
    let mut cursors =
        target.load_checkpoint().await?.ok_or_else(|| checkpoint_removed(config.id))?.cursors;

    source.take_over(capture).await?;
    source.release(capture).await?;
    if let Some((_, problem)) = source.capture_tables(capture, &plan.source_tables()).await?.pop() {
        return Err(problem);
    }
    let (position, mut writer) =
        tokio::try_join!(source.start_retaining(capture), target.open_writer(Some(&fence)))?;
    let position = position.to_string();

    // Only now do the tables' fingerprints have the capture and the control tables in them.
    let plan =
        plan_tables(config, &source, &target, Some(&cursors)).await?.require_no_problems()?;
    target.write_links(&fence, &loops::confirmed_links(config.id, &plan)).await?;
    amend(&mut writer, &mut cursors, |cursors| {
        for table in &plan.tables {
            let cursor = cursors.tables.entry(table.id().cursor_key().into()).or_default();
            cursor_edits::adopt(cursor, table, [&plan.taken_at, &position]);
        }
        cursors.resync = config.resync.token.clone();
        cursors.position = Some(position.clone());
    })
    .await
}

async fn plan_tables<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    source: &S,
    target: &T,
    stored: Option<&Cursors>,
) -> Result<PipelinePlan> {
    let purpose = Purpose::Replicate { stopped_by: None };
    plan_pipeline(PlanInputs {
        config,
        source,
        target,
        stored,
        remembered: None,
        purpose,
        only: None,
    })
    .await
}
