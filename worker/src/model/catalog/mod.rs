//! Tables, columns and sequences, as the connectors describe them from the databases' catalogs.

mod column;
mod generator;
mod inventory;
mod source_table;
mod target_table;

pub use column::{Column, Shape, ValueType};
pub use generator::{Generator, Method, Sequence};
pub use inventory::{CodeObject, Inventory, Relation, RelationKind};
pub use source_table::{Cascade, MoneyLocale, Part, SourceTable};
pub use target_table::{RowIndex, TargetTable, UniqueKey};
