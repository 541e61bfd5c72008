//! Real servers and black-box handles on Penstock, for the tests, the demo and the benchmark.
//! Everything here panics on failure, saying what it saw.
//!
//! A test usually starts from a [`Pair`] or a [`Link`], runs SQL through [`Store`], starts a
//! [`Worker`], and waits for the result with [`await_that`].

mod backfill;
mod certificates;
mod cluster;
mod collector;
mod feed;
mod host;
mod json_rows;
mod link;
mod mysql;
mod pair;
mod postgres;
mod relay;
mod restart;
mod reversible;
mod scrape;
mod shared_servers;
mod sink;
mod store;
pub mod tpch;
mod views;
mod wait;
mod worker;

pub use backfill::Backfill;
pub use certificates::{SIGNED, certificate};
pub use cluster::Cluster;
pub use collector::Collector;
pub use feed::{Answer, Client, Event, Feed, Issuer, Replica, SigningKey, token};
pub use host::{
    Process, checkout, first_release, free_port, installed, output, program, released_program, tool,
};
pub use link::Link;
pub use mysql::{MysqlDatabase, MysqlServer};
pub use pair::Pair;
pub use relay::Relay;
pub use restart::{Restart, Stop};
pub use reversible::reversible;
pub use scrape::{metric, scrape};
pub use sink::{Broker, Consumer, KafkaMessage, Reply, Request, Sink, Webhook};
pub use store::{Engine, Store};
pub use views::View;
pub use wait::{await_that, await_value};
pub use worker::{Finished, Worker};

pub use self::postgres::{Database, Pooler, Server};
