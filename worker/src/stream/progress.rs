//! How far the applier has come.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::connector::Position;
use crate::model::{Change, TableId};

const CHECK_INTERVAL: Duration = Duration::from_millis(10);

pub struct StreamProgress<P> {
    position: RefCell<P>,
    /// How many changes have been applied since the status last asked.
    uncounted_changes: Cell<u64>,
    /// From the commit on the source to the commit on the target, for the last batch.
    delay: Cell<Duration>,
    last_change: RefCell<Option<LastChange>>,
}

#[derive(Clone, PartialEq)]
pub struct LastChange {
    pub received_at: Instant,
    pub table: TableId,
}

impl<P: Position> StreamProgress<P> {
    pub fn new(position: P) -> Self {
        Self {
            position: RefCell::new(position),
            uncounted_changes: Cell::default(),
            delay: Cell::default(),
            last_change: RefCell::default(),
        }
    }

    /// The target has every change up to this position. It may be ahead of the checkpoint, over a
    /// stretch of the log that had nothing to write.
    pub fn position(&self) -> P {
        self.position.borrow().clone()
    }

    /// Returns once the target has every change up to `position`.
    pub async fn wait_for(&self, position: &P) {
        while !self.position.borrow().covers(position) {
            sleep(CHECK_INTERVAL).await;
        }
    }

    /// The newest change that the applier has taken up, whether or not it is committed yet.
    pub fn last_change(&self) -> Option<LastChange> {
        self.last_change.borrow().clone()
    }

    pub(super) fn note_received(&self, changes: &[Change]) {
        if let Some(change) = changes.last() {
            let last = LastChange { received_at: Instant::now(), table: change.table.clone() };
            self.last_change.replace(Some(last));
        }
    }

    pub(super) fn note_applied(
        &self,
        position: P,
        changes: usize,
        committed_at: Option<std::time::Instant>,
    ) {
        self.position.replace(position);
        self.uncounted_changes.update(|count| count + changes as u64);
        self.delay.set(committed_at.map_or(Duration::ZERO, |time| time.elapsed()));
    }

    pub(super) fn take_change_count(&self) -> u64 {
        self.uncounted_changes.take()
    }

    pub(super) fn delay(&self) -> Duration {
        self.delay.get()
    }

    pub(super) fn clear_delay(&self) {
        self.delay.set(Duration::ZERO);
    }
}
