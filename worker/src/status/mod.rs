//! What the worker tells the outside world: progress, problems, Events and slot health.
//!
//! The engine writes to a [`StatusReporter`]. The state store saves its snapshot for the operator, and
//! the terminal and the metrics read it too.

mod coverage;
mod health;
mod notices;
mod reporter;
mod snapshot;

pub use coverage::{Coverage, Skipped};
pub use health::{recall_capture, watch_health, withdraw_harmed_tables};
pub use reporter::{StatusReporter, is_under_way};
pub use snapshot::StatusSnapshot;
