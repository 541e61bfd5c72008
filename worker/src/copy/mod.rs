//! The sweep, which is both the initial copy and the resync: it makes a table match its spec, chunk by
//! chunk, while the stream runs.
//!
//! The fill pass walks the source's keys, and writes the rows that differ. If the target table had rows,
//! the prune pass then walks the target's keys, and deletes those that the source does not select. Where the
//! databases can compare checksums, the fill pass reads only the rows that may differ, and prunes as it goes.

mod copier;
mod fill;
mod keyless;
mod parents;
mod pending_keys;
mod prune;

pub use copier::Copier;
pub use fill::fill;
pub use pending_keys::tables_due_for_key;
