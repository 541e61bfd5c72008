//! One entry of `spec.tables`.

use std::time::Duration;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::health::{duration, duration_rule};

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!(has(self.includeColumns) && has(self.excludeColumns))").message("set includeColumns or excludeColumns, not both"))]
#[x_kube(validation = Rule::new("!has(self.history) || has(self.target)").message("a history needs a target table: set target to the table that will store the changes"))]
pub struct TableSpec {
    /// The source table, as schema.table. A name with no schema is looked up in public on
    /// PostgreSQL, and in the URL's database on MySQL. Names are case-sensitive. Put double quotes
    /// around a part that contains a dot or a literal *. An unquoted * is a wildcard that matches
    /// any text, including in the names of tables created later. An entry that names a table
    /// overrides a wildcard that matches the table.
    #[schemars(length(min = 1, max = 512))]
    pub name: String,

    /// A row filter: an SQL condition in the source's dialect, such as region = 'eu'. Only matching
    /// rows are replicated. A row is inserted on the target when it starts to match, and deleted
    /// when it stops. The condition must depend only on the row, and may use columns that are not
    /// replicated.
    #[serde(rename = "where", default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,

    /// Replicate only these columns and the key. Prefer this to excludeColumns for tables with
    /// sensitive data, because columns that are added later stay out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub include_columns: Option<Vec<String>>,

    /// Replicate every column except these. A key column cannot be excluded. Set includeColumns or
    /// excludeColumns, not both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exclude_columns: Option<Vec<String>>,

    /// Settings for individual columns: the type on the target, a mask, or what to do with a value
    /// that does not fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<ColumnSpec>>,

    /// The target table, as table or schema.table. The default is the source table's name. If the
    /// table does not exist, Penstock creates it with the selected columns and the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub target: Option<String>,

    /// What to do if the target table contains rows that this pipeline did not write. Refuse (the
    /// default) stalls the pipeline. Replace takes the table over: it overwrites rows that differ
    /// from the source, and deletes rows that the source does not have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub existing_rows: Option<ExistingRows>,

    /// Append a row to the target table for each change, instead of keeping a copy of the source's
    /// current rows. Requires target. Several entries may share one history table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<HistorySpec>,
    /// Any text. Giving it a new value resyncs the tables of this entry, and no others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub resync: Option<String>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct HistorySpec {
    /// How long to keep each recorded change, such as 12h or 30d. By default, changes are kept
    /// forever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40))]
    #[x_kube(validation = duration_rule())]
    pub retention: Option<String>,

    /// The kinds of change to record: Insert, Update, Delete or Truncate. By default, all are
    /// recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4))]
    #[x_kube(validation = Rule::new("size(self) > 0").message("list at least one action"))]
    pub actions: Option<Vec<HistoryAction>>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum HistoryAction {
    Insert,
    Update,
    Delete,
    Truncate,
}

impl HistorySpec {
    /// `retention` as a duration. `None` means forever.
    pub fn keeps_for(&self) -> Option<Duration> {
        self.retention.as_deref().and_then(duration)
    }

    /// Whether the history records this kind of change.
    pub fn records(&self, action: HistoryAction) -> bool {
        self.actions.as_ref().is_none_or(|actions| actions.contains(&action))
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExistingRows {
    Refuse,
    Replace,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.type) || has(self.onInvalid) || has(self.mask)").message("set type, onInvalid or mask"))]
pub struct ColumnSpec {
    /// The name of a replicated column of the source table.
    pub name: String,

    /// The column's type on the target, in the target's dialect. The type may be narrower than the
    /// source's. Each value is then checked, and is never rounded or truncated: see onInvalid.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub target_type: Option<String>,

    /// What to do with a value that does not fit the target column. Stall stops the pipeline.
    /// SetNull stores NULL instead, and counts the value in status.tables[].valuesNulled. SetNull is
    /// not allowed on a key column. The default is spec.onInvalid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_invalid: Option<OnInvalid>,

    /// Hides the column's values from the target. Hash stores the value's HMAC-SHA-256 in hex,
    /// using the key in spec.maskKeySecretRef. Nullify stores NULL. Redact stores the text
    /// [redacted]. NULL always stays NULL. A key column cannot be masked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask: Option<Mask>,
}

#[derive(
    JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord,
)]
pub enum Mask {
    Hash,
    Nullify,
    Redact,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnInvalid {
    Stall,
    SetNull,
}
