//! The Feed's spec and status. Field comments are the help text that `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::connection::{SecretKeyRef, TargetSpec, no_password_in_url, one_url};
use crate::status::{Warning, unobserved};
use crate::worker::WorkerSpec;

/// Which rows clients may subscribe to, and how they prove who they are.
#[derive(CustomResource, KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[kube(
    group = "penstock.dev",
    version = "v1alpha1",
    kind = "Feed",
    doc = "A Feed lets browsers and apps subscribe to their own rows in a Pipeline's target database, and sends them each change as it commits.",
    category = "penstock",
    namespaced,
    cel,
    status = "FeedStatus",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Service", type_ = "string", json_path = ".status.service"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct FeedSpec {
    /// The PostgreSQL database that a Pipeline writes to. The user needs only SELECT, on the change
    /// log and on the shapes' tables. If schema is set, a name without a schema is looked up only there.
    #[x_kube(validation = one_url(), validation = no_password_in_url())]
    pub database: TargetSpec,

    /// The Pipeline's changelog.table, as name or schema.name.
    #[schemars(length(min = 1, max = 256))]
    pub log: String,

    /// How tokens are verified. Set exactly one of jwksUrl, secretRef and public.
    #[x_kube(
        validation = Rule::new("(has(self.jwksUrl) ? 1 : 0) + (has(self.secretRef) ? 1 : 0) + (has(self.public) && self.public ? 1 : 0) == 1").message("set exactly one of jwksUrl, secretRef and public: true"),
        validation = Rule::new("!has(self.jwksUrl) || has(self.issuer) && has(self.audience)").message("jwksUrl needs issuer and audience")
    )]
    pub auth: AuthSpec,

    /// The origins of the web pages that may subscribe, such as https://shop.example.com, or * for
    /// any. By default, only pages of the Feed's own origin may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 100), inner(length(max = 300)))]
    #[x_kube(validation = Rule::new("self.all(origin, origin == '*' || origin.matches('^[a-z][-+.a-z0-9]*://[^/?#*A-Z ]+$'))").message("write each origin in lower case as scheme://host or scheme://host:port, with no path and no slash at the end, or write *"))]
    pub allowed_origins: Option<Vec<String>>,

    /// The sets of rows that a client can subscribe to.
    #[schemars(length(max = 200))]
    #[x_kube(validation = Rule::new("size(self) >= 1 && size(self) <= 200").message("list between 1 and 200 shapes"))]
    pub shapes: Vec<ShapeSpec>,

    /// The number of Pods, from 1 to 50. All of them serve clients, and a client can resume on any.
    /// The default is worker.replicas, or else 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self >= 1 && self <= 50").message("replicas must be between 1 and 50"))]
    pub replicas: Option<i32>,

    /// Settings for the Pods. The operator chooses their image and service account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<WorkerSpec>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct AuthSpec {
    /// The URL of the identity provider's JSON Web Key Set. It needs issuer and audience.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    #[x_kube(validation = Rule::new("self.matches('^https?://[^/@]+(/|$)')").message("jwksUrl must be an https or http URL without a user name"))]
    pub jwks_url: Option<String>,

    /// The Secret key that contains the secret with which tokens are signed, by HS256.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretKeyRef>,

    /// Set to true to let anyone subscribe, without a token. No shape can then use claims.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub public: Option<bool>,

    /// The value that a token's iss claim must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub issuer: Option<String>,

    /// The value that a token's aud claim must have or contain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub audience: Option<String>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct ShapeSpec {
    /// What clients call the shape.
    #[schemars(length(max = 63))]
    #[x_kube(validation = Rule::new("self.matches('^[a-zA-Z0-9][-_.a-zA-Z0-9]*$')").message("a shape's name must start with a letter or a digit, and may contain only letters, digits and - _ ."))]
    pub name: String,

    /// A table or view in the change log, as name or schema.name.
    #[schemars(length(min = 1, max = 256))]
    pub table: String,

    /// The columns that clients get, which must include the key. The default is all, including
    /// any that the table gains later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1600))]
    pub columns: Option<Vec<String>>,

    /// Columns for each of which the client must give a value. It gets the rows that have those values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub parameters: Option<Vec<String>>,

    /// Each key is a column, and each value the token's claim that the column must equal. A dot
    /// leads into a nested claim, as in app_metadata.org.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claims: Option<BTreeMap<String, String>>,

    /// A row that must exist, such as a membership. When it goes, the subscription ends before any
    /// later change is sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires: Option<RequiresSpec>,
}

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct RequiresSpec {
    /// A table or incremental view in the change log, as name or schema.name.
    #[schemars(length(min = 1, max = 256))]
    pub table: String,

    /// Each key is a column of that table, and each value the shape's parameter that the column must equal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<BTreeMap<String, String>>,

    /// Each key is a column of that table, and each value the token's claim that the column must equal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claims: Option<BTreeMap<String, String>>,
}

impl FeedSpec {
    /// `replicas`, or its default.
    pub fn replica_count(&self) -> i32 {
        self.replicas.or(self.worker.as_ref().and_then(|worker| worker.replicas)).unwrap_or(1)
    }

    /// Every Secret key that the Feed reads.
    pub fn secret_keys(&self) -> impl Iterator<Item = SecretKeyRef> {
        self.database.connection.secret_keys().chain(self.auth.secret_ref.clone())
    }
}

/// What the Feed is doing, as last reported by its replicas.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
// kstatus treats an object with no status as ready, so a new Feed gets a default status.
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct FeedStatus {
    /// The generation of the spec that this status describes.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,

    /// Ready: every running replica serves every shape of the current spec. Reconciling: a replica is
    /// starting or retrying. Stalled: some shapes are not served until someone applies the fix in the
    /// message. CaughtUp: changes reach clients without delay. WorkersHealthy: no Pod is failing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The name of the Service that clients connect to, on port 80.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,

    /// How many replicas serve every shape of the current spec.
    #[serde(default)]
    pub ready_replicas: i32,

    /// Risks that do not stop the Feed, such as a missing index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}
