//! A pipeline resumes or stalls correctly after outages, failovers and lost positions.

mod database_failover;
mod lost_positions;
mod timeouts;
mod unflushed_commits;
