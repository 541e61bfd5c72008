//! The Pipeline's spec. Field comments are the help text that `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

use std::time::Duration;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::changelog::ChangelogSpec;
use crate::connection::{SecretKeyRef, SourceSpec, TargetSpec, no_password_in_url, one_url};
use crate::health::{HealthSpec, duration, duration_rule};
use crate::status::PipelineStatus;
use crate::table::{OnInvalid, TableSpec};
use crate::view::ViewSpec;
use crate::worker::WorkerSpec;

/// What to replicate, from where and to where.
#[derive(CustomResource, KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[kube(
    group = "penstock.dev",
    version = "v1alpha1",
    kind = "Pipeline",
    doc = "A Pipeline copies selected tables, rows and columns from a source database to a target database, and keeps them up to date with change data capture.",
    category = "penstock",
    namespaced,
    cel,
    status = "PipelineStatus",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Synced",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Synced\")].status"
    ),
    printcolumn(
        name = "Caught Up",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"CaughtUp\")].status"
    ),
    printcolumn(
        name = "Slot",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"SlotHealthy\")].reason"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.id) == has(oldSelf.id) && (!has(self.id) || self.id == oldSelf.id)").message("id cannot be changed"))]
#[x_kube(validation = Rule::new("!has(oldSelf.cutover) || !oldSelf.cutover || has(self.cutover) && self.cutover").message("a cutover cannot be undone"))]
#[x_kube(validation = Rule::new("!has(oldSelf.cutover) || !oldSelf.cutover || !has(self.reverse) || !self.reverse || has(oldSelf.reverse) && oldSelf.reverse").message("reverse has to be set before the cutover"))]
#[x_kube(validation = Rule::new("!has(self.rollback) || !self.rollback || has(self.reverse) && self.reverse && has(self.cutover) && self.cutover").message("rollback needs cutover: true and reverse: true"))]
#[x_kube(validation = Rule::new("!has(oldSelf.rollback) || !oldSelf.rollback || has(self.rollback) && self.rollback").message("a rollback cannot be undone"))]
pub struct PipelineSpec {
    /// The database to read from: PostgreSQL, MySQL or MariaDB.
    #[x_kube(validation = one_url(), validation = no_password_in_url())]
    pub source: SourceSpec,

    /// The database to write to: PostgreSQL, MySQL or MariaDB.
    #[x_kube(validation = one_url(), validation = no_password_in_url())]
    pub target: TargetSpec,

    /// The tables to replicate, by name or by wildcard. A source table may be listed more than
    /// once, with a different target table each time.
    #[schemars(length(max = 2500))]
    #[x_kube(validation = Rule::new("size(self) >= 1 && size(self) <= 2500").message("list between 1 and 2500 tables"))]
    pub tables: Vec<TableSpec>,

    /// Tables that the wildcards in spec.tables must not match. These names may contain wildcards
    /// too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2500))]
    pub exclude_tables: Option<Vec<String>>,

    /// Set to true to have a filter on one table also restrict the tables that refer to it. A row is
    /// then replicated only if every row that it refers to, in a replicated table, is replicated too.
    /// A reference that is NULL does not keep a row out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow_foreign_keys: Option<bool>,

    /// Tables on a PostgreSQL target that each hold the result of a query over the replicated tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 100))]
    pub views: Option<Vec<ViewSpec>>,

    /// A table on a PostgreSQL target that lists every change of the target tables and the views. A
    /// Feed reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changelog: Option<ChangelogSpec>,

    /// What Penstock puts into a target table that it creates. Minimal (the default) is the columns
    /// and the key. Complete is a table that the application can use: it also has the source table's
    /// defaults, constraints, indexes, partitions and comments. penstock schema prints the DDL, and
    /// what is left to you.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub create_tables: Option<CreateTables>,
    /// Target types for all the columns of a source type. The first rule that matches a column
    /// applies, unless tables[].columns gives that column a type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 100))]
    pub type_rules: Option<Vec<TypeRule>>,
    /// Limits on the load that an initial copy, a resync or penstock verify puts on the databases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopySpec>,

    /// A guard against mass deletion. If a resync would delete more than this percentage of a
    /// target table's rows, and more than 1000 rows, the pipeline stalls before it changes the
    /// table. The default is 90.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 0 && self <= 100").message("maxPrunePercent must be between 0 and 100"))]
    pub max_prune_percent: Option<i32>,

    /// What to do when the definition of a source table changes. Follow (the default) alters the
    /// target table, and resyncs it if the change may have altered rows. Stall stops the pipeline
    /// until you request a resync with the penstock.dev/resync annotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_schema_change: Option<OnSchemaChange>,
    /// What to do when one table has a problem, such as a row that the target rejects. Stall (the
    /// default) stops the whole pipeline. SuspendTable stops only that table, reports it in
    /// status.tables, and keeps trying it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_table_error: Option<OnTableError>,
    /// What to do with a value that does not fit its target column, unless tables[].columns says
    /// otherwise. Stall (the default) stops the pipeline. SetNull stores NULL instead, in any column
    /// but those of the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_invalid: Option<OnInvalid>,

    /// What to do when the source can no longer supply every change, as when WAL or binlog that the
    /// pipeline needs has been removed. Stall (the default) stops the pipeline until you request a
    /// resync with the penstock.dev/resync annotation. Resync starts a resync of every table
    /// automatically.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_position_lost: Option<OnPositionLost>,

    /// The thresholds at which the CaughtUp and SlotHealthy conditions turn false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<HealthSpec>,

    /// Set to true to pause replication. While the pipeline is paused, a PostgreSQL source retains
    /// WAL for the replication slot, and a MySQL source can purge binlog that the pipeline needs.
    /// The SlotHealthy condition keeps reporting on both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,

    /// Set to true to finish a migration. This cannot be undone. The worker waits until every table
    /// is synced and no source table has been written to for cutoverQuietPeriod. It then moves the target's
    /// sequences and AUTO_INCREMENT counters past the source's, stops replicating, drops the
    /// replication slot of a PostgreSQL source, and reports Completed. Set to false beforehand to
    /// get warnings about what a cutover would not move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cutover: Option<bool>,
    /// How long the source tables must see no write before a cutover or a rollback goes ahead, such
    /// as 1s. The default is 10s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40))]
    #[x_kube(validation = duration_rule())]
    pub cutover_quiet_period: Option<String>,
    /// Set to true, before the cutover, to keep a way back. After the cutover, the pipeline then
    /// replicates from the target to the source. The target must be a whole copy, with no filter,
    /// mask, column list or SetNull. Set to false later to give up the way back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverse: Option<bool>,
    /// Set to true, after a cutover with reverse, to cut back over to the source. This cannot be
    /// undone. It works like a cutover in the other direction, and ends with the RolledBack condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<bool>,

    /// The Secret key that contains the mask key, which every mask but Nullify and Redact needs.
    /// Changing the mask key resyncs the tables that have such masks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask_key_secret_ref: Option<SecretKeyRef>,

    /// What to do when the Pipeline is deleted. Cleanup (the default) removes the pipeline's
    /// checkpoint from the target, and its replication slot and publication from a PostgreSQL
    /// source. Retain leaves them in place. Target tables are never dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,

    /// Identifies the pipeline's checkpoint on the target. The default is namespace/name. A new
    /// Pipeline with the id of one that was deleted with deletionPolicy: Retain resumes from that
    /// checkpoint. The id cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 320))]
    #[x_kube(validation = Rule::new("self.matches('^[a-zA-Z0-9][-a-zA-Z0-9_./]*$')").message("id must start with a letter or a digit, and may contain only letters, digits and - _ . /"))]
    pub id: Option<String>,

    /// Settings for the worker Pods that run this pipeline. The operator chooses their image and
    /// service account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<WorkerSpec>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreateTables {
    Minimal,
    Complete,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct TypeRule {
    /// A type as the source prints it, such as tinyint(1). A type with no size, such as datetime,
    /// matches every size.
    #[schemars(length(min = 1, max = 256))]
    pub source: String,
    /// The type on the target, in the target's dialect. It may be narrower than the source's. Each
    /// value is then checked, and is never rounded or truncated: see onInvalid.
    #[schemars(length(min = 1, max = 256))]
    pub target: String,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionPolicy {
    Cleanup,
    Retain,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnSchemaChange {
    Follow,
    Stall,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnTableError {
    Stall,
    SuspendTable,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnPositionLost {
    Stall,
    Resync,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct CopySpec {
    /// How many key ranges are copied at the same time, from 1 to 16. Each range uses one
    /// connection to the source and one to the target. The default is 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1 && self <= 16").message("parallelism must be between 1 and 16"))]
    pub parallelism: Option<i32>,

    /// The maximum number of source rows in a chunk. Each chunk is read from one snapshot and
    /// written in one transaction. Chunks are smaller when rows are large. The default is 100000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1").message("chunkRows must be at least 1"))]
    pub chunk_rows: Option<i32>,

    /// The maximum number of source rows to read per second, across all tables and before filters.
    /// This does not limit the streaming of changes. By default there is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1").message("maxRowsPerSecond must be at least 1"))]
    pub max_rows_per_second: Option<i32>,
}

impl Pipeline {
    /// Giving this annotation a new value requests a resync of every table.
    pub const RESYNC: &str = "penstock.dev/resync";

    /// The id that identifies the pipeline in the target's control tables.
    pub fn id(&self) -> String {
        let namespace = self.metadata.namespace.as_deref().unwrap_or("default");
        let name = self.metadata.name.as_deref().unwrap_or_default();
        self.spec.id.clone().unwrap_or_else(|| format!("{namespace}/{name}"))
    }

    /// The value of the resync annotation.
    pub fn resync_token(&self) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(Self::RESYNC)
    }
}

impl PipelineSpec {
    /// `cutoverQuietPeriod`, or its default.
    pub fn quiet_period(&self) -> Duration {
        self.cutover_quiet_period.as_deref().and_then(duration).unwrap_or(Duration::from_secs(10))
    }

    pub fn follows_foreign_keys(&self) -> bool {
        self.follow_foreign_keys == Some(true)
    }

    /// `views`, which may be absent.
    pub fn view_list(&self) -> &[ViewSpec] {
        self.views.as_deref().unwrap_or_default()
    }

    /// Every Secret key that the pipeline reads.
    pub fn secret_keys(&self) -> impl Iterator<Item = SecretKeyRef> {
        let source = self.source.connection.secret_keys();
        let target = self.target.connection.secret_keys();
        source.chain(target).chain(self.mask_key_secret_ref.clone())
    }
}
