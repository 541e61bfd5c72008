//! What a cursor records of the indexes, constraints and other objects of `createTables: Complete`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An object that the pipeline has added to a target table, or is about to add. The pipeline drops no
/// object that is not on record.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct BuiltObject {
    pub kind: ObjectKind,
    /// Its name on the target. An attribute of a column has the column's name.
    pub name: String,
    /// A hash of the source's definition that it was made from.
    pub fingerprint: String,
    /// For a partition: the id of the source's partition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<u32>,
    /// Why the target refused it. It is not tried again until the table is resynced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl BuiltObject {
    pub fn is_same_object(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }
}

/// Objects are added in this order, and dropped in the opposite order.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(rename_all = "camelCase")]
pub enum ObjectKind {
    Partitioning,
    Partition,
    Generated,
    Collation,
    Index,
    NotNull,
    Default,
    OnUpdate,
    Options,
    Check,
    Comment,
    ForeignKey,
    Constraint,
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Partitioning => "partitioning",
            Self::Partition => "partition",
            Self::Generated => "generation expression",
            Self::Collation => "collation",
            Self::Index => "index",
            Self::NotNull => "NOT NULL",
            Self::Default => "default",
            Self::OnUpdate => "ON UPDATE",
            Self::Options => "options",
            Self::Check => "check",
            Self::Comment => "comment",
            Self::ForeignKey => "foreign key",
            Self::Constraint => "constraint",
        })
    }
}

/// DDL that waits for the cutover. It is stored so that a cutover can finish without the source's catalog.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct CutoverStep {
    /// Names what the step adds, for a message.
    pub object: String,
    /// These run before the application may use the target. They read no rows.
    pub statements: Vec<String>,
    /// These check the existing rows, while the application is using the target.
    pub validation: Vec<String>,
}
