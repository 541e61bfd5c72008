//! The second part of a cutover: seals the checkpoint, hands the target over, and prepares the way back.

use std::convert::Infallible;
use std::time::Duration;

use penstock_crds::state::{Cursors, Cutover};
use tokio::time::sleep;

use super::constraints;
use crate::checkpoint::{amend, checkpoint_removed, wait_for_other_owner};
use crate::config::{POLL_INTERVAL, PipelineConfig, Reversal};
use crate::connector::{Capture, CheckpointStore, Claim, Engine, Source, SourceCatalog, Target};
use crate::model::{Links, Result};
use crate::plan::reverse;
use crate::status::StatusReporter;

/// The application may be stopped while the user removes an obstacle to the reverse replication.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Completes the cutover of a pipeline that has drained or is sealed, on new connections. Returns the
/// reverse replication, if there is one.
pub async fn finish<S: Engine, T: Engine>(
    config: PipelineConfig<'_>,
    claim: &Claim,
    status: &StatusReporter,
) -> Result<Option<Reversal>> {
    let (source, target) = tokio::join!(S::Source::connect(config), T::Target::connect(config));
    let target = target?;
    let load =
        async || target.load_checkpoint().await?.ok_or_else(|| checkpoint_removed(config.id));
    let seen = load().await?;
    if seen.cursors.cutover >= Some(Cutover::Completed) {
        return Ok(report_end(config, &seen.cursors, status));
    }
    wait_for_other_owner(config.id, &target, claim, Some(&seen), status).await?;
    let source = source?;
    let capture = &seen.cursors.slot;
    let fence = target.fence(claim, Some(&seen), capture, source.default_schema()).await?;
    let ((), mut writer) =
        tokio::try_join!(source.take_over(capture), target.open_writer(Some(&fence)))?;
    // A commit may have been on its way until the fence.
    let mut cursors = load().await?.cursors;
    if cursors.cutover.is_none() {
        amend(&mut writer, &mut cursors, |cursors| cursors.cutover = Some(Cutover::Sealed)).await?;
        status.report_cursors(&cursors);
    }

    let tables = constraints::add(&target, &fence, &cursors).await?;
    // With its links gone, the pipeline no longer keeps another from running the other way.
    target.write_links(&fence, &Links { pipeline: config.id.into(), ..Links::default() }).await?;
    source.release(capture).await?;
    let mut end = Cutover::Completed;
    if config.wants_reverse() {
        let reversal = Reversal::new(config, Some(&cursors));
        let capture = Reversal::capture_name(&cursors);
        reverse::prepare::<T::Source, S::Target>(reversal.config(config), claim, &capture).await?;
        end = Cutover::Reversed;
    }
    amend(&mut writer, &mut cursors, |cursors| {
        cursors.cutover = Some(end);
        cursors.tables = tables;
    })
    .await?;
    Ok(report_end(config, &cursors, status))
}

fn report_end(
    config: PipelineConfig,
    cursors: &Cursors,
    status: &StatusReporter,
) -> Option<Reversal> {
    if cursors.cutover != Some(Cutover::Reversed) {
        status.report_cursors(cursors);
        return None;
    }
    if !status.snapshot().is_reversed() {
        tracing::info!(
            "the cutover is complete: the application can use the target, and the pipeline now replicates back to the source"
        );
    }
    status.turn_around(Reversal::capture_name(cursors));
    Some(Reversal::new(config, Some(cursors)))
}

/// While a cutover waits, keeps checking that the reverse replication could run. Until it could, the
/// cutover does not go ahead.
pub async fn watch_reverse_readiness<S: Engine, T: Engine>(
    config: PipelineConfig<'_>,
    status: &StatusReporter,
) -> Infallible {
    status.update(|snapshot| snapshot.reverse_readiness = None);
    if !config.wants_cutover() || !config.wants_reverse() {
        return std::future::pending().await;
    }
    loop {
        let _ = status.subscribe().wait_for(|snapshot| snapshot.report.is_synced()).await;
        let readiness = check_reverse::<S, T>(config).await;
        let pause = if readiness.is_ok() { POLL_INTERVAL } else { RECHECK_INTERVAL };
        let verdict = Some(readiness).filter(|readiness| {
            !readiness.as_ref().is_err_and(|problem| problem.reason.is_transient())
        });
        status.update(|snapshot| snapshot.reverse_readiness = verdict);
        sleep(pause).await;
    }
}

async fn check_reverse<S: Engine, T: Engine>(config: PipelineConfig<'_>) -> Result<()> {
    let checkpoint = T::Target::connect(config).await?.load_checkpoint().await?;
    let reversal = Reversal::new(config, checkpoint.as_ref().map(|checkpoint| &checkpoint.cursors));
    let problems = reverse::dry_run::<T::Source, S::Target>(reversal.config(config)).await;
    let first = problems.into_iter().next();
    if let Some(problem) = first.as_ref().filter(|problem| problem.reason.is_transient()) {
        tracing::warn!("the reverse replication could not be checked: {problem}");
    }
    first.map_or(Ok(()), Err)
}
