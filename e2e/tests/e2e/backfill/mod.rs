//! Backfills: every row once, and the application first.

mod exactly_once;
mod in_cluster;
mod refusals;
