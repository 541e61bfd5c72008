//! Removes what a pipeline keeps in the databases: its capture on the source, and its checkpoint on the
//! target. Target tables stay.

use penstock_crds::state::Cutover;

use crate::checkpoint::{amend, checkpoint_removed, wait_for_other_owner};
use crate::config::{PipelineConfig, Reversal};
use crate::connector::{Capture, CheckpointStore, Claim, Engine, Source, Target};
use crate::model::Result;
use crate::status::StatusReporter;

const CHECKPOINT_REMOVED: &str = "The target has no checkpoint now. Target tables stay.";
const REVERSE_REMOVED: &str = "Neither database has a checkpoint or a replication slot of this pipeline now. All tables stay.";

/// Returns a sentence that says what is gone. The objects of an owner that is still running are left alone.
pub async fn cleanup<S: Engine, T: Engine>(
    config: PipelineConfig<'_>,
    claim: &Claim,
    status: &StatusReporter,
) -> Result<String> {
    let is_reversed = status.snapshot().is_reversed();
    let is_cut_over = status.snapshot().is_cutover_completed();
    let may_have_reverse = is_reversed
        || (config.wants_reverse() && is_sealed::<S::Source, T::Target>(config, status).await?);
    let message = if may_have_reverse {
        remove_reverse::<S, T>(config, claim, status).await?;
        if !is_reversed {
            remove_everything::<S::Source, T::Target>(config, claim, status).await?;
        }
        remove_checkpoint::<T::Target>(config, claim).await?;
        REVERSE_REMOVED.into()
    } else if is_cut_over {
        // The cutover has released the capture, and the source may be gone.
        remove_checkpoint::<T::Target>(config, claim).await?;
        CHECKPOINT_REMOVED.into()
    } else {
        let captures = remove_everything::<S::Source, T::Target>(config, claim, status).await?;
        summary::<S::Source>(config.id, &captures)
    };
    status.update(|snapshot| snapshot.cursors = None);
    status.save_capture_name().await;
    Ok(message)
}

/// Gives up the way back, after which the pipeline is like any other whose cutover is complete.
pub async fn end_reverse<S: Engine, T: Engine>(
    config: PipelineConfig<'_>,
    claim: &Claim,
    status: &StatusReporter,
) -> Result<()> {
    remove_reverse::<S, T>(config, claim, status).await?;
    let target = T::Target::connect(config).await?;
    let checkpoint =
        target.load_checkpoint().await?.ok_or_else(|| checkpoint_removed(config.id))?;
    let fence = target.fence(claim, Some(&checkpoint), &checkpoint.cursors.slot, "").await?;
    let mut cursors = checkpoint.cursors;
    let mut writer = target.open_writer(Some(&fence)).await?;
    amend(&mut writer, &mut cursors, |cursors| cursors.cutover = Some(Cutover::Completed)).await?;
    status.update(|snapshot| snapshot.cursors = None);
    status.report_cursors(&cursors);
    tracing::info!("the reverse replication has ended, because reverse is no longer set");
    Ok(())
}

async fn remove_reverse<S: Engine, T: Engine>(
    config: PipelineConfig<'_>,
    claim: &Claim,
    status: &StatusReporter,
) -> Result<()> {
    let reversal = Reversal::new(config, None);
    remove_everything::<T::Source, S::Target>(reversal.config(config), claim, status).await?;
    Ok(())
}

/// Whether the target's checkpoint says that the cutover is done.
async fn is_sealed<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    status: &StatusReporter,
) -> Result<bool> {
    let checkpoint = connect_target::<S, T>(config, status).await?.load_checkpoint().await?;
    Ok(checkpoint.is_some_and(|checkpoint| checkpoint.cursors.cutover.is_some()))
}

/// The capture is what hurts the source, so it does not wait for a target that may be gone.
async fn connect_target<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    status: &StatusReporter,
) -> Result<T> {
    let target = T::connect(config).await;
    if target.is_err()
        && let Some(capture) = remembered_capture(status)
    {
        S::connect(config).await?.release(&capture).await?;
    }
    target
}

fn remembered_capture(status: &StatusReporter) -> Option<String> {
    status.snapshot().cursors.as_ref().map(|cursors| cursors.slot.clone())
}

fn summary<S: Capture>(pipeline: &str, captures: &[String]) -> String {
    if captures.is_empty() {
        return format!("Pipeline {pipeline} has nothing to clean up.");
    }
    match S::OBJECT_KIND {
        Some(kind) => format!(
            "Nothing of this pipeline is left on the source: {kind} {} is gone. {CHECKPOINT_REMOVED}",
            captures.join(" or ")
        ),
        None => CHECKPOINT_REMOVED.into(),
    }
}

async fn remove_checkpoint<T: Target>(config: PipelineConfig<'_>, claim: &Claim) -> Result<()> {
    let target = T::connect(config).await?;
    if let Some(checkpoint) = target.load_checkpoint().await? {
        // The checkpoint exists, so no control schema has to be named.
        let fence = target.fence(claim, Some(&checkpoint), &checkpoint.cursors.slot, "").await?;
        target.delete_checkpoint(fence).await?;
    }
    Ok(())
}

/// Returns the names of the captures. The state store and the target may each know another.
async fn remove_everything<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    claim: &Claim,
    status: &StatusReporter,
) -> Result<Vec<String>> {
    let source = S::connect(config).await?;
    let target = connect_target::<S, T>(config, status).await?;
    let checkpoint = target.load_checkpoint().await?;
    let had_other_owner =
        wait_for_other_owner(config.id, &target, claim, checkpoint.as_ref(), status).await?;
    let mut captures = Vec::from_iter(remembered_capture(status));
    let mut fence = None;
    // A cutover or a rollback releases the capture.
    let mut was_released = checkpoint.as_ref().is_some_and(|seen| seen.cursors.cutover.is_some());
    if let Some(checkpoint) = &checkpoint {
        let capture = &checkpoint.cursors.slot;
        if had_other_owner {
            // A clone of a target has a silent checkpoint that names a capture which the original still
            // reads. Releasing fails while a capture is in use, where taking over would end its reader.
            was_released |= source.release(capture).await?;
        }
        fence =
            Some(target.fence(claim, Some(checkpoint), capture, source.default_schema()).await?);
        if !captures.contains(capture) {
            captures.push(capture.clone());
        }
    }

    for capture in &captures {
        source.take_over(capture).await?;
        let existed = source.release(capture).await? || was_released;
        if !existed && let Some(kind) = S::OBJECT_KIND {
            tracing::warn!(
                slot = capture,
                "the source has no such {kind}; if the pipeline read another server before, drop it there"
            );
        }
    }
    // The checkpoint goes last, because it may be the only place that names the capture.
    if let Some(fence) = fence {
        target.delete_checkpoint(fence).await?;
    }
    Ok(captures)
}
