//! The streams that are level with the hub, by topic, and the events that are on their way to them.
//!
//! A change costs one lookup for each of its topics, however many streams there are. It is encoded once for a topic,
//! and all of that topic's streams share the bytes.

use std::cell::Cell;
use std::rc::Rc;

use foldhash::HashMap;
use tokio::sync::Notify;

use super::budget::Budget;
use super::change::{Change, Movement};
use super::encode::{Protocol, commit_event};
use super::outbox::Outbox;
use super::subscription::{Role, Subscription, Topic};
use crate::model::changelog::LogPosition;

/// If one commit has more for a topic, or for all together, their streams read it from the log at their own pace.
const MAX_TOPIC_BYTES: usize = 1 << 20;
const MAX_STAGED_BYTES: usize = 8 << 20;

pub struct Subscriber {
    pub subscriptions: Rc<[Subscription]>,
    /// Where its events go, and its fingerprint. Without these, it is let go of as soon as there is any change for it.
    delivery: Option<(Rc<Outbox>, Rc<str>)>,
    /// The position up to which it had everything when it was let go of.
    released_at: Cell<Option<LogPosition>>,
    released: Notify,
    /// Whether it has events that no commit event has followed yet.
    awaits_commit: Cell<bool>,
}

impl Subscriber {
    pub fn new(
        subscriptions: Rc<[Subscription]>,
        delivery: Option<(Rc<Outbox>, Rc<str>)>,
    ) -> Rc<Self> {
        Rc::new(Self {
            subscriptions,
            delivery,
            released_at: Cell::new(None),
            released: Notify::new(),
            awaits_commit: Cell::new(false),
        })
    }

    fn release(&self, position: LogPosition) {
        if self.released_at.get().is_none() {
            self.released_at.set(Some(position));
            self.released.notify_one();
        }
    }

    pub fn released_at(&self) -> Option<LogPosition> {
        self.released_at.get()
    }

    pub async fn released(&self) -> LogPosition {
        loop {
            match self.released_at.get() {
                Some(position) => return position,
                None => self.released.notified().await,
            }
        }
    }
}

type Set = HashMap<*const Subscriber, Rc<Subscriber>>;

#[derive(Default)]
pub struct Subscribers {
    all: Set,
    by_topic: HashMap<Topic, Set>,
    /// The events since the last published position. A topic has `None` once its streams have all been let go of.
    staged: HashMap<Topic, Option<Staged>>,
    staged_bytes: usize,
}

#[derive(Default)]
struct Staged {
    bytes: Vec<u8>,
    events: u64,
}

impl Subscribers {
    pub fn add(&mut self, subscriber: &Rc<Subscriber>) {
        self.all.insert(Rc::as_ptr(subscriber), subscriber.clone());
        for topic in subscriber.subscriptions.iter().flat_map(Subscription::topics) {
            self.by_topic
                .entry(topic.clone())
                .or_default()
                .insert(Rc::as_ptr(subscriber), subscriber.clone());
        }
    }

    pub fn remove(&mut self, subscriber: &Rc<Subscriber>) {
        self.all.remove(&Rc::as_ptr(subscriber));
        for topic in subscriber.subscriptions.iter().flat_map(Subscription::topics) {
            if let Some(set) = self.by_topic.get_mut(topic) {
                set.remove(&Rc::as_ptr(subscriber));
                if set.is_empty() {
                    self.by_topic.remove(topic);
                }
            }
        }
    }

    /// Lets go of the streams that have such a subscription. They get none of what is staged.
    pub fn release(&self, published: LogPosition, is_affected: impl Fn(&Subscription) -> bool) {
        for subscriber in
            self.all.values().filter(|subscriber| subscriber.subscriptions.iter().any(&is_affected))
        {
            subscriber.release(published);
        }
    }

    /// `published` is the position up to which the streams have everything.
    pub fn stage(&mut self, change: &Change, published: LogPosition, budget: &Budget) {
        let mut fields = None;
        for effect in &change.effects {
            let Some(subscribers) = self.by_topic.get(&effect.topic) else { continue };
            if effect.role == Role::Access && effect.movement != Movement::Leaves {
                continue;
            }
            let slot =
                self.staged.entry(effect.topic.clone()).or_insert_with(|| Some(Staged::default()));
            let Some(staged) = slot else { continue };
            let has_room = staged.bytes.len() < MAX_TOPIC_BYTES
                && self.staged_bytes < MAX_STAGED_BYTES
                && budget.has_room_for(self.staged_bytes);
            if effect.role == Role::Access || !has_room {
                *slot = None;
                subscribers.values().for_each(|subscriber| subscriber.release(published));
                continue;
            }
            let before = staged.bytes.len();
            Protocol::Events.put_change(
                &effect.shape,
                effect.movement,
                fields.get_or_insert_with(|| change.fields()),
                &mut staged.bytes,
            );
            staged.events += 1;
            self.staged_bytes += staged.bytes.len() - before;
        }
    }

    /// Sends what is staged, which takes the streams from `published` to `position`. Returns how many events that was.
    pub fn publish(
        &mut self,
        published: LogPosition,
        position: LogPosition,
        budget: &Budget,
    ) -> u64 {
        let mut served = Vec::new();
        let mut deliveries = 0;
        self.staged_bytes = 0;
        for (topic, staged) in std::mem::take(&mut self.staged) {
            let (Some(Staged { bytes, events }), Some(subscribers)) =
                (staged, self.by_topic.get(&topic))
            else {
                continue;
            };
            let bytes = budget.count(bytes);
            for subscriber in
                subscribers.values().filter(|subscriber| subscriber.released_at().is_none())
            {
                match &subscriber.delivery {
                    Some((outbox, fingerprint))
                        if subscriber.awaits_commit.get() || !outbox.is_full() =>
                    {
                        if !subscriber.awaits_commit.replace(true) {
                            served.push((subscriber, outbox, fingerprint));
                        }
                        outbox.push(bytes.clone());
                        deliveries += events;
                    }
                    _ => subscriber.release(published),
                }
            }
        }
        for (subscriber, outbox, fingerprint) in served {
            subscriber.awaits_commit.set(false);
            outbox.push(commit_event(position, fingerprint));
        }
        deliveries
    }

    /// Forgets what is staged, and lets go of every stream.
    pub fn reset(&mut self, published: LogPosition) {
        self.staged.clear();
        self.staged_bytes = 0;
        self.release(published, |_| true);
    }
}
