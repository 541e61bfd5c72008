//! What a running pipeline knows of one table, beyond its cursor.

use std::time::Duration;

use penstock_crds::state::{Sweep, TableCursor, TableEdit};
use penstock_crds::{Problem, Reason};
use tokio::time::Instant;

use super::keys::{DeferredKeys, MAX_STORED_BYTES};
use super::postponed::PostponedChanges;
use crate::connector::Position;
use crate::model::{Result, Table};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    /// The stream and the copy write to the table.
    Running { since: Instant },
    /// The reconciler takes the table up at this time, or else when it next polls the catalogs.
    Held { until: Option<Instant> },
    /// The reconciler is creating or altering the target table, or waiting for a lock to do so.
    Preparing,
}

/// When the reconciler should look at a table that is held.
#[derive(Clone, Copy, PartialEq)]
pub enum Retry {
    Now,
    /// After a delay that grows with each failure.
    Later,
    AtNextPoll,
}

/// Where a complete table stands with its indexes and constraints.
#[derive(Clone, Copy, PartialEq)]
pub enum Build {
    Done,
    /// The reconciler looks for missing objects once the table is synced.
    Due,
    Running,
}

pub struct TableState {
    pub build: Build,
    pub activity: Activity,
    /// What the table is waiting for, or is suspended by. It outlasts an attempt to run the table again.
    pub problem: Option<Problem>,
    /// How often the table has failed since it last made headway.
    pub failures: u32,
    /// False until new snapshots see every transaction that the stream has skipped for this table.
    pub may_copy: bool,
    /// How many of its chunks have begun and not ended. The stream may not write to it meanwhile.
    pub(super) open_chunks: usize,
    /// Whether its target table has yet to get its key. The stream may not write to it until then.
    pub(super) lacks_key: bool,
    /// Whether a table that it refers to, directly or not, is held or catching up. The parent rows on
    /// the target are out of date then, so this table's changes are deferred too.
    pub(super) has_held_ancestor: bool,
    /// How many rows the pipeline has deleted in this session, and how many of them the cursor's
    /// `target_rows` does not allow for yet.
    pub deleted_rows: i64,
    pub unrecorded_deletes: i64,
    /// The version that is written now.
    pub version: u32,
    /// The table's sweep covers the changes that were decoded for a version before this one.
    pub(super) first_version: u32,
    pub(super) keys: DeferredKeys,
    pub(super) postponed: PostponedChanges,
}

impl TableState {
    pub(super) fn new() -> Self {
        Self {
            activity: Activity::Held { until: None },
            build: Build::Done,
            problem: None,
            failures: 0,
            may_copy: true,
            open_chunks: 0,
            lacks_key: false,
            has_held_ancestor: false,
            deleted_rows: 0,
            unrecorded_deletes: 0,
            version: 0,
            first_version: 0,
            keys: DeferredKeys::default(),
            postponed: PostponedChanges::default(),
        }
    }

    pub(super) fn running() -> Self {
        Self { activity: Activity::Running { since: Instant::now() }, ..Self::new() }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.activity, Activity::Running { .. })
    }

    pub(super) fn takes_changes(&self) -> bool {
        self.is_writable() && self.open_chunks == 0
    }

    /// Whether nothing but its own chunks can be in the way of a write.
    pub fn is_writable(&self) -> bool {
        self.is_running() && !self.lacks_key && !self.has_held_ancestor
    }

    /// Whether its sweep has only been waiting for the stream, which is at `position` now.
    pub fn has_caught_up(&self, cursor: &TableCursor, position: &impl Position) -> Result<bool> {
        let Sweep::CatchingUp { until } = &cursor.sweep else { return Ok(false) };
        Ok(self.is_settled() && position.covers(&until.parse()?))
    }

    pub fn is_blocked(&self) -> bool {
        self.problem.as_ref().is_some_and(|problem| problem.reason == Reason::Blocked)
    }

    /// Whether the table is running, and has no row left to refetch.
    pub fn is_settled(&self) -> bool {
        self.is_running() && self.keys.is_empty()
    }

    /// Whether the cursor will soon have no room for more deferred keys.
    pub fn has_many_keys(&self) -> bool {
        self.keys.bytes() > MAX_STORED_BYTES / 2 || self.keys.has_overflowed
    }

    pub fn has_failed(&self) -> bool {
        self.failures > 0 || self.problem.is_some()
    }

    pub(super) fn hold(&mut self, retry: Retry) {
        let until = match retry {
            Retry::Now => Some(Instant::now()),
            Retry::Later => {
                let delay = retry_delay(FIRST_DELAY, self.failures);
                self.failures += 1;
                Some(Instant::now() + delay)
            }
            Retry::AtNextPoll => None,
        };
        self.activity = Activity::Held { until };
        self.postponed.take();
    }

    pub(super) fn set_held_ancestor(&mut self, has_one: bool) {
        self.has_held_ancestor = has_one;
        if has_one {
            self.postponed.take();
        } else if self.is_writable() {
            self.keys.has_overflowed = false;
        }
    }

    pub(super) fn resume(&mut self, table: &Table, starts_over: bool) {
        self.activity = Activity::Running { since: Instant::now() };
        self.version = table.version;
        self.lacks_key = table.target.lacks_key();
        self.keys.has_overflowed = false;
        if starts_over {
            self.first_version = table.version;
        }
    }
}

/// What a table's cursor has yet to be told, apart from its keys.
#[derive(Default)]
pub struct Note {
    pub edits: Vec<TableEdit>,
    pub needs_prune: bool,
    pub needs_resync: bool,
}

/// How long a table or a view waits for its next try, after this many earlier failures.
pub fn retry_delay(first: Duration, failures: u32) -> Duration {
    MAX_DELAY.min(first * 2u32.pow(failures.min(10)))
}
