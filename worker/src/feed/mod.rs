//! A Feed: serves each client its own rows of a change log's tables, and then their changes.
//!
//! ```text
//! http -> auth, admission -> events or electric -> snapshot, replay -> outbox -> the client
//!                                    ^
//! the log -> tail -> hub ------------'
//! ```
//!
//! A stream is always at some position of the log. It gets to one by a snapshot, moves on by a replay, and once it is
//! level with the hub, the hub delivers to it. Whatever disturbs that, the hub only lets go of the stream at a known
//! position, and the stream's own task finds its way back. Everything runs on one thread.

mod admission;
mod auth;
mod budget;
mod change;
mod check;
mod connection;
mod electric;
mod encode;
mod events;
#[cfg(test)]
mod fuzz;
mod http;
mod hub;
mod metrics;
mod monitor;
mod outbox;
mod pool;
mod refusal;
mod replay;
mod request;
mod response;
mod serve;
mod shapes;
mod snapshot;
mod state;
mod subscribers;
mod subscription;
mod tail;

pub use budget::Budget;
pub use check::check;
pub use metrics::Metrics;
pub use serve::{Assigned, serve};
