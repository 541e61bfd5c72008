//! Removes what a pipeline keeps in the databases: its capture on the source, and its checkpoint on the
//! target. Target tables stay.

use crate::checkpoint::wait_for_other_owner;
use crate::config::PipelineConfig;
use crate::connector::{Capture, Claim, Source, Target};
use crate::model::Result;
use crate::status::StatusReporter;

const CHECKPOINT_REMOVED: &str = "The target has no checkpoint now. Target tables stay.";

/// Returns a sentence that says what is gone. The objects of an owner that is still running are left alone.
pub async fn cleanup<S: Source, T: Target>(
    config: PipelineConfig<'_>,
    claim: &Claim,
    status: &StatusReporter,
) -> Result<String> {
    let is_cut_over = status.snapshot().is_cutover_completed();
    let message = if is_cut_over {
        // The cutover has released the capture, and the source may be gone.
        remove_checkpoint::<T>(config, claim).await?;
        CHECKPOINT_REMOVED.into()
    } else {
        let captures = remove_everything::<S, T>(config, claim, status).await?;
        summary::<S>(config.id, &captures)
    };
    status.update(|snapshot| snapshot.cursors = None);
    status.save_capture_name().await;
    Ok(message)
}

fn summary<S: Capture>(pipeline: &str, captures: &[String]) -> String {
    if captures.is_empty() {
        return format!("Pipeline {pipeline} has nothing to clean up.");
    }
    match S::OBJECT_KIND {
        Some(kind) => format!(
            "The source has no {kind} {} now, and nothing else of this pipeline. {CHECKPOINT_REMOVED}",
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
    let remembered = status.snapshot().cursors.as_ref().map(|cursors| cursors.slot.clone());
    let source = S::connect(config).await?;
    let target = match T::connect(config).await {
        Ok(target) => target,
        Err(problem) => {
            // The capture is what hurts the source, so it does not wait for a target that may be gone.
            if let Some(capture) = &remembered {
                source.release(capture).await?;
            }
            return Err(problem);
        }
    };

    let checkpoint = target.load_checkpoint().await?;
    let had_other_owner =
        wait_for_other_owner(config.id, &target, claim, checkpoint.as_ref(), status).await?;
    let mut captures = Vec::from_iter(remembered);
    let mut fence = None;
    let mut was_released = false;
    if let Some(checkpoint) = &checkpoint {
        let capture = &checkpoint.cursors.slot;
        if had_other_owner {
            // A clone of a target has a silent checkpoint that names a capture which the original still
            // reads. Releasing fails while a capture is in use, where taking over would end its reader.
            was_released = source.release(capture).await?;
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
