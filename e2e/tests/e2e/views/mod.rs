//! Views: their results under any writes, and what happens when they are edited, damaged or refused.

mod failures;
mod lifecycle;
mod queries;
mod results;
mod tpch;
