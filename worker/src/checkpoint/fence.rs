//! Decides whether this worker may fence the target, and shows other workers that it has.
//!
//! A fence makes every earlier worker's commits fail. The lease already orders the workers that share
//! a state store. A worker with another state store can only be seen by its heartbeat in the target.

use std::time::Duration;

use penstock_crds::state::Lease;
use penstock_crds::{Problem, Reason};
use tokio::time::{Instant, sleep};

use crate::connector::{Checkpoint, CheckpointStore, Claim};
use crate::model::{Forever, Result};
use crate::status::StatusReporter;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// Returns `false` at once if the checkpoint belongs to this claim. Otherwise it returns `true` once
/// the other owner's heartbeat has not changed for a lease period, and fails if it does change.
pub async fn wait_for_other_owner(
    pipeline: &str,
    target: &impl CheckpointStore,
    claim: &Claim,
    checkpoint: Option<&Checkpoint>,
    status: &StatusReporter,
) -> Result<bool> {
    let Some(seen) = checkpoint else { return Ok(false) };
    if seen.claim.owner == claim.owner && seen.claim.term <= claim.term {
        return Ok(false);
    }

    tracing::info!("another owner ran this pipeline last; waiting to see that it has stopped");
    let deadline = Instant::now() + Lease::PERIOD;
    while Instant::now() < deadline {
        sleep(WATCH_INTERVAL).await;
        if let Some(now) = target.load_checkpoint().await?
            && (now.epoch != seen.epoch || now.heartbeat != seen.heartbeat)
        {
            // The capture is the other owner's, so this worker must not report on it or drop it.
            status.update(|snapshot| {
                snapshot.cursors.take_if(|ours| ours.slot == seen.cursors.slot);
            });
            let detail =
                format!("another owner, {}, is still writing to the target", seen.claim.owner);
            return Err(Reason::OwnedElsewhere.at(format!("pipeline {pipeline}"), detail));
        }
    }

    // A worker that is cut off from its state store may have been replaced, by one that is now suspended.
    tracing::info!("the other owner has stopped; confirming the lease before taking over");
    status.confirm_lease().await;
    Ok(true)
}

pub async fn keep_heartbeat<T: CheckpointStore>(target: &T, fence: &T::Fence) -> Forever {
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        target.heartbeat(fence).await?;
    }
}

pub fn checkpoint_removed(pipeline: &str) -> Problem {
    Reason::Fenced.at(format!("pipeline {pipeline}"), "its checkpoint was removed from the target")
}
