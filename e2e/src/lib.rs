//! Real servers and black-box handles on Penstock, for the tests, the demo and the benchmark.
//! Everything here panics on failure, saying what it saw.

mod cluster;
mod database;
mod host;
mod pair;
mod server;
mod wait;
mod worker;

pub use cluster::Cluster;
pub use database::Database;
pub use host::{Process, checkout, output, program, tool};
pub use pair::Pair;
pub use server::Server;
pub use wait::{await_that, await_value};
pub use worker::{Finished, Worker};
