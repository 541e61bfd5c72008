//! Splits tables into chunks of keys, and paces them. Both the copy and `verify` read tables this way.

mod ranges;
mod scheduler;
mod throttle;

pub use ranges::Ranges;
pub use scheduler::{Chunk, ChunkScheduler, Pass};
pub use throttle::Throttle;
