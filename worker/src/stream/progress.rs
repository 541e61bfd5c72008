//! How far the applier has come.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::connector::Position;
use crate::model::{Change, TableId, Tables};

const CHECK_INTERVAL: Duration = Duration::from_millis(10);

pub struct StreamProgress<P> {
    position: RefCell<P>,
    /// How many changes have been applied since the status last asked.
    uncounted_changes: Cell<u64>,
    /// From the commit on the source to the commit on the target, for the last batch.
    delay: Cell<Duration>,
    last_change: RefCell<Option<LastChange>>,
    last_write: RefCell<Option<LastChange>>,
}

#[derive(Clone, PartialEq)]
pub struct LastChange {
    pub received_at: Instant,
    pub table: TableId,
}

impl LastChange {
    fn now(table: &TableId) -> Self {
        Self { received_at: Instant::now(), table: table.clone() }
    }
}

impl<P: Position> StreamProgress<P> {
    pub fn new(position: P) -> Self {
        Self {
            position: RefCell::new(position),
            uncounted_changes: Cell::default(),
            delay: Cell::default(),
            last_change: RefCell::default(),
            last_write: RefCell::default(),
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

    /// The same, without the changes that leave a subset as it is. Other tenants go on writing during a cutover.
    pub fn last_write(&self) -> Option<LastChange> {
        self.last_write.borrow().clone()
    }

    pub(super) fn note_received(&self, changes: &[Change], tables: &Tables) {
        if let Some(change) = changes.last() {
            self.last_change.replace(Some(LastChange::now(&change.table)));
        }
        let is_sure_to_count = |change: &&Change| {
            tables.find(&change.table).is_none_or(|table| !tables.is_subset(table))
        };
        if let Some(change) = changes.iter().rfind(is_sure_to_count) {
            self.note_write(&change.table);
        }
    }

    pub(super) fn note_write(&self, table: &TableId) {
        self.last_write.replace(Some(LastChange::now(table)));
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
