//! Takes changes from the source's log to the target.
//!
//! A connector decodes the log into the `buffer`. The `applier` takes a batch from there, has it
//! filtered and merged (`batch/`) and written (`apply/`), and commits it (`checkpoint/`).

mod applier;
mod batch;
mod buffer;
mod cascade_trail;
mod catch_up;
mod expiry;
mod lag;
mod progress;
mod recovery;
mod report;
mod windows;
mod writes;

pub use applier::Applier;
pub use buffer::{BUFFER_BYTES, ChangeBuffer};
pub use catch_up::refetch_deferred_rows;
pub use expiry::HistoryExpiry;
pub use lag::report_progress;
pub use progress::StreamProgress;
pub use report::{report_tables, report_views};
pub use windows::{WINDOW_INTERVAL, WindowExpiry};
