//! Everything that is specific to PostgreSQL, as a source and as a target.
//!
//! `source` and `destination` implement the engine's traits. The other modules serve both sides.

mod arrays;
mod backfill;
mod catalog;
pub mod changelog;
mod checksums;
mod connect;
mod destination;
mod error;
mod keys;
mod kinds;
mod links;
mod locks;
mod objects;
mod sequences;
mod source;
mod sql;
mod types;
mod version;

pub use backfill::Backfiller;
pub use destination::Target;
pub use source::Source;

pub struct Engine;

impl crate::connector::Engine for Engine {
    type Source = Source;
    type Target = Target;
}
