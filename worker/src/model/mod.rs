//! Cells, changes and table plans: what the engine and the databases share.

mod alike;
mod change;
mod claims;
pub mod condition;
mod endpoint;
mod fit;
mod generator;
mod inventory;
mod json;
mod kind;
mod limit;
mod links;
mod mask;
mod mirror;
mod name;
mod pattern;
#[cfg(test)]
mod pinned;
mod plan;
mod problems;
mod row;
pub mod schema;
mod stamps;
mod table;
mod url;

pub use change::{Action, Change, Origin, Segment};
pub use claims::{TableClaim, rival_claims};
pub use endpoint::{Endpoint, Endpoints};
pub use fit::Fit;
pub use generator::{Generator, Method, Sequence};
pub use inventory::{Inventory, Listed, Role};
pub use json::put_object;
pub use kind::Kind;
pub use limit::Limit;
pub use links::{Links, Upstream};
pub use mask::MaskKey;
pub use mirror::Mirror;
pub use name::Name;
pub use pattern::Pattern;
pub use penstock_crds::Side;
pub use plan::{Entry, Filter, HISTORY_COLUMNS, Plan};
pub use problems::{Checked, Problems};
pub use row::{Cell, Encoding, Row, RowBuffer, put_line};
pub use schema::{Alteration, ColumnMapping, Renames};
pub use table::{
    Cascade, Column, MoneyLocale, Part, Shape, SourceTable, TargetTable, UniqueKey, ValueType,
};

pub type Result<T> = std::result::Result<T, penstock_crds::Problem>;

/// The remedy for a deadlock, on any database.
pub const DEADLOCK: &str = "Nothing to do: the server has ended the deadlock, and the worker tries again. If it keeps happening, find the other session that locks the pipeline's tables.";

/// A short digest that is the same in every release, so it may be stored.
pub fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).expect("digests are taken of plain data");
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, &json).as_ref()[..6])
}

/// Whether `many` is `few` with items added, and none moved.
pub fn is_subsequence<T: PartialEq>(few: &[T], many: &[T]) -> bool {
    let mut many = many.iter();
    few.iter().all(|item| many.any(|other| other == item))
}

/// Sixteen random hex digits.
pub fn random_token() -> String {
    let random = ring::rand::generate::<[u8; 8]>(&ring::rand::SystemRandom::new());
    hex::encode(random.expect("the system has a source of randomness").expose())
}
