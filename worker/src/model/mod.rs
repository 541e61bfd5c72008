//! Cells, changes and table plans: what the engine and the databases share.

mod alike;
mod change;
pub mod condition;
mod endpoint;
mod fit;
mod json;
mod kind;
mod limit;
mod lineage;
mod mask;
mod mirror;
mod name;
mod pattern;
#[cfg(test)]
mod pinned;
mod plan;
mod row;
mod stamps;
mod table;
mod url;

pub use change::{Action, Change, Origin, Segment};
pub use endpoint::{Endpoint, Endpoints, Side};
pub use fit::Fit;
pub use json::put_object;
pub use kind::Kind;
pub use limit::Limit;
pub use lineage::{Lineage, Place, Renames};
pub use mask::MaskKey;
pub use mirror::Mirror;
pub use name::Name;
pub use pattern::Pattern;
pub use plan::{Entry, Filter, HISTORY_COLUMNS, Plan};
pub use row::{Cell, Encoding, Row, RowBuffer, put_line};
pub use table::{
    Alteration, Cascade, Column, Counter, Part, Shape, SourceTable, TargetTable, UniqueKey,
    ValueType,
};

pub type Result<T> = std::result::Result<T, penstock_crds::Problem>;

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
