//! The views that a Pipeline keeps current over its target tables, and their status.

use std::time::Duration;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::health::{duration, duration_rule};

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct ViewSpec {
    /// The target table that holds the result, as name or schema.name. The default schema is
    /// target.schema, or else public.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,

    /// One PostgreSQL SELECT over the pipeline's target tables and its other views.
    #[schemars(length(min = 1, max = 65536))]
    pub query: String,

    /// Incremental updates the view in the same transaction as its tables, and refuses a query for
    /// which that is not possible. Full computes the view again at every interval. Auto (the default)
    /// is Incremental where possible, and otherwise Full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refresh: Option<Refresh>,

    /// The pause between two refreshes of a Full view, such as 30s. The default is 1m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40))]
    #[x_kube(validation = duration_rule())]
    pub interval: Option<String>,
}

impl ViewSpec {
    /// `interval`, or its default.
    pub fn refresh_interval(&self) -> Duration {
        self.interval.as_deref().and_then(duration).unwrap_or(Duration::from_secs(60))
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refresh {
    Auto,
    Incremental,
    Full,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct ViewStatus {
    /// The view's name, as the spec has it.
    pub name: String,

    /// Pending: the tables that the view reads are not synced yet. Building: the view is being
    /// computed. Synced: the view is being kept current. Suspended: the view has a problem, and
    /// onTableError is SuspendTable.
    pub phase: ViewPhase,

    /// How the view is kept current. Absent until the target has accepted its query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<ViewMode>,

    /// Why the view has this mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode_reason: Option<String>,

    /// Why the view is not being built. The reasons are the same as those of the Ready condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,

    /// What stands in the view's way, and how to fix it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewPhase {
    Pending,
    Building,
    Synced,
    Suspended,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewMode {
    Incremental,
    Full,
}
