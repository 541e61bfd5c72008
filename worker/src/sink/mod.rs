//! A Sink: delivers the rows of a change log or a history to a receiver, at least once and in order for each key.
//!
//! ```text
//! log (changelog or history) -> pages -> deliver -> receiver (webhook, kafka or stdout)
//!                                           '-> progress -> the state ConfigMap
//! ```
//!
//! A page is some changes and the cursor after them. The cursor moves only once the receiver has accepted the whole
//! page, and the next page is not begun until then. No transaction is open on the database while a receiver is waited for.

mod backoff;
mod change;
mod changelog;
mod check;
mod debezium;
mod deliver;
mod history;
mod id;
mod kafka;
mod log;
mod metrics;
mod page;
mod progress;
mod receiver;
mod request;
mod selection;
mod tls;
mod webhook;

pub use check::check;
pub use deliver::deliver;
pub use metrics::Metrics;
pub use progress::Progress;
