//! A table of the source.

use penstock_crds::Problem;
use penstock_crds::state::PartitionBounds;
use serde::Serialize;

use super::column::Column;
use crate::model::{Name, Problems};

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(test, derive(Default))]
pub struct SourceTable {
    pub name: Name,
    /// Names the family of databases whose types and collations its columns have.
    pub dialect: &'static str,
    /// The source's own id, or 0 if it has none. A table that is created again gets another.
    pub id: u32,
    pub columns: Vec<Column>,
    /// Indexes into `columns`, in key order. It is empty if the table has no key.
    pub key: Vec<usize>,
    /// The name of the key's index.
    pub key_index: String,
    /// What keeps the table from being replicated although it can be described, such as a missing privilege.
    pub obstacles: Problems,
    /// The problem to report if whole old rows are needed. It is present if the log lacks them.
    pub partial_rows: Option<Problem>,
    /// The problem to report if the table has to be copied without a key. It is present if it cannot be.
    pub uncopyable: Option<Problem>,
    /// Whether the user may read only certain columns, which on PostgreSQL is not enough to lock the table.
    pub has_only_column_grants: bool,
    pub partitioned: bool,
    /// The tables whose changes the log carries: this one, or its partitions.
    pub parts: Vec<Part>,
    pub cascades: Vec<Cascade>,
    /// Present while the pipeline captures the table. It changes if the table leaves the capture and returns.
    pub capture: Option<String>,
    /// Whether a worker stopped capturing the table, so that the application could write to it again.
    pub withdrawn: bool,
    /// Identifies the table's files, which a rewrite replaces.
    pub storage: String,
    pub estimated_rows: i64,
    /// The server's version in its own numbering, or 0 if nothing depends on it.
    pub server_version: i32,
    pub money_locale: Option<MoneyLocale>,
}

impl SourceTable {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }
}

/// A table that is not partitioned, or one partition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    pub id: u32,
    /// Changes if a partition is detached and attached again. Meanwhile its changes were not logged.
    pub link: String,
    /// The columns that the log carries, in the log's order.
    pub logged: Vec<String>,
    /// The data file, which a rewrite replaces.
    pub file: u32,
    /// The keys that a partition can have, if they are simple enough for any target to look up.
    pub bounds: Option<PartitionBounds>,
    /// For each column that was added with a constant default, the value that older rows have in it.
    pub added_values: Vec<(String, String)>,
}

/// A way in which a change of another table's row changes this table's rows, with nothing in the log.
///
/// It goes into a stored fingerprint, so the names and the order of its fields must not change.
#[derive(Serialize, Clone, Debug, PartialEq)]
pub struct Cascade {
    /// The name of the table's own foreign key, which is the last step of the way.
    pub name: String,
    pub parent: Name,
    pub on_delete: bool,
    /// Whether a change of the `referenced` columns sets it off.
    pub on_update: bool,
    pub referenced: Vec<String>,
    /// The table's columns that have exactly the referenced values, if the way is one step and any do.
    pub referring: Option<Vec<String>>,
    /// Whether a delete sets those columns to NULL, and leaves the row.
    pub sets_null: bool,
    /// The one text column that refers to the parent, if the way is one step and its collation tells ASCII
    /// texts apart by everything but their case and their trailing spaces.
    #[serde(skip)]
    pub referring_text: Option<String>,
    /// Whether the way has several steps.
    #[serde(skip)]
    pub is_indirect: bool,
}

/// A locale in which `money` does not have two decimals.
#[derive(Clone, Debug, PartialEq)]
pub struct MoneyLocale {
    pub name: String,
    /// How it prints one amount. Locales are compared by this, because those that print alike have many names.
    pub sample: String,
}
