//! Feeds: what their clients get, and what they must not.

mod access;
mod browser;
mod check;
mod delivery;
mod electric;
mod in_cluster;
mod load;
mod tokens;
