//! The Sink's spec and status. Field comments are the help text that `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::connection::{SecretKeyRef, TargetSpec, no_password_in_url, one_url};
use crate::receiver::{KafkaSpec, WebhookSpec};
use crate::status::{Warning, unobserved};
use crate::worker::WorkerSpec;

/// Which changes to deliver, and to which receiver.
#[derive(CustomResource, KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[kube(
    group = "penstock.dev",
    version = "v1alpha1",
    kind = "Sink",
    doc = "A Sink delivers the changes in a Pipeline's change log or history table to a webhook or to Kafka, at least once and in order for each key.",
    category = "penstock",
    namespaced,
    cel,
    status = "SinkStatus",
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
    printcolumn(name = "Lag", type_ = "integer", json_path = ".status.lagSeconds"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[x_kube(validation = Rule::new("!has(self.webhook) || !has(self.kafka)").message("set only one of webhook and kafka"))]
#[serde(rename_all = "camelCase")]
pub struct SinkSpec {
    /// The database that a Pipeline writes to. The user needs only SELECT. If schema is set, a log
    /// without a schema is looked up only there.
    #[x_kube(validation = one_url(), validation = no_password_in_url())]
    pub database: TargetSpec,

    /// The Pipeline's changelog.table, or one of its history tables, as name or schema.name.
    #[schemars(length(min = 1, max = 256))]
    pub log: String,

    /// The tables whose changes to deliver, by name or by wildcard, as the log names them. A name
    /// without a schema matches in any schema. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2500))]
    pub tables: Option<Vec<String>>,

    /// Where a new Sink begins. Snapshot: with the tables' current rows. Earliest: with the oldest
    /// change in the log. Latest: with the next change. The default is Snapshot for a change log, and
    /// Earliest for a history table, which has no snapshots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_from: Option<StartFrom>,

    /// Any text. Giving it a new value makes the Sink begin again, as startFrom says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub resync: Option<String>,

    /// The ids of changes that are not to be delivered. The message of a stall gives the id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    pub skip: Option<Vec<String>>,

    /// Deliver by HTTP POST. Set either this or kafka.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = one_url())]
    pub webhook: Option<WebhookSpec>,

    /// Deliver to one Kafka topic for each table. Set either this or webhook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaSpec>,

    /// Settings for the Pods, of which one is active. The operator chooses their image and service account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<WorkerSpec>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub enum StartFrom {
    Snapshot,
    Earliest,
    Latest,
}

impl SinkSpec {
    /// Every Secret key that the Sink reads.
    pub fn secret_keys(&self) -> impl Iterator<Item = SecretKeyRef> {
        let webhook = self.webhook.iter().flat_map(WebhookSpec::secret_keys);
        let kafka = self.kafka.iter().flat_map(KafkaSpec::secret_keys);
        self.database.connection.secret_keys().chain(webhook).chain(kafka)
    }
}

/// What the Sink is doing, as last reported by its worker.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
// kstatus treats an object with no status as ready, so a new Sink gets a default status.
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct SinkStatus {
    /// The generation of the spec that this status describes.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,

    /// Ready: the worker is delivering. Reconciling: it is starting or retrying. Stalled: nothing is
    /// delivered until someone applies the fix in the message. CaughtUp: the receiver has every
    /// snapshot and all but the newest changes. LogRetained: no undelivered change is close to
    /// expiring. WorkersHealthy: no Pod is failing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The age of the oldest change that has not been delivered, or 0 if there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_seconds: Option<i64>,

    /// The time until that change expires from the log. It is absent if the log keeps its rows for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_in_seconds: Option<i64>,

    /// How many attempts to deliver have failed since the Sink last made progress.
    #[serde(default)]
    pub failures: i64,

    /// Risks that do not stop the Sink, such as an entry of tables that matches nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}
