//! Real servers and black-box handles on Penstock, for the tests, the demo and the benchmark.
//! Everything here panics on failure, saying what it saw.

mod certificates;
mod cluster;
mod database;
mod host;
mod mysql;
mod pair;
mod server;
mod wait;
mod worker;

pub use certificates::{SIGNED, certificate};
pub use cluster::Cluster;
pub use database::Database;
pub use host::{Process, checkout, output, program, tool};
pub use mysql::{Flavour, MysqlDatabase, MysqlServer};
pub use pair::{Pair, Url};
pub use server::Server;
pub use wait::{await_that, await_value};
pub use worker::{Finished, Worker};
