//! How a plan's columns relate to the columns that the pipeline has written to its target table.

use std::collections::BTreeMap;

use penstock_crds::state::ObjectKind;

/// A plan has a column mapping once the pipeline has written to its target table. Only then may the
/// pipeline alter that table.
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnMapping {
    /// Whether the pipeline created the target table, and so chose its types.
    pub(super) created: bool,
    /// The target's columns that the pipeline writes, each with a fingerprint of the source
    /// definition that the column was made for. The cursor stores them as `fed`.
    pub(super) owned: BTreeMap<String, String>,
    /// For each replicated column, the name that it last had on the target, if it was replicated.
    pub(super) former_names: Vec<Option<String>>,
    /// The same, on the source.
    pub(super) former_source_names: Vec<Option<String>>,
    /// The names that all of the source table's columns had then, in order.
    pub(super) former_source_columns: Vec<String>,
    /// The names that the key's columns had on the target then, if the cursor tells.
    pub(super) former_key: Option<Vec<String>>,
    /// The objects that the pipeline has added to a complete table.
    pub(super) built: Vec<(ObjectKind, String)>,
    /// By position, the value that every existing row has in a column that is new.
    pub(super) added_values: BTreeMap<usize, String>,
}

impl ColumnMapping {
    /// Whether the pipeline writes the target's column of this name, in any letter case.
    pub(super) fn owns(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.owned.keys().any(|owned| owned.to_lowercase() == name)
    }
}
