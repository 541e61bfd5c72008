//! Everything that is specific to PostgreSQL, as a source and as a target.
//!
//! `source` and `target` implement the engine's traits. The other modules serve both sides.

mod arrays;
mod catalog;
mod connect;
mod error;
mod keys;
mod kinds;
mod links;
mod sequences;
mod source;
mod sql;
mod target;
mod types;
mod version;

pub use source::Source;
pub use target::Target;

const DIALECT: &str = "PostgreSQL";
