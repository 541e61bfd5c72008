//! The worker's status at one moment.

use std::collections::BTreeMap;
use std::time::Duration;

use penstock_crds::Problem;
use penstock_crds::state::{Cursors, Cutover, Report};

#[derive(Clone, Debug, Default)]
pub struct StatusSnapshot {
    /// A copy of the checkpoint that trails the one in the target.
    pub cursors: Option<Cursors>,
    pub report: Report,
    /// How many changes the stream has applied.
    pub changes: u64,
    /// How many attempts have failed, by reason.
    pub failures: BTreeMap<String, u64>,
    pub lag: Duration,
    /// The first warning that holds back a cutover.
    pub cutover_blocker: Option<Problem>,
    /// The latest check of whether the reverse replication could run, while a cutover is waiting.
    pub reverse_readiness: Option<Result<(), Problem>>,
    pub last_failure: Option<StreamFailure>,
}

impl StatusSnapshot {
    pub fn is_cutover_completed(&self) -> bool {
        self.cursors.as_ref().is_some_and(|cursors| cursors.cutover == Some(Cutover::Completed))
    }

    /// Whether the cutover is complete, and the cursors are those of the reverse replication.
    pub fn is_reversed(&self) -> bool {
        self.cursors.as_ref().is_some_and(|cursors| cursors.is_reverse)
    }

    pub(super) fn capture_name(&self) -> Option<&str> {
        self.cursors.as_ref().map(|cursors| cursors.slot.as_str())
    }
}

/// The failure that last stopped the stream.
#[derive(Clone, Debug)]
pub struct StreamFailure {
    pub problem: Problem,
    /// How many commits the checkpoint had seen at that time.
    pub commits: i64,
    /// Whether the stream had failed before, with no commit in between.
    pub is_repeated: bool,
}
