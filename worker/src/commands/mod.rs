//! The work behind `penstock check`, `schema` and `cleanup`. The `cli` folder prints the results.

mod check;
mod cleanup;
mod dry_run;
mod rejected_row;
mod schema;
mod steps;
mod views;

pub use check::{CheckReport, LastRun, check};
pub use cleanup::{cleanup, end_reverse};
pub use schema::{Script, schema};
