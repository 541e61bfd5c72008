//! Logs, traces, metrics and probes, set up the same way for the operator and the worker.

mod logs;
mod server;
mod traces;

pub use logs::{LogFormat, start};
pub use server::serve;
pub use traces::Traces;
