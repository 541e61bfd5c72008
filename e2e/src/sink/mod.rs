//! A Sink, its receivers, and a consumer that applies what they get.

mod broker;
mod consumer;
mod manifest;
mod webhook;

pub use broker::{Broker, KafkaMessage};
pub use consumer::Consumer;
pub use manifest::Sink;
pub use webhook::{Reply, Request, Webhook};
