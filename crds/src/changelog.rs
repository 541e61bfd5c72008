//! `spec.changelog`: the table that lists every change of a pipeline's target tables.

use std::time::Duration;

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

use crate::health::{duration, duration_rule};

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct ChangelogSpec {
    /// The target table that holds the log, as name or schema.name. The default schema is
    /// target.schema, or else public.
    #[schemars(length(min = 1, max = 256))]
    pub table: String,

    /// How long the log keeps a change, such as 7d. A reader that is away for longer has to start
    /// from a new snapshot. The default is 24h.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40))]
    #[x_kube(validation = duration_rule())]
    pub retention: Option<String>,

    /// The target tables and views to log, by name or by wildcard. A name without a schema matches
    /// in any schema. The default is every view, and every table that has a key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2500))]
    pub tables: Option<Vec<String>>,
}

impl ChangelogSpec {
    /// `retention`, or its default.
    pub fn keeps_for(&self) -> Duration {
        self.retention.as_deref().and_then(duration).unwrap_or(Duration::from_hours(24))
    }
}
