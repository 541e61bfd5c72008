//! Receivers that keep what a Sink sends them.

use std::sync::{Arc, Mutex};

use penstock_e2e::{Broker, Consumer, Reply, Request, Webhook};

pub type Shared = Arc<Mutex<Consumer>>;

/// The consumer gets each request's changes, unless `refuse` gives a reply.
pub fn webhook(
    refuse: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> (Webhook, Shared) {
    let consumer = Shared::default();
    let own = consumer.clone();
    let webhook = Webhook::start(move |request| {
        refuse(request).unwrap_or_else(|| {
            let mut consumer = own.lock().unwrap();
            request.changes().iter().for_each(|change| consumer.apply(change));
            Reply::Status(204)
        })
    });
    (webhook, consumer)
}

/// A consumer that has read the whole topic.
pub fn consume(broker: &Broker, topic: &str) -> Consumer {
    let mut consumer = Consumer::default();
    broker
        .messages(topic)
        .iter()
        .filter_map(|message| message.to_change())
        .for_each(|change| consumer.apply(&change));
    consumer
}
