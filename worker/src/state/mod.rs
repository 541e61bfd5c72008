//! The lease, the cursors and the report, kept in a ConfigMap or in a folder.

mod configmap;
mod folder;

use std::time::Duration;

use penstock_crds::Problem;
use penstock_crds::state::State;

pub use configmap::ConfigMapStore;
pub use folder::FolderStore;

use crate::engine::{Claim, Forever, Journal, Page};

/// Saving renews the lease, so this is well inside a lease period.
const SAVE: Duration = Duration::from_secs(3);

/// Holds the lease for as long as it lives.
pub trait Store {
    fn claim(&self) -> Claim;

    /// What it last read or wrote.
    fn state(&self) -> &State;

    async fn save(&mut self, page: Page) -> Result<(), Unsaved>;
}

pub enum Unsaved {
    /// Streaming goes on, since the record that counts is in the target.
    Later(String),
    /// The worker must stop.
    Never(Problem),
}

/// Saves the journal every few seconds, and at once when it is flushed.
pub async fn keep(store: &mut impl Store, journal: &Journal) -> Forever {
    loop {
        let _ = tokio::time::timeout(SAVE, journal.flush_requested()).await;
        match journal.save(async |page| store.save(page).await).await {
            Ok(()) => {}
            Err(Unsaved::Later(error)) => tracing::warn!("the state was not saved: {error}"),
            Err(Unsaved::Never(problem)) => return Err(problem),
        }
    }
}
