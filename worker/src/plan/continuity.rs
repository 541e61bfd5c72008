//! Finds out whether the pipeline has lost its position in the source's log.

use penstock_crds::{Problem, Reason};

use super::inputs::PlanInputs;
use crate::connector::{CheckpointStore, SourceLog};
use crate::model::Result;

/// Returns why the source cannot continue from the checkpoint, if it cannot.
pub async fn find_discontinuity<S: SourceLog, T: CheckpointStore>(
    inputs: &PlanInputs<'_, S, T>,
) -> Result<Option<Problem>> {
    let Some(stored) = inputs.stored else { return Ok(None) };
    let Some(position) = &stored.position else { return Ok(None) };
    if let Some(problem) = inputs.stopped_by()
        && problem.reason == Reason::PositionLost
    {
        return Ok(Some(problem.clone()));
    }

    let from = position.parse()?;
    let horizon = stored.horizon.as_ref().unwrap_or(position).parse()?;
    match inputs.source.check_continuity(&stored.slot, &from, &horizon).await {
        Ok(()) => Ok(None),
        Err(problem) if problem.reason == Reason::PositionLost => {
            // A running worker may have acknowledged a newer position since the checkpoint was read.
            let now = inputs.target.load_checkpoint().await?;
            let has_moved = now.is_some_and(|now| now.cursors.position != stored.position);
            Ok(if has_moved { None } else { Some(problem) })
        }
        Err(problem) => Err(problem),
    }
}

/// Returns the problem if the target lacks a checkpoint that the state store says it had.
pub fn missing_checkpoint<S, T>(inputs: &PlanInputs<'_, S, T>) -> Option<Problem> {
    let remembered = inputs.remembered?;
    if remembered.position.is_none() || inputs.capture_name() == Some(&remembered.slot) {
        return None;
    }
    Some(Reason::PositionLost.at(
        format!("pipeline {}", inputs.config.id),
        "the target no longer has its checkpoint, so the target was wiped or is another database",
    ))
}
