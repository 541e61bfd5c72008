//! The control tables, in which the target keeps each pipeline's checkpoint and its tables' cursors.

mod fence;
mod read;
mod schema;

pub use fence::Fence;
pub use read::{claims, read};
pub use schema::{PIPELINES, TABLES, locate};
