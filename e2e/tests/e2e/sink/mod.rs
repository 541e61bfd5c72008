//! Sinks: what their receivers get, and what happens when a receiver or the log fails.

mod histories;
mod in_cluster;
mod kafka;
mod receivers;
mod snapshots;
mod webhook;
