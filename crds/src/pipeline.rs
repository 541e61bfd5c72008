//! The Pipeline's spec. Field comments are the help text that `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::PipelineStatus;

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

fn one_url() -> kube::core::Rule {
    kube::core::Rule::new("has(self.url) != has(self.urlSecretRef)")
        .message("set exactly one of url and urlSecretRef")
}

fn no_password_in_url() -> kube::core::Rule {
    kube::core::Rule::new("!has(self.url) || !self.url.matches('://[^/@:]*:[^@]*@|[?&]password=')")
        .message("url must not hold a password: use passwordSecretRef or urlSecretRef")
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct SourceSpec {
    #[serde(flatten)]
    pub connection: Connection,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct TargetSpec {
    #[serde(flatten)]
    pub connection: Connection,

    /// The schema that target tables go to. From PostgreSQL to PostgreSQL each table keeps its
    /// source's by default. Otherwise the default is public, or a MySQL URL's database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    #[x_kube(validation = Rule::new("self != ''").message("schema must not be empty"))]
    pub schema: Option<String>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    /// A connection URL without a password, such as postgres://user@host/database?sslmode=require.
    /// The scheme is postgres, postgresql, mysql or mariadb.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub url: Option<String>,

    /// A Secret key that holds the whole URL, which may include the password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_secret_ref: Option<SecretKeyRef>,

    /// A Secret key that holds the user name. It overrides the URL's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username_secret_ref: Option<SecretKeyRef>,

    /// A Secret key that holds the password. It overrides the URL's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret_ref: Option<SecretKeyRef>,

    /// Certificates for TLS. The URL's sslmode decides whether TLS is used and what is verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct TlsSpec {
    /// A Secret key that holds the PEM certificates to verify the server against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_secret_ref: Option<SecretKeyRef>,

    /// A Secret that holds a client certificate in tls.crt and its private key in tls.key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_cert_secret_ref: Option<SecretRef>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretKeyRef {
    /// The name of a Secret in the Pipeline's namespace.
    #[schemars(length(max = 253), regex(pattern = SECRET_NAME))]
    pub name: String,

    /// The key within that Secret.
    #[schemars(length(max = 253), regex(pattern = r"^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$"))]
    pub key: String,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct SecretRef {
    /// The name of a Secret in the Pipeline's namespace.
    #[schemars(length(max = 253), regex(pattern = SECRET_NAME))]
    pub name: String,
}

const SECRET_NAME: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!(has(self.includeColumns) && has(self.excludeColumns))").message("set includeColumns or excludeColumns, not both"))]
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
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExistingRows {
    Refuse,
    Replace,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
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
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnInvalid {
    Stall,
    SetNull,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct CopySpec {
    /// How many key ranges are copied at once. Each takes a connection to both databases. Default 2.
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

    pub fn resync_token(&self) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(Self::RESYNC)
    }
}

impl PipelineSpec {
    /// Every Secret key that the pipeline reads.
    pub fn secret_keys(&self) -> impl Iterator<Item = SecretKeyRef> {
        [&self.source.connection, &self.target.connection].into_iter().flat_map(|connection| {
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
    }
}

impl SecretRef {
    pub fn certificate(&self) -> SecretKeyRef {
        SecretKeyRef { name: self.name.clone(), key: "tls.crt".into() }
    }

    pub fn private_key(&self) -> SecretKeyRef {
        SecretKeyRef { name: self.name.clone(), key: "tls.key".into() }
    }
}
