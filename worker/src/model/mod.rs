//! The types that the engine and the connectors share. Nothing here reaches a database.
//!
//! A [`Plan`] says how one source table is replicated. Together with its target table it is a [`Table`],
//! which is the engine's unit of work, and which a [`TableId`] names.

pub mod backfill;
mod catalog;
mod change;
pub mod changelog;
mod checksums;
mod claims;
mod digest;
mod fault;
pub mod filter_text;
#[cfg(test)]
pub mod fixtures;
mod links;
mod moves;
mod name;
pub mod objects;
mod pattern;
mod plan;
mod problems;
pub mod schema;
mod scope;
mod service;
mod table;
mod table_id;
mod value;

pub use catalog::{
    Cascade, CodeObject, Column, Generator, Inventory, Method, MoneyLocale, Part, Relation,
    RelationKind, RowIndex, Sequence, Shape, SourceTable, TargetTable, UniqueKey, ValueType,
};
pub use change::{Action, Change, Origin, Segment};
pub use checksums::{Buckets, Checksums, Hashing};
pub use claims::Claims;
pub use digest::{digest, is_subsequence, random_token};
pub use fault::Fault;
pub use links::{Links, Upstream};
pub use moves::Moves;
pub use name::Name;
pub use pattern::Pattern;
pub use penstock_crds::Side;
pub use plan::{
    Entry, Expression, Filter, HISTORY_COLUMNS, LookupIndex, MaskKey, ParentKey, Plan, Reference,
    Relationship, Selection, TableMode, Window, put_json_string, put_object,
};
pub use problems::{Checked, DEADLOCK, Forever, Problems, Result};
pub use schema::{Alteration, ColumnMapping, Renames};
pub use scope::{Scope, can_share};
pub use service::Service;
pub use table::{Table, Tables};
pub use table_id::TableId;
pub use value::{Cell, Encoding, Fit, Kind, Limit, Row, RowBuffer, put_line};
