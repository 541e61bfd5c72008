//! Splits tables into chunks of keys, and paces them. Both the copy and `verify` read tables this way.

mod ranges;
mod scheduler;
mod throttle;
mod wide_rows;

pub use ranges::Ranges;
pub use scheduler::{Chunk, ChunkScheduler, Pass};
pub use throttle::Throttle;
pub use wide_rows::{Admission, Permit, WideRows};
