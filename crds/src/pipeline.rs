//! The Pipeline's spec. Field comments are the help text that `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::connection::{no_password_in_url, one_url};
use crate::{
    HealthSpec, PipelineStatus, SecretKeyRef, SecretRef, SourceSpec, TableSpec, TargetSpec,
    WorkerSpec,
};

/// What to replicate, from where and to where.
#[derive(CustomResource, KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[kube(
    group = "penstock.dev",
    version = "v1alpha1",
    kind = "Pipeline",
    doc = "A Pipeline keeps chosen rows and columns of one database in another.",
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
pub struct PipelineSpec {
    /// The database to read.
    #[x_kube(validation = one_url(), validation = no_password_in_url())]
    pub source: SourceSpec,

    /// The database to write.
    #[x_kube(validation = one_url(), validation = no_password_in_url())]
    pub target: TargetSpec,

    /// The tables to replicate. A source table may be listed more than once, for different targets.
    #[schemars(length(max = 2500))]
    #[x_kube(validation = Rule::new("size(self) >= 1 && size(self) <= 2500").message("list between 1 and 2500 tables"))]
    pub tables: Vec<TableSpec>,

    /// Tables that no wildcard in tables matches. These names may have wildcards too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2500))]
    pub exclude_tables: Option<Vec<String>>,

    /// How hard a sweep, such as the first copy, works the databases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopySpec>,

    /// A sweep that would delete more than this share of a target table, and over 1000 rows, stalls
    /// before it touches the table. Default 90.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 0 && self <= 100").message("maxPrunePercent must be between 0 and 100"))]
    pub max_prune_percent: Option<i32>,

    /// When a source table changes: Follow (the default) alters the target table and sweeps it, and
    /// Stall waits for a resync.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_schema_change: Option<OnSchemaChange>,

    /// When the source can no longer supply every change: Stall (the default) waits for a resync,
    /// and Resync starts one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_position_lost: Option<OnPositionLost>,

    /// When the CaughtUp and SlotHealthy conditions turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<HealthSpec>,

    /// Stop moving rows. The slot stays, retains log, and is still watched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,

    /// One way. Once every table is synced and none has been written for 10 seconds, move the
    /// target's sequences past the source's, release the slot and report Completed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cutover: Option<bool>,

    /// A Secret key that holds the key for mask: Hash. Changing it sweeps the tables that use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask_key_secret_ref: Option<SecretKeyRef>,

    /// When the Pipeline is deleted: Cleanup (the default) drops its slot, publication and
    /// checkpoint, and Retain leaves them. Target tables always stay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,

    /// Names the pipeline's record in the target; namespace/name by default. A Pipeline with the id
    /// of one that was deleted under Retain carries on from it. It cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 320))]
    #[x_kube(validation = Rule::new("self.matches('^[a-zA-Z0-9][-a-zA-Z0-9_./]*$')").message("id takes letters, digits and - _ . /"))]
    pub id: Option<String>,

    /// The worker's Pods. Their image and service account are the operator's to choose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<WorkerSpec>,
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
pub enum OnPositionLost {
    Stall,
    Resync,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct CopySpec {
    /// How many key ranges are copied at once. Each takes a connection to both databases. Default 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1 && self <= 16").message("parallelism must be between 1 and 16"))]
    pub parallelism: Option<i32>,

    /// The most source rows in one chunk, which is read from one snapshot and committed as a whole.
    /// Chunks shrink when rows are large. Default 100000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1").message("chunkRows must be at least 1"))]
    pub chunk_rows: Option<i32>,

    /// The most source rows that the copy reads in a second, over all tables. By default, no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1").message("maxRowsPerSecond must be at least 1"))]
    pub max_rows_per_second: Option<i32>,
}

impl Pipeline {
    /// Giving this annotation a new value asks for a sweep of every table.
    pub const RESYNC: &str = "penstock.dev/resync";

    /// What the target knows it as.
    pub fn id(&self) -> String {
        let namespace = self.metadata.namespace.as_deref().unwrap_or("default");
        let name = self.metadata.name.as_deref().unwrap_or_default();
        self.spec.id.clone().unwrap_or_else(|| format!("{namespace}/{name}"))
    }

    pub fn resync_token(&self) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(Self::RESYNC)
    }
}

impl PipelineSpec {
    /// Every Secret key that the pipeline reads.
    pub fn secret_keys(&self) -> impl Iterator<Item = SecretKeyRef> {
        [&self.source.connection, &self.target.connection]
            .into_iter()
            .flat_map(|connection| {
                let tls = connection.tls.as_ref();
                let client = tls.and_then(|tls| tls.client_cert_secret_ref.as_ref());
                [
                    connection.url_secret_ref.clone(),
                    connection.username_secret_ref.clone(),
                    connection.password_secret_ref.clone(),
                    tls.and_then(|tls| tls.ca_secret_ref.clone()),
                    client.map(SecretRef::certificate),
                    client.map(SecretRef::private_key),
                ]
                .into_iter()
                .flatten()
            })
            .chain(self.mask_key_secret_ref.clone())
    }
}
