//! The cutover, which ends a migration. A rollback is the cutover of the reverse replication.
//!
//! Up to the commit that seals the checkpoint, a crash only means waiting again. After that commit
//! nothing is ever replicated in this direction again, whatever the spec says.

mod constraints;
mod drain;
mod finish;

pub use constraints::validate_constraints;
pub use drain::drain;
pub use finish::{finish, watch_reverse_readiness};
