//! What the operator remembers about a Pipeline between reconciles. The state is only in memory.
//! After a restart, the first reconcile applies every child again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use penstock_crds::state::Lease;

use crate::metrics::ConditionLabels;

#[derive(Default)]
pub struct ReconcileState {
    /// The last write of each child, keyed by kind and name.
    pub applied: HashMap<String, Applied>,
    /// The ids of the worker's notices that already have an Event.
    pub recorded_notices: Vec<String>,
    /// The Pipeline's current series of the `pipeline_condition` metric.
    pub condition_series: Vec<ConditionLabels>,
    /// When this operator first asked the worker to clean up.
    pub cleanup_started: Option<Instant>,
    last_lease: Option<SeenLease>,
}

/// One write of a child.
#[derive(PartialEq)]
pub struct Applied {
    /// A hash of the object that the operator sent.
    pub desired: u64,
    /// The child's version after the write.
    pub version: u64,
}

struct SeenLease {
    lease: Lease,
    expires: Instant,
}

impl ReconcileState {
    /// Notes the worker's lease, and returns the time until it expires, or `None` if it has expired.
    ///
    /// A lease normally gets a full period when the operator first sees it. If the status says that
    /// the worker `was_failing` before this operator started, the lease has to change first.
    pub fn observe_lease(
        &mut self,
        lease: &Lease,
        was_failing: bool,
        now: Instant,
    ) -> Option<Duration> {
        let expires = match &self.last_lease {
            Some(seen) if seen.lease == *lease => seen.expires,
            None if was_failing => now,
            Some(_) | None => now + Lease::PERIOD,
        };
        self.last_lease = Some(SeenLease { lease: lease.clone(), expires });
        (expires > now).then(|| expires - now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_does_not_revive_a_dead_worker() {
        let mut state = ReconcileState::default();
        let mut lease = Lease::default();
        let now = Instant::now();
        assert_eq!(state.observe_lease(&lease, true, now), None);
        lease.renewals += 1;
        assert_eq!(state.observe_lease(&lease, true, now), Some(Lease::PERIOD));
        assert_eq!(state.observe_lease(&lease, false, now + Lease::PERIOD), None);
    }
}
