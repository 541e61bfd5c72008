//! Runs a pipeline. Start reading here.
//!
//! A session (`session.rs`) plans the pipeline, fences the target, provisions both databases, and then
//! hands over to the event loop (`event_loop.rs`), which applies the stream and runs the copy.
//!
//! A table that changes or fails is held, and the reconciler (`reconcile`) prepares it again while the
//! others go on. Any other failure ends the session. The next session (`retry.rs`) starts again from the
//! checkpoint in the target, as a worker that was killed does too.

mod changelog;
mod cutover;
mod event_loop;
mod reconcile;
mod retry;
mod session;
#[cfg(test)]
mod simulation;
mod tasks;
mod views;

pub use cutover::validate_constraints;
pub use retry::replicate;
