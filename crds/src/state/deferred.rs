//! The changes that a table has missed while the checkpoint moved on without it.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Deferred {
    /// The keys of the rows that have to be read from the source table, each as the hex of its cells.
    pub keys: Vec<String>,
    /// Whether the cells of `keys` are in the source's binary format, and not text.
    pub is_binary: bool,
    /// Whether there were too many keys to store. Only the running worker knows them, so its
    /// successor resyncs the table.
    pub has_more_keys: bool,
    /// What the source's log says of the DDL since the table's definition was stored, in order.
    pub edits: Vec<TableEdit>,
}

impl Deferred {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && !self.has_more_keys && self.edits.is_empty()
    }
}

/// One step of DDL. Only a source whose catalog cannot tell what became of a column reports columns.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum TableEdit {
    /// `default` is the constant in the statement, or `None` if that has NULL or no default.
    AddColumn {
        name: String,
        default: Option<String>,
    },
    DropColumn {
        name: String,
    },
    /// Pairs of an old and a new name. They apply at once, so one statement can swap two names.
    RenameColumns(Vec<(String, String)>),
    /// The column was defined anew, perhaps with another type.
    ModifyColumn {
        name: String,
    },
    /// The rows of the partition with this id were removed. Without an id, any rows may have been.
    RemoveRows {
        partition: Option<u32>,
    },
    /// Rows may have changed in a way that only a resync can follow. The text completes "because".
    Unknown(String),
}

impl TableEdit {
    pub fn is_about_columns(&self) -> bool {
        !matches!(self, Self::RemoveRows { .. } | Self::Unknown(_))
    }
}
