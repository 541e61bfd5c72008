//! Runs a pipeline. Start reading here.
//!
//! A session (`session.rs`) plans the pipeline, fences the target, provisions both databases, and then
//! hands over to the event loop (`event_loop.rs`), in which the stream and the copy take turns.
//!
//! Any failure ends the session, and so does any change of a table's definition. The next session
//! (`retry.rs`) starts again from the checkpoint in the target. So there is one recovery path, and a
//! worker that was killed takes it too.

mod catalog_watch;
mod cutover;
mod event_loop;
mod retry;
mod session;
#[cfg(test)]
mod simulation;
mod tasks;

pub use retry::replicate;
