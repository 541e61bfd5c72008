//! The work behind `penstock check` and `penstock cleanup`. The `cli` folder prints the results.

mod check;
mod cleanup;
mod dry_run;
mod rejected_row;
mod steps;

pub use check::{CheckReport, LastRun, check};
pub use cleanup::cleanup;
