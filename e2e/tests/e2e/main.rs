//! Penstock's behaviour on real servers. The tests are one program, so that they share servers.

mod connections;
mod copy;
mod edits;
mod filters;
mod histories;
mod mysql_target;
mod operator;
mod ownership;
mod pods;
mod positions;
mod refusals;
mod stream;
mod targets;
mod terminal;
mod types;

/// An expression for text that is too large, and too random, to stay inside its row.
const LARGE: &str =
    "(SELECT string_agg(md5(random()::text || part), '') FROM generate_series(1, 200) AS part)";
