//! Schema changes: what a target table needs so that it can store the source's rows.
//!
//! The DDL is decided here, without I/O. A database only observes its table and renders statements.
//! Whether the table's rows then need a resync is decided in `plan/resync.rs`.
//!
//! 1. `map_columns` traces each source column back to the column that was replicated before, and
//!    keeps the answer in the plan's [`ColumnMapping`].
//! 2. The database describes its table as an [`ObservedTable`], and [`MatchedColumns`] pairs those
//!    columns with the plan's.
//! 3. The database checks the type of each pair, which gives a [`ColumnCheck`].
//! 4. [`diff()`] decides which [`SchemaChange`]s are needed, and which of them the pipeline may make.
//! 5. The database renders each change as an [`Alteration`], which the engine runs later.

mod change;
mod column_mapping;
mod diff;
mod history;
mod keys;
mod labels;
mod map_columns;
mod matching;
mod observed;
mod renames;

pub use change::{Alteration, NewLabels, SchemaChange};
pub use column_mapping::ColumnMapping;
pub use diff::diff;
pub use history::{check_history_columns, not_a_history_table};
pub use keys::{find_key_order, is_source_key};
pub use labels::missing_labels;
pub use matching::MatchedColumns;
pub use observed::{ColumnCheck, NameCase, ObservedColumn, ObservedIndex, ObservedTable, TypeFit};
pub use renames::Renames;
