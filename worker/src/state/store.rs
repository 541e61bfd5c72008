//! The interface of a state store, and the loop that keeps a store up to date.

use std::time::Duration;

use penstock_crds::Problem;
use penstock_crds::state::State;

use crate::connector::Claim;
use crate::model::Forever;
use crate::status::{StatusReporter, StatusSnapshot};

/// Each save renews the lease, so this interval is much shorter than the lease period.
const SAVE_INTERVAL: Duration = Duration::from_secs(3);

/// A place for a worker's state. Acquiring a store takes the pipeline's lease.
pub trait Store {
    /// Returns the owner and the lease term with which this worker fences the target.
    fn claim(&self) -> Claim;

    /// Returns the state that the store last read or wrote.
    fn state(&self) -> &State;

    async fn save(&mut self, snapshot: StatusSnapshot) -> Result<(), StoreError>;
}

pub enum StoreError {
    /// A later attempt may succeed. Replication continues, because its checkpoint is in the target.
    Transient(String),
    /// The worker must stop replicating.
    Fatal(Problem),
}

/// Saves the worker's state every few seconds, and at once when the engine asks for a save.
pub async fn save_periodically(store: &mut impl Store, reporter: &StatusReporter) -> Forever {
    loop {
        let _ = tokio::time::timeout(SAVE_INTERVAL, reporter.save_requested()).await;
        match reporter.save(async |snapshot| store.save(snapshot).await).await {
            Ok(()) => {}
            Err(StoreError::Transient(error)) => {
                tracing::warn!("the state was not saved to its ConfigMap; will retry: {error}");
            }
            Err(StoreError::Fatal(problem)) => return Err(problem),
        }
    }
}
