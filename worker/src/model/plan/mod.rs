//! How one source table is replicated: its columns, filter, references, masks and mode.

mod build;
mod entry;
mod json;
mod lookup_index;
mod mask;
mod mode;
mod problems;
mod reference;
mod selection;
mod settings;
mod table_plan;
mod type_rules;

pub use entry::Entry;
pub use json::{put_json_string, put_object};
pub use lookup_index::LookupIndex;
pub use mask::MaskKey;
pub use mode::{HISTORY_COLUMNS, TableMode};
pub use reference::ParentKey;
pub use selection::{Expression, Relationship, Selection};
pub use table_plan::{Filter, Plan, Reference, Window};
