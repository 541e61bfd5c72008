//! Code that several test modules share. A test module imports from here or from the
//! `penstock_e2e` library, and never from another test module.

#[macro_use]
mod pairings;

pub mod backfills;
pub mod chat;
mod cluster_pipeline;
mod copy;
pub mod history;
mod masking;
pub mod mysql_values;
mod pairs;
mod pods;
mod random_writes;
pub mod sinks;
mod slot_health;
mod sql;
pub mod tenants;

pub use cluster_pipeline::{CLUSTER, ClusterPipeline, OPERATOR, SERVER};
pub use copy::{interrupt_copy_and_finish, pretend_to_be_large};
pub use masking::{MASK_KEY, hash, hmac};
pub use pairs::{AnyPair, FromMysql, MYSQL_ENGINES, TABLE_T, from_mysql};
pub use pods::can_run_pods;
pub use random_writes::{
    assert_books_always_balance, assert_converges, seeds, write_through_kills,
};
pub use slot_health::{SMALL_WAL_LIMIT, await_health, fill_segments};
pub use sql::{LARGE_TEXT, large_literal};
