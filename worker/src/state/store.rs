//! The interface of a state store, and the loop that keeps a store up to date.

use std::time::Duration;

use penstock_crds::Problem;
use penstock_crds::state::{Leased, State};

use crate::connector::Claim;
use crate::model::Forever;
use crate::status::{StatusReporter, StatusSnapshot};

/// Each save renews the lease, so this interval is much shorter than the lease period.
pub const SAVE_INTERVAL: Duration = Duration::from_secs(3);

/// A place for a worker's state. Acquiring a store takes the lease.
pub trait Store<S: Leased = State> {
    /// Returns the owner and the lease term with which this worker fences the target.
    fn claim(&self) -> Claim;

    /// Returns the state that the store last read or wrote.
    fn state(&self) -> &S;

    /// The store keeps its own lease, whatever `state` has.
    async fn save(&mut self, state: S) -> Result<(), StoreError>;
}

pub enum StoreError {
    /// A later attempt may succeed, and the work goes on meanwhile.
    Transient(String),
    /// The worker must stop replicating.
    Fatal(Problem),
}

impl From<StatusSnapshot> for State {
    fn from(StatusSnapshot { cursors, report, .. }: StatusSnapshot) -> Self {
        Self { cursors, report: Some(report), ..Self::default() }
    }
}

/// Saves the worker's state every few seconds, and at once when the engine asks for a save.
pub async fn save_periodically(store: &mut impl Store, reporter: &StatusReporter) -> Forever {
    loop {
        let _ = tokio::time::timeout(SAVE_INTERVAL, reporter.save_requested()).await;
        match reporter.save(async |snapshot| store.save(snapshot.into()).await).await {
            Ok(()) => {}
            Err(StoreError::Transient(error)) => {
                tracing::warn!("the state was not saved to its ConfigMap; will retry: {error}");
            }
            Err(StoreError::Fatal(problem)) => return Err(problem),
        }
    }
}
