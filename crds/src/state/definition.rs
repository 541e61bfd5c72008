//! A source table's stored definition, from which a worker can tell what a schema change did to its rows.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    /// The columns that the pipeline reads. The first `key_width` are the key.
    pub columns: Vec<ColumnDefinition>,
    pub key_width: usize,
    /// The PostgreSQL table itself, or its partitions.
    pub parts: Vec<PartDefinition>,
    /// A hash of the foreign keys that cascade into the table.
    pub cascades: String,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct ColumnDefinition {
    pub name: String,
    /// The type, as the source prints it.
    #[serde(rename = "type")]
    pub declaration: String,
    /// A hash of the collation, of a composite type's fields, and of whether the column is generated.
    pub traits: String,
    /// The ids and labels of the PostgreSQL enums that the type is made of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    pub nullable: bool,
    /// The version of the column's row in PostgreSQL's catalog.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct PartDefinition {
    pub id: u32,
    /// Changes if the partition is detached and attached again.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub link: String,
    /// The data file, which a rewrite replaces.
    pub file: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<PartitionBounds>,
}

/// The values that one partition's rows have in one column of the key, as text. `column` is that
/// column's position in the key.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum PartitionBounds {
    /// `from` is included and `to` is not. `None` means that there is no bound at that end.
    Range {
        column: usize,
        from: Option<String>,
        to: Option<String>,
    },
    List {
        column: usize,
        values: Vec<String>,
    },
}
