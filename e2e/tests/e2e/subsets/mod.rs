//! Staging copies, tenant moves and shard merges: references, windows, realistic masks, expressions and scopes.

mod columns;
mod references;
mod refusals;
mod scopes;
mod windows;
