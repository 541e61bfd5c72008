//! Appends each commit's difference to the change log, in that same transaction.
//!
//! The writer notes the keys that it writes. Before it commits, it reads those rows, and so does a second session,
//! which still sees them as they were. So the log has net changes, and a replayed write adds nothing. One lock is
//! held from then until the commit has ended, which makes the rows visible in the order of `seq`.

mod difference;
mod entries;
mod log;
mod setup;
mod states;
mod touched;
mod upkeep;

pub use difference::ViewChange;
pub use log::{ChangeLog, Commit};
pub use setup::{check, end_others, open};
pub use states::LoggedView;
pub use touched::Touched;
