//! One entry of `spec.tables`.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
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

    /// Replicate only recent rows. A row is deleted from the target once it is too old.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<WindowSpec>,

    /// Own only the target table's rows that have one value in one column, so that other pipelines
    /// or an application can write the table's other rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<ScopeSpec>,

    /// References to other tables that the source's catalog does not declare as foreign keys.
    /// Requires spec.followForeignKeys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub references: Option<Vec<ReferenceSpec>>,

    /// Replicate only these columns and the key. Prefer this to excludeColumns for tables with
    /// sensitive data, because columns that are added later stay out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub include_columns: Option<Vec<String>>,

    /// Replicate every column except these. A key column cannot be excluded. Set includeColumns or
    /// excludeColumns, not both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exclude_columns: Option<Vec<String>>,

    /// Settings for individual columns: the name and the type on the target, an expression, a mask,
    /// or what to do with a value that does not fit.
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

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct WindowSpec {
    /// A replicated column of a date or timestamp type. A value without a time zone counts as UTC.
    /// A row with NULL in the column is not replicated.
    pub column: String,
    /// How old a row may be, such as 12h or 90d.
    #[schemars(length(max = 40))]
    #[x_kube(validation = duration_rule())]
    pub last: String,
}

impl WindowSpec {
    /// `last` as a duration, if it is one.
    pub fn length(&self) -> Option<Duration> {
        duration(&self.last)
    }
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct ScopeSpec {
    /// If the source table has this column, only its rows with the value are replicated. If it does
    /// not, the column is added on the target, where it comes first in the key.
    #[schemars(length(min = 1, max = 64))]
    pub column: String,
    /// A whole number, or up to 63 letters, digits and - _ . : characters. Put quotes around a
    /// number above 2147483647.
    pub value: IntOrString,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct ReferenceSpec {
    /// This table's columns that hold the other table's key, in the order of that key.
    #[schemars(length(min = 1, max = 32))]
    pub columns: Vec<String>,
    /// The source table that the columns refer to. It has to be replicated too.
    #[schemars(length(min = 1, max = 512))]
    pub table: String,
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
#[x_kube(validation = Rule::new("has(self.type) || has(self.onInvalid) || has(self.mask) || has(self.target) || has(self.expression)").message("set target, type, expression, mask or onInvalid"))]
pub struct ColumnSpec {
    /// The name of a replicated column of the source table. With an expression, it may be a new name.
    pub name: String,

    /// The column's name on the target. The default is its name on the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub target: Option<String>,

    /// An SQL expression in the source's dialect, such as lower(email), whose result the target gets
    /// in this column. It must depend only on the row. A key column cannot have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expression: Option<String>,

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

    /// Hides the column's values from the target. Nullify stores NULL. Redact stores the text
    /// [redacted]. Hash stores the value's HMAC-SHA-256 in hex. Email, FirstName, LastName, FullName
    /// and Phone store a made-up value of that sort. Scramble replaces letters with letters and digits
    /// with digits. All but Nullify and Redact need spec.maskKeySecretRef, and always give the same
    /// result for the same value. NULL always stays NULL. A key column cannot be masked.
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
    Email,
    FirstName,
    LastName,
    FullName,
    Phone,
    Scramble,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnInvalid {
    Stall,
    SetNull,
}
