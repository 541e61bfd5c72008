//! Commits rows together with the pipeline's checkpoint, and keeps other workers from doing so.
//!
//! Every target transaction is committed in `checkpointer.rs`.

mod checkpointer;
mod committed;
pub mod cursor;
mod fence;

pub use checkpointer::{Checkpointer, amend};
pub use fence::{checkpoint_removed, keep_heartbeat, wait_for_other_owner};
