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
    pub cleaning_since: Option<Instant>,
    /// With the time until which it counts as live.
    lease: Option<(Lease, Instant)>,
}

impl Memory {
    /// For how much longer the lease counts as live, on the operator's own clock. One that
    /// `was_silent` before this operator started has to move first.
    pub fn observe(&mut self, lease: &Lease, was_silent: bool, now: Instant) -> Option<Duration> {
        let until = match self.lease.take() {
            Some((seen, until)) if seen == *lease => until,
            None if was_silent => now,
            _ => now + SILENCE,
        };
        self.lease = Some((lease.clone(), until));
        Some(until - now).filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_does_not_revive_a_dead_worker() {
        let (mut memory, mut lease, now) = (Memory::default(), Lease::default(), Instant::now());
        assert_eq!(memory.observe(&lease, true, now), None);
        lease.renewals += 1;
        assert_eq!(memory.observe(&lease, true, now), Some(SILENCE));
        assert_eq!(memory.observe(&lease, false, now + SILENCE), None);
    }
}
