//! Takes changes from the source's log to the target.
//!
//! A connector decodes the log into the `buffer`. The `applier` takes a batch from there, has it
//! filtered and merged (`batch/`) and written (`apply/`), and commits it (`checkpoint/`).

mod applier;
mod buffer;
mod expiry;
mod lag;
mod progress;

pub use applier::Applier;
pub use buffer::{BUFFER_BYTES, ChangeBuffer};
pub use expiry::HistoryExpiry;
pub use lag::report_progress;
pub use progress::StreamProgress;
