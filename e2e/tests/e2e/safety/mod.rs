//! A pipeline harms neither the applications that use its databases nor other pipelines.

mod application_impact;
mod ownership;
mod replication_loops;
