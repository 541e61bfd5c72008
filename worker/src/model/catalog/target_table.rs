//! A table of the target, as it relates to one plan.
//!
//! Every `usize` here is the position of a replicated column in that plan.

use super::column::Column;
use crate::model::{Alteration, Limit};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetTable {
    /// The target's own id, or 0 if it has none.
    pub id: u32,
    /// The id of the control table that has the pipeline's checkpoint, if there is one.
    pub control_table_id: Option<u32>,
    /// Identifies the table's files, which a TRUNCATE replaces.
    pub storage: String,
    pub partitioned: bool,
    /// The id and the file of each partition.
    pub partitions: Vec<(u32, u32)>,
    /// Whether queries of another table include its rows.
    pub has_parent: bool,
    pub estimated_rows: i64,
    /// What has to be done before it can be written. Until then, only its key is described for sure.
    pub alterations: Vec<Alteration>,
    /// What gives the table its key, if it was created without. Until then it can only take new rows.
    pub pending_key: Option<Alteration>,
    /// Its existing columns that the pipeline is about to write for the first time.
    pub adopted: Vec<String>,
    /// Its column for each replicated one, in the plan's order.
    pub columns: Vec<Column>,
    /// The key's columns, in the order of the index that rows are matched by.
    pub key_order: Vec<usize>,
    /// Its column for the plan's scope.
    pub scope_column: Option<Column>,
    /// Whether that index has the scope's column in addition to the source's key.
    pub scope_extends_key: bool,
    /// What each of `columns` requires of a value. It is empty if none requires anything.
    pub limits: Vec<Vec<Limit>>,
    /// The unique keys other than the one that rows are matched by.
    pub unique_keys: Vec<UniqueKey>,
    /// The columns without which a row cannot be patched, such as those of unique keys.
    pub needed: Vec<usize>,
    /// The columns that the target computes itself, as the source does.
    pub generated: Vec<usize>,
    /// The columns that can be inserted but never updated.
    pub fixed: Vec<usize>,
    /// The columns that have a default or an identity.
    pub defaulted: Vec<usize>,
    pub auto_increment: Option<usize>,
    /// Whether it can look up ASCII text without regard to case, whatever the column's collation.
    pub folds_text: bool,
    /// Whether its key can take two of the source's keys to be the same.
    pub folds_key: bool,
    /// For a table without a key: an index that finds a row, where the target needs to be told of one.
    pub row_index: Option<RowIndex>,
    /// Whether it can be written in [`Encoding::Native`](crate::model::Encoding::Native).
    pub takes_native: bool,
    /// Whether equal rows have equal [`Checksums`](crate::model::Checksums) on both sides, and it can be read by
    /// the source's key ranges.
    pub shares_checksums: bool,
}

impl TargetTable {
    /// Whether its server gives tables ids. Such a server also shows which files a table is in.
    pub fn has_id(&self) -> bool {
        self.id != 0
    }

    pub fn lacks_key(&self) -> bool {
        self.pending_key.is_some()
    }

    pub fn is_assignable(&self, column: usize) -> bool {
        !self.generated.contains(&column) && !self.fixed.contains(&column)
    }

    /// Whether the statements that were made for `other` suit this table too.
    pub fn is_written_like(&self, other: &Self) -> bool {
        let essentials = |table: &Self| Self {
            storage: String::new(),
            has_parent: false,
            estimated_rows: 0,
            defaulted: Vec::new(),
            auto_increment: None,
            row_index: None,
            ..table.clone()
        };
        essentials(self) == essentials(other)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UniqueKey {
    /// The replicated columns that it depends on, in the plan's order.
    pub columns: Vec<usize>,
    /// What it indexes, and the condition of a partial index, both in the target's dialect.
    pub expressions: Vec<String>,
    pub predicate: Option<String>,
    pub nulls_collide: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RowIndex {
    /// The first thing that it indexes, in the target's dialect.
    pub expression: String,
    /// Whether that is a hash of the row, and not a column.
    pub is_hash: bool,
}
