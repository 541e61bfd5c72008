//! Drops what a pipeline keeps in the databases: its slot, its publication and its record.

use super::ownership::outwait_rival;
use super::{Claim, Job, Journal, Source, Target, is_completed};
use crate::model::Result;

const NO_CHECKPOINT: &str = "The target has no checkpoint now. Target tables stay.";

/// Says what is gone now. A live owner's objects are left alone.
pub async fn cleanup<S: Source, T: Target>(
    job: Job<'_>,
    claim: &Claim,
    journal: &Journal,
) -> Result<String> {
    if is_completed(journal) {
        // The slot is gone, and the source may be too.
        let target = job.target::<T>().await?;
        if let Some(record) = target.record().await? {
            target
                .forget(target.fence(claim, Some(&record), &record.cursors.slot, "").await?)
                .await?;
        }
        journal.write(|page| page.cursors = None);
        journal.flush().await;
        return Ok(NO_CHECKPOINT.into());
    }
    let mut slots =
        Vec::from_iter(journal.page().cursors.as_ref().map(|cursors| cursors.slot.clone()));
    let source = job.source::<S>().await?;
    let target = match job.target::<T>().await {
        Ok(target) => target,
        Err(problem) => {
            // The slot is what hurts the source, so it does not wait for a target that may be gone.
            for slot in &slots {
                source.release(slot).await?;
            }
            return Err(problem);
        }
    };

    let record = target.record().await?;
    let foreign = outwait_rival(job.id, &target, claim, record.as_ref(), journal).await?;
    let (mut fence, mut dropped) = (None, false);
    if let Some(record) = &record {
        let slot = &record.cursors.slot;
        if foreign {
            // A clone of a target has a silent record of a slot that its original still reads.
            // Releasing fails while a slot is in use, where taking over would end its reader.
            dropped = source.release(slot).await?;
        }
        fence = Some(target.fence(claim, Some(record), slot, source.default_schema()).await?);
        slots.push(slot.clone());
        slots.dedup();
    }
    for slot in &slots {
        source.take_over(slot).await?;
        if !source.release(slot).await? && !dropped && S::FOOTPRINT.is_some() {
            tracing::warn!(
                slot,
                "the source has no such slot; if the pipeline read another server before, drop it there"
            );
        }
    }
    // The record goes last, because it may be the only place that names the slot.
    if let Some(fence) = fence {
        target.forget(fence).await?;
    }
    journal.write(|page| page.cursors = None);
    journal.flush().await;
    Ok(match (slots.join(" and "), S::FOOTPRINT) {
        (none, _) if none.is_empty() => format!("Pipeline {} has nothing to clean up.", job.id),
        (slots, Some(_)) => format!(
            "The source has no slot or publication {slots} now, and the target no checkpoint. Target tables stay."
        ),
        (_, None) => NO_CHECKPOINT.into(),
    })
}
