//! Streaming changes from the source's log to the target.

mod keys;
mod row_changes;
mod unlogged_changes;
