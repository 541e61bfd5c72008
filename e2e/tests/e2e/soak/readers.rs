//! A Feed with its subscribers and a Sink with its receiver, which read a PostgreSQL target's change log.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use penstock_e2e::{Client, Database, Feed, Replica, Reply, Sink, Store, Worker, free_port, token};
use serde_json::json;

use super::bank::SECRET;
use super::endpoint::Endpoint;
use crate::support::sinks::{self, webhook};

const SHAPES: &str =
    "shapes: [{name: accounts, table: accounts}, {name: branches, table: branches},
    {name: stamps, table: stamps}, {name: letters, table: letters, columns: [id, zone]}]";
/// Each subscriber's shapes, with the rows that they stand for.
const SUBSCRIPTIONS: [[(&str, &str); 2]; 2] = [
    [("accounts", "TABLE accounts"), ("branches", "TABLE branches")],
    [("stamps", "TABLE stamps"), ("letters", "SELECT id, zone FROM letters")],
];
const DELIVERED: [&str; 3] = ["accounts", "stamps", "letters"];

pub struct Readers {
    feed: Feed,
    replica: Option<Replica>,
    port: u16,
    subscribers: [Arc<Mutex<Client>>; 2],
    sink: Sink,
    deliverer: Option<Worker>,
    consumer: sinks::Shared,
    is_refusing: Arc<AtomicBool>,
}

impl Readers {
    pub fn new(endpoint: &Endpoint, target: &Database) -> Self {
        let spec = format!("{}, {SHAPES}", Feed::AUTH);
        let mut feed = Feed::over(target, &spec);
        feed.url = endpoint.relayed(&feed.url);
        feed.set_spec(&spec);
        let port = free_port();

        let is_refusing = Arc::<AtomicBool>::default();
        let refuses = is_refusing.clone();
        let (receiver, consumer) = webhook(move |request| {
            assert!(!request.body.contains(SECRET), "a secret has reached the webhook");
            refuses.load(Ordering::Relaxed).then_some(Reply::Cut)
        });
        let sink = Sink::new(&feed.url, &format!("tables: {DELIVERED:?}, {}", receiver.spec("")));
        let subscribers = SUBSCRIPTIONS.map(|shapes| subscribe(port, &shapes));
        Self {
            feed,
            replica: None,
            port,
            subscribers,
            sink,
            deliverer: None,
            consumer,
            is_refusing,
        }
    }

    /// Kills the Feed's replica, if there is one, and starts another.
    pub fn replace_feed(&mut self) {
        if let Some(replica) = self.replica.take() {
            replica.worker.kill();
        }
        self.replica = Some(self.feed.start_at(self.port, ""));
    }

    pub fn replace_sink(&mut self) {
        if let Some(worker) = self.deliverer.take() {
            worker.kill();
        }
        self.deliverer = Some(self.sink.start());
    }

    /// The Feed's and the Sink's.
    pub fn processes(&self) -> [&Worker; 2] {
        [&self.replica.as_ref().unwrap().worker, self.deliverer.as_ref().unwrap()]
    }

    pub fn refuse_deliveries(&self, is_refusing: bool) {
        self.is_refusing.store(is_refusing, Ordering::Relaxed);
    }

    /// Fails while a subscriber or the receiver differs from the target.
    pub fn audit(&self, target: &dyn Store) -> Result<(), String> {
        for (subscriber, shapes) in self.subscribers.iter().zip(SUBSCRIPTIONS) {
            let subscriber = subscriber.lock().unwrap();
            for (shape, query) in shapes {
                subscriber
                    .difference(shape, target, query)
                    .map_err(|rows| format!("Feed: {rows}"))?;
            }
        }
        let mut consumer = self.consumer.lock().unwrap();
        for table in DELIVERED {
            let difference =
                consumer.difference(&format!("public.{table}"), target, &format!("TABLE {table}"));
            difference.map_err(|rows| format!("Sink: {rows}"))?;
        }
        consumer.changes.clear();
        Ok(())
    }
}

/// The client reads and reconnects on a thread of its own, for as long as anyone else has it.
fn subscribe(port: u16, shapes: &[(&str, &str)]) -> Arc<Mutex<Client>> {
    let shapes = shapes.iter().map(|(name, _)| json!({"name": name})).collect();
    let subscriber = Arc::new(Mutex::new(Client::new(shapes, &token(json!({"exp": u32::MAX})))));
    let weak = Arc::downgrade(&subscriber);
    thread::spawn(move || {
        while let Some(subscriber) = weak.upgrade() {
            let mut client = subscriber.lock().unwrap();
            if !client.has_ended() || client.try_connect(port).is_ok() {
                client.read();
                assert!(!client.has_been_sent(SECRET), "a secret has reached a subscriber");
                client.events.clear();
            }
            drop(client);
            thread::sleep(Duration::from_millis(100));
        }
    });
    subscriber
}
