//! The stored fingerprints that show whether a table's definition has changed since it was copied.

use serde::{Deserialize, Serialize};

use super::definition::Definition;

/// The definitions that a table's rows were copied under. The worker compares the stored
/// fingerprints with fresh ones, and a difference may mean that the table needs a resync. Each
/// field is a hash, unless its comment says otherwise.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Fingerprints {
    /// The source table's name, as text.
    pub source: String,
    /// The row filter, the column settings and the mask key of the table's entry in the spec.
    pub entry: String,
    /// The entry's `includeColumns` and `excludeColumns`.
    pub lists: String,
    /// The source table's id, which changes when the table is dropped and created again.
    pub source_table: String,
    /// The source table's partitions and cascading foreign keys.
    pub structure: String,
    /// For a history: one hash for each partition and cascading foreign key, to tell whether one
    /// was removed.
    pub parts: Vec<String>,
    /// The key, and the names, types and collations of the columns that the pipeline reads.
    pub schema: String,
    /// Every column of the source table and then those that expressions add, not hashed, to
    /// recognise renamed columns.
    pub columns: Vec<ColumnFingerprint>,
    /// The table's membership of the PostgreSQL publication.
    pub capture: String,
    /// The source table's data files, which change when the table is rewritten.
    pub storage: String,
    /// The versions of the catalog rows of the columns that the pipeline reads. If these and
    /// `storage` both change, `ALTER COLUMN ... USING` may have changed values without logging
    /// them.
    pub catalog: String,
    /// The labels of the enums in use, in order and as text. Renaming a label changes the values of
    /// rows without logging a change.
    pub labels: Vec<String>,
    /// The target table's id, which changes when the table is dropped and created again.
    pub target_table: String,
    /// The target table's data files, which change when the table is truncated or rewritten.
    pub target_storage: String,
    /// The control table's id. Restoring the target from a dump changes it along with every other
    /// id, which tells a restore from the replacement of one table.
    pub target_record: String,
    /// The id and the data file of each partition of the target table, not hashed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub target_parts: Vec<(u32, u32)>,
    /// A sample of how the source formats `money`, as text. It is empty unless the table has such a
    /// column and the format does not have two decimals.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub money: String,
    /// For a mirror: the definition itself, not hashed. A cursor of format version 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<Definition>,
    /// The masks and their key, which are also a part of `entry`. It is empty if there are none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub masks: String,
    /// The entry's `resync`, as text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resync: Option<String>,
    /// The references that restrict the table, and all that restricts the tables they lead to. It is
    /// empty if there are none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub lineage: String,
    /// The fields of the spec that select tables, to tell whether an edit has changed `lineage`. It is
    /// empty without `followForeignKeys`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub selection: String,
    /// For each followed reference that is a foreign key, the table that it leads to, as text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub followed_keys: Vec<String>,
}

/// One column of a source table, and how the pipeline treated it.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct ColumnFingerprint {
    /// The column's number in the catalog, which survives a rename. It is 0 if the source does not
    /// number its columns.
    pub id: i16,
    pub name: String,
    pub replicated: bool,
    /// Whether a mask or an expression replaced its values.
    pub masked: bool,
    /// Its name on the target, if that was another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
}

impl Fingerprints {
    /// The names that the key's columns have on the target, if the definition is stored.
    pub fn target_key(&self) -> Option<Vec<String>> {
        let definition = self.definition.as_ref()?;
        let on_target = |name: &String| {
            let column = self.columns.iter().find(|column| column.name == *name);
            column.map_or(name, ColumnFingerprint::target_name).clone()
        };
        let key = definition.columns.iter().take(definition.key_width);
        Some(key.map(|column| on_target(&column.name)).collect())
    }
}

impl ColumnFingerprint {
    pub fn target_name(&self) -> &String {
        self.target.as_ref().unwrap_or(&self.name)
    }
}
