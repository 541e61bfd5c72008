//! The log as this replica has read it: its position, the tables' states there, and the most recent changes.

use std::cell::{Cell, Ref, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use penstock_crds::{Document, FeedSpec, Problem, Reason};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::budget::Budget;
use super::change::Change;
use super::metrics::Metrics;
use super::refusal::Refusal;
use super::shapes::{LoggedTables, Shape, Shapes};
use super::subscribers::{Subscriber, Subscribers};
use super::subscription::Subscription;
use crate::model::Result;
use crate::model::changelog::{LogAction, LogEntry, LogPosition, LogState, LoggedTable};
use crate::postgres::changelog::Overview;

/// A stream that resumes within this much of the log is served from memory.
const RECENT_BYTES: usize = 12 << 20;
/// How long a request waits for the hub to get as far as the database.
const MAX_WAIT: Duration = Duration::from_secs(5);

pub struct Hub {
    spec: RefCell<Rc<FeedSpec>>,
    shapes: RefCell<Rc<Shapes>>,
    tables: RefCell<LoggedTables>,
    /// The subscribers have everything up to here.
    position: Cell<LogPosition>,
    /// Whether entries after `position` have been taken in. No stream can join then, because it would miss those.
    is_mid_commit: Cell<bool>,
    /// Rises when the hub starts over. A position from before may be one of another log. It is 0 until the first start.
    epoch: Cell<u64>,
    published: Notify,
    recent: RefCell<Recent>,
    subscribers: RefCell<Subscribers>,
    budget: Budget,
    metrics: Metrics,
}

#[derive(Default)]
struct Recent {
    /// It has every change that matters to a shape after this `seq`.
    after: i64,
    changes: VecDeque<Rc<Change>>,
    bytes: usize,
}

/// Keeps a stream among the subscribers until it is dropped.
pub struct Joined<'a> {
    hub: &'a Hub,
    pub subscriber: Rc<Subscriber>,
}

impl Drop for Joined<'_> {
    fn drop(&mut self) {
        self.hub.subscribers.borrow_mut().remove(&self.subscriber);
    }
}

impl Joined<'_> {
    /// The position up to which the stream has everything.
    pub fn position(&self) -> LogPosition {
        self.subscriber.released_at().unwrap_or(self.hub.position())
    }
}

/// What the tail does.
impl Hub {
    pub fn new(spec: Rc<FeedSpec>, budget: Budget, metrics: Metrics) -> Self {
        Self {
            spec: spec.into(),
            shapes: RefCell::default(),
            tables: RefCell::default(),
            position: Cell::default(),
            is_mid_commit: Cell::new(false),
            epoch: Cell::new(0),
            published: Notify::new(),
            recent: RefCell::default(),
            subscribers: RefCell::default(),
            budget,
            metrics,
        }
    }

    /// Starts over at the end of the log. The hub stays mid-commit, while it is given the changes after `recent_after`.
    pub fn restart(&self, Overview { head, tables }: Overview, recent_after: i64) {
        self.subscribers.borrow_mut().reset(self.position());
        self.epoch.update(|epoch| epoch + 1);
        self.position.set(head);
        self.is_mid_commit.set(true);
        self.tables.replace(tables);
        self.recent.replace(Recent { after: recent_after, ..Recent::default() });
        self.compile();
    }

    /// Lets go of the streams whose shapes have been edited.
    pub fn set_spec(&self, spec: Rc<FeedSpec>) {
        let is_edited = self.spec.replace(spec.clone()).shapes != spec.shapes;
        if is_edited {
            self.recent.replace(Recent { after: self.position().seq, ..Recent::default() });
            self.compile();
        }
    }

    fn compile(&self) {
        let shapes = Rc::new(Shapes::compile(&self.spec(), &self.tables.borrow()));
        self.subscribers
            .borrow()
            .release(self.position(), |subscription| !shapes.has(&subscription.shape));
        self.shapes.replace(shapes);
    }

    /// Takes in the next entry of the log, or an old one for the recent changes. Nothing is sent until [`Self::publish`].
    pub fn take_in(&self, entry: LogEntry) -> Result<()> {
        self.is_mid_commit.set(true);
        let is_new = entry.position.seq > self.position().seq;
        if !matches!(entry.action, LogAction::Insert | LogAction::Update | LogAction::Delete) {
            return if is_new { self.take_in_marker(entry) } else { Ok(()) };
        }
        let Some(change) = Change::route(entry, &self.shapes()) else { return Ok(()) };
        if is_new {
            self.metrics.changes.inc();
            self.subscribers.borrow_mut().stage(&change, self.position(), &self.budget);
        }
        let recent = &mut *self.recent.borrow_mut();
        recent.bytes += change.weight();
        recent.changes.push_back(change.into());
        while let Some(oldest) = recent.changes.pop_front_if(|_| recent.bytes > RECENT_BYTES) {
            recent.bytes -= oldest.weight();
            recent.after = oldest.position.seq;
        }
        Ok(())
    }

    fn take_in_marker(&self, LogEntry { action, table: name, record, .. }: LogEntry) -> Result<()> {
        let table = LoggedTable::decode(&record).map_err(|error| {
            Reason::StateUnreadable.at(format!("the change log's marker for {name}"), error)
        })?;
        self.tables.borrow_mut().insert(name.clone(), table);
        let shapes = self.shapes();
        if shapes.by_table.contains_key(&name) {
            // A table that is only shown may fall behind. One that is required may then lack a revocation.
            self.subscribers.borrow().release(self.position(), |Subscription { shape, .. }| {
                shape.requires.as_ref().is_some_and(|requires| requires.table == name)
                    || (action != LogAction::Status && shape.rows.table == name)
            });
        }
        let is_mentioned = shapes
            .table_names
            .iter()
            .any(|mentioned| name.contains(&mentioned.replace('"', "\"\"")));
        if is_mentioned && matches!(action, LogAction::Pause | LogAction::Snapshot) {
            self.compile();
        }
        Ok(())
    }

    /// Sends what has been taken in. `position` is the end of a commit.
    pub fn publish(&self, position: LogPosition) {
        let deliveries =
            self.subscribers.borrow_mut().publish(self.position(), position, &self.budget);
        self.metrics.deliveries.inc_by(deliveries);
        self.position.set(position);
        self.is_mid_commit.set(false);
        self.published.notify_waiters();
    }
}

/// What the streams do.
impl Hub {
    pub fn spec(&self) -> Rc<FeedSpec> {
        self.spec.borrow().clone()
    }

    pub fn shapes(&self) -> Rc<Shapes> {
        self.shapes.borrow().clone()
    }

    pub fn position(&self) -> LogPosition {
        self.position.get()
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.get()
    }

    pub fn is_mid_commit(&self) -> bool {
        self.is_mid_commit.get()
    }

    /// Returns once the hub is at the end of a commit, at `seq` or later. That holds until the caller next waits.
    pub async fn reach(&self, seq: i64) -> Result<(), Refusal> {
        while self.is_mid_commit() || self.position().seq < seq {
            timeout(MAX_WAIT, self.published.notified())
                .await
                .map_err(|_| Refusal::unavailable("This replica is behind the change log."))?;
        }
        Ok(())
    }

    fn table(&self, name: &str) -> Option<Ref<'_, LoggedTable>> {
        Ref::filter_map(self.tables.borrow(), |tables| tables.get(name)).ok()
    }

    /// Fails while nothing of the shape may be sent.
    pub fn check_ready(&self, shape: &Shape) -> Result<(), Problem> {
        let not_ready =
            |detail: String| Err(Reason::TableNotReady.at(format!("shape {}", shape.name), detail));
        if let Some(paused) = shape
            .selections()
            .find(|one| !self.table(&one.table).is_some_and(|table| table.is_logged()))
        {
            return not_ready(format!(
                "the pipeline is copying, altering or masking {}",
                paused.table
            ));
        }
        match &shape.requires {
            Some(requires)
                if self
                    .table(&requires.table)
                    .is_some_and(|table| table.state != LogState::Synced) =>
            {
                not_ready(format!(
                    "{} is not synced, so access cannot be confirmed",
                    requires.table
                ))
            }
            _ => Ok(()),
        }
    }

    /// Whether the log has every change of the shape's tables after `seq`.
    pub fn has_logged_since(&self, shape: &Shape, seq: i64) -> bool {
        shape.selections().all(|one| self.table(&one.table).is_some_and(|table| table.since <= seq))
    }

    /// Whether the shape has been ready ever since `seq`, which the hub has reached.
    pub fn was_ready_at(&self, shape: &Shape, seq: i64) -> bool {
        self.shapes.borrow().has(shape)
            && self.check_ready(shape).is_ok()
            && self.has_logged_since(shape, seq)
            && shape.requires.iter().all(|requires| {
                self.table(&requires.table).is_some_and(|table| table.marked_at <= seq)
            })
    }

    /// Returns the changes after `seq` in any of the subscriptions' topics, or `None` if some are no longer in memory.
    pub fn recent(&self, seq: i64, subscriptions: &[Subscription]) -> Option<Vec<Rc<Change>>> {
        let recent = self.recent.borrow();
        let topics = Vec::from_iter(subscriptions.iter().flat_map(Subscription::topics));
        let later = recent
            .changes
            .range(recent.changes.partition_point(|change| change.position.seq <= seq)..);
        let is_wanted = |change: &&Rc<Change>| {
            change.effects.iter().any(|effect| topics.contains(&&effect.topic))
        };
        (recent.after <= seq).then(|| later.filter(is_wanted).cloned().collect())
    }

    /// The stream has to be at the hub's position.
    pub fn join(&self, subscriber: Rc<Subscriber>) -> Joined<'_> {
        self.subscribers.borrow_mut().add(&subscriber);
        Joined { hub: self, subscriber }
    }
}
