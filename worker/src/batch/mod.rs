//! Turns the stream's changes into the writes of one target transaction.
//!
//! The router applies the filter, and hands each change to the batch for its table's mode: `keyed`
//! merges changes by key, `keyless` counts copies of rows, and `history` records every change.

mod history;
mod history_row;
mod keyed;
mod keyless;
mod router;
mod selected;

pub use history::HistoryWrites;
pub use keyed::KeyedWrites;
pub use keyless::KeylessWrites;
pub use router::{ChangeRouter, Writes};
