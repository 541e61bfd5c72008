//! Whether the position is lost.

use penstock_crds::state::Cursors;
use penstock_crds::{Problem, Reason};

use super::{Purpose, Surveyor};
use crate::engine::{Record, Source, Target};
use crate::model::Result;

impl<S: Source, T: Target> Surveyor<'_, S, T> {
    /// Why the source cannot continue from the record, if it cannot.
    pub(super) async fn gap(&self) -> Result<Option<Problem>> {
        let Some(Cursors { slot, position: Some(position), horizon, .. }) = self.recorded else {
            return Ok(None);
        };
        if let Purpose::Replicate { stopped_at: Some(stop) } = self.purpose
            && stop.reason == Reason::PositionLost
        {
            return Ok(Some(stop.clone()));
        }
        let (from, horizon) = (position.parse()?, horizon.as_ref().unwrap_or(position).parse()?);
        match self.source.check_continuity(slot, &from, &horizon).await {
            // A running worker moves the slot past a record that was read a moment ago, and that is no gap.
            Err(gap) if gap.reason == Reason::PositionLost => {
                let moved = |record: Record| record.cursors.position.as_ref() != Some(position);
                Ok((!self.target.record().await?.is_some_and(moved)).then_some(gap))
            }
            checked => checked.map(|()| None),
        }
    }

    /// The problem if the target lacks a record which the state says it had.
    pub(super) fn forgotten(&self) -> Option<Problem> {
        let Cursors { slot, .. } = self.remembered.filter(|cursors| cursors.position.is_some())?;
        let detail = "the target has no record of it, so it was wiped or is another database";
        (self.recorded.is_none_or(|recorded| recorded.slot != *slot))
            .then(|| Reason::PositionLost.at(format!("slot {slot}"), detail))
    }
}
