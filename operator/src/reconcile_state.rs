//! What the operator remembers of a Pipeline between passes. Losing it costs one pass that applies
//! every child again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use penstock_crds::state::Lease;

use crate::metrics::ConditionLabels;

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
    /// For how much longer the lease counts as live, on the operator's own clock. If the worker
    /// `was_in_trouble` before this operator started, it has to move first.
    pub fn observe(
        &mut self,
        lease: &Lease,
        was_in_trouble: bool,
        now: Instant,
    ) -> Option<Duration> {
        let until = match self.lease.take() {
            Some((seen, until)) if seen == *lease => until,
            None if was_in_trouble => now,
            _ => now + Lease::PERIOD,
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
        assert_eq!(memory.observe(&lease, true, now), Some(Lease::PERIOD));
        assert_eq!(memory.observe(&lease, false, now + Lease::PERIOD), None);
    }
}
