//! What the operator remembers of a Pipeline between passes. Losing it costs one pass that applies
//! every child again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use penstock_crds::state::Lease;

use crate::metrics::ConditionLabels;

/// After this long without a renewal, a worker's report no longer counts.
const SILENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Memory {
    /// By kind and name: a digest of what was applied, and the version that it left.
    pub applied: HashMap<String, (u64, u64)>,
    /// The ids of the notices that have been recorded.
    pub notices: Vec<String>,
    pub series: Vec<ConditionLabels>,
    lease: Option<(Lease, Instant)>,
}

impl Memory {
    /// For how much longer the lease counts as live, on the operator's own clock.
    pub fn observe(&mut self, lease: &Lease, now: Instant) -> Option<Duration> {
        let seen =
            self.lease.take().filter(|(seen, _)| seen == lease).unwrap_or((lease.clone(), now));
        SILENCE.checked_sub(now - self.lease.insert(seen).1)
    }
}
