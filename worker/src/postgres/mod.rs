//! All that is particular to PostgreSQL, as a source and as a target.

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

pub use source::Source;
pub use target::Target;

const DIALECT: &str = "PostgreSQL";
