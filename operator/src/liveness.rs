//! Whether a worker is still renewing its lease, timed on the operator's own clock.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kube::ResourceExt;
use penstock_crds::Pipeline;
use penstock_crds::state::Lease;

/// After this long without a renewal, a report no longer counts.
pub const SILENCE: Duration = Duration::from_secs(15);

type Leases = HashMap<(String, String), (Lease, Instant)>;

fn key(pipeline: &Pipeline) -> (String, String) {
    (pipeline.namespace().unwrap_or_default(), pipeline.name_any())
}

#[derive(Default)]
pub struct Liveness(Mutex<Leases>);

impl Liveness {
    pub fn observe(&self, pipeline: &Pipeline, lease: &Lease, now: Instant) -> bool {
        let mut leases = self.leases();
        let seen = leases.entry(key(pipeline)).or_insert_with(|| (lease.clone(), now));
        if seen.0 != *lease {
            *seen = (lease.clone(), now);
        }
        now - seen.1 < SILENCE
    }

    pub fn knows(&self, pipeline: &Pipeline) -> bool {
        self.leases().contains_key(&key(pipeline))
    }

    pub fn forget(&self, namespace: &str, name: &str) {
        self.leases().remove(&(namespace.into(), name.into()));
    }

    fn leases(&self) -> MutexGuard<'_, Leases> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
