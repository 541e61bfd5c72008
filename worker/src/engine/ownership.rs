//! Who may write: whether the target's record is ours to take, and how others see that it is.

use std::time::Duration;

use penstock_crds::Reason;
use penstock_crds::state::Lease;
use tokio::time::{Instant, sleep};

use super::{Claim, Forever, Journal, Record, Target};
use crate::model::{Result, random_token};

const HEARTBEAT: Duration = Duration::from_secs(3);

/// Returns at once if the record is this claim's. Otherwise returns `true`, once its holder has
/// been silent for a lease period.
pub async fn outwait_rival(
    id: &str,
    target: &impl Target,
    claim: &Claim,
    record: Option<&Record>,
    journal: &Journal,
) -> Result<bool> {
    let is_rival = |held: &Claim| held.owner != claim.owner || held.term > claim.term;
    let Some(seen) = record.filter(|record| is_rival(&record.claim)) else { return Ok(false) };
    tracing::info!("another owner ran this pipeline last; waiting to see that it has stopped");
    let deadline = Instant::now() + Lease::PERIOD;
    while Instant::now() < deadline {
        sleep(Duration::from_millis(500)).await;
        let now = target.record().await?;
        if now.is_some_and(|now| (now.epoch, now.heartbeat) != (seen.epoch, seen.heartbeat)) {
            // The slot is not ours to report on, or to drop.
            journal.write(|page| _ = page.cursors.take_if(|ours| ours.slot == seen.cursors.slot));
            let detail = format!("its owner {} is still writing to the target", seen.claim.owner);
            return Err(Reason::OwnedElsewhere.at(format!("pipeline {id}"), detail));
        }
    }
    // A worker that is cut off from its state may have been replaced, by one that is now suspended.
    tracing::info!("it has stopped; confirming the lease before taking over");
    journal.confirm_lease().await;
    Ok(true)
}

pub async fn heartbeat<T: Target>(target: &T, fence: &T::Fence) -> Forever {
    loop {
        sleep(HEARTBEAT).await;
        target.heartbeat(fence).await?;
    }
}

/// Lower case, within PostgreSQL's 63 bytes, and never the same twice.
pub fn new_slot_name(id: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    let stem: String = id.chars().take(44).map(plain).collect();
    format!("penstock_{stem}_{}", &random_token()[..8])
}
