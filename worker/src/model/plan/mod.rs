//! How one source table is replicated: its columns, filter, masks and mode.

mod build;
mod json;
mod lookup_index;
mod mask;
mod mode;
mod problems;
mod table_plan;
mod type_rules;

pub use build::Entry;
pub use json::{put_json_string, put_object};
pub use lookup_index::LookupIndex;
pub use mask::MaskKey;
pub use mode::{HISTORY_COLUMNS, TableMode};
pub use table_plan::{Filter, Plan};
