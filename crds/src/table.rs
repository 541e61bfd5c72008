//! One entry of `spec.tables`.

use std::time::Duration;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::health::{duration, duration_rule};

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!(has(self.includeColumns) && has(self.excludeColumns))").message("set includeColumns or excludeColumns, not both"))]
#[x_kube(validation = Rule::new("!has(self.history) || has(self.target)").message("a history needs a target table"))]
pub struct TableSpec {
    /// The source table: schema.table, or a bare name in public or in a MySQL URL's database.
    /// Names are case-sensitive, as the catalog spells them; double quotes protect a dot or a *.
    /// A * matches any text, in tables made later too. A named entry overrides a wildcard.
    #[schemars(length(min = 1, max = 512))]
    pub name: String,

    /// An SQL condition, in the source's dialect, that depends on the row alone. Rows enter and
    /// leave the target as they start and stop matching. It may use columns that are not replicated.
    #[serde(rename = "where", default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,

    /// Replicate only these columns, and the key. Prefer this for tables with sensitive data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub include_columns: Option<Vec<String>>,

    /// Replicate every column but these. A key column cannot be excluded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exclude_columns: Option<Vec<String>>,

    /// How single columns are stored on the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<ColumnSpec>>,

    /// The target table: a name, or schema.table. By default, the source's name. A missing table is
    /// created with the selected columns and the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub target: Option<String>,

    /// If the target table holds rows that this pipeline did not write: Refuse (the default), or
    /// Replace, which takes the table over and deletes the rows that the source does not have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub existing_rows: Option<ExistingRows>,

    /// Append each change to the target table, instead of mirroring the rows. Entries may share one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<HistorySpec>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct HistorySpec {
    /// How long changes are kept, such as 12h or 30d. By default, for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40))]
    #[x_kube(validation = duration_rule())]
    pub retention: Option<String>,

    /// Which changes are recorded. By default, all.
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
    pub fn keeps_for(&self) -> Option<Duration> {
        self.retention.as_deref().and_then(duration)
    }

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
    /// A replicated column of the source table.
    pub name: String,

    /// The column's type on the target, in the target's dialect. It may be narrower than the
    /// source's: each value is then checked, and never rounded or cut.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub target_type: Option<String>,

    /// What to do with a value that the target's column cannot hold: Stall (the default), or
    /// SetNull, which counts it in status. A key column cannot be set to NULL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_invalid: Option<OnInvalid>,

    /// What the target gets instead of the value: Hash (a hex HMAC-SHA-256 under maskKeySecretRef),
    /// Nullify, or Redact ([redacted]). NULL stays NULL. A key column cannot be masked.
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
