//! Real servers and black-box handles on Penstock, for the tests, the demo and the benchmark.
//! Everything here panics on failure, saying what it saw.

mod certificates;
mod cluster;
mod collector;
mod database;
mod host;
mod mysql;
mod pair;
mod pooler;
mod relay;
mod restart;
mod scrape;
mod server;
mod store;
mod wait;
mod worker;

pub use certificates::{SIGNED, certificate};
pub use cluster::Cluster;
pub use collector::Collector;
pub use database::Database;
pub use host::{Process, checkout, free_port, installed, output, program, released_program, tool};
pub use mysql::{MysqlDatabase, MysqlServer};
pub use pair::{Link, Pair};
pub use pooler::Pooler;
pub use relay::Relay;
pub use restart::{Restart, Stop};
pub use scrape::{metric, scrape};
pub use server::Server;
pub use store::{Engine, Store};
pub use wait::{await_that, await_value};
pub use worker::{Finished, Worker};
