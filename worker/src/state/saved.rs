//! Keeps the state of a Sink or a Backfill saved.

use penstock_crds::state::{BackfillState, SinkState};
use tokio::time::timeout;

use super::store::{SAVE_INTERVAL, StoreError};
use crate::model::Forever;
use crate::{backfill, sink};

pub trait Saved {
    type State: Clone;

    fn state(&self) -> Self::State;

    /// Returns when the state should be saved without waiting for the next turn.
    async fn save_requested(&self);

    /// Is called with what has been saved.
    fn saved(&self, _: &Self::State) {}
}

/// Saves every few seconds, and at once when the work asks for that.
pub async fn keep_saved<W: Saved>(
    work: &W,
    mut save: impl AsyncFnMut(W::State) -> Result<(), StoreError>,
) -> Forever {
    loop {
        let _ = timeout(SAVE_INTERVAL, work.save_requested()).await;
        let state = work.state();
        match save(state.clone()).await {
            Ok(()) => work.saved(&state),
            Err(StoreError::Transient(error)) => {
                tracing::warn!("the state was not saved to its ConfigMap; will retry: {error}")
            }
            Err(StoreError::Fatal(problem)) => return Err(problem),
        }
    }
}

impl Saved for sink::Progress {
    type State = SinkState;

    fn state(&self) -> SinkState {
        self.state()
    }

    async fn save_requested(&self) {
        self.save_requested().await;
    }

    fn saved(&self, state: &SinkState) {
        self.saved(state);
    }
}

impl Saved for backfill::Progress {
    type State = BackfillState;

    fn state(&self) -> BackfillState {
        self.state()
    }

    async fn save_requested(&self) {
        self.changed().await;
    }
}
