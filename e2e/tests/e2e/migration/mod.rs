//! Complete migrations: the target's schema, the reverse replication and the rollback.

mod in_cluster;
mod left_out;
mod shop;
mod type_rules;
mod way_back;
mod whole_path;
