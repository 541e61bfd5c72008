//! Following schema changes, and replicating schemas that other people designed.

mod changes;
mod postgres_changes;
mod third_party;
