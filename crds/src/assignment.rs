//! What the operator tells a worker, through the spec ConfigMap and the Pod's environment.

use serde::{Deserialize, Serialize};

use crate::backfill::BackfillSpec;
use crate::feed::FeedSpec;
use crate::format::Document;
use crate::pipeline::PipelineSpec;
use crate::sink::SinkSpec;

/// The content of the spec ConfigMap: all that a worker needs to know about its Pipeline.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// Identifies the pipeline in the target's control tables.
    pub id: String,
    /// The Pipeline's `metadata.generation`.
    pub generation: i64,
    /// Whether the Pipeline is being deleted, in which case the worker stops and cleans up.
    pub deleting: bool,
    /// The value of the Pipeline's resync annotation.
    pub resync: Option<String>,
    pub spec: PipelineSpec,
}

impl Assignment {
    /// The key of the spec ConfigMap that holds the assignment.
    pub const KEY: &str = "pipeline.json";

    /// The environment variable that names the spec ConfigMap.
    pub const SPEC_VARIABLE: &str = "PENSTOCK_SPEC_CONFIGMAP";
    /// The environment variable that names the state ConfigMap.
    pub const STATE_VARIABLE: &str = "PENSTOCK_STATE_CONFIGMAP";
    /// The environment variable that names the worker's own Pod.
    pub const POD_VARIABLE: &str = "PENSTOCK_POD";

    /// The environment variable that gives the Pipeline's `namespace/name`.
    pub const PIPELINE_VARIABLE: &str = "PENSTOCK_PIPELINE";
    /// The environment variable that gives the addresses to serve metrics and probes on.
    pub const LISTEN_VARIABLE: &str = "PENSTOCK_LISTEN";

    /// Each referenced Secret key is mounted at `SECRETS_DIR/name/key`.
    pub const SECRETS_DIR: &str = "/var/run/penstock/secrets";
}

impl Document for Assignment {
    const VERSION: u32 = 2;
    /// Version 2 only adds fields. But a worker that reads version 1 would silently ignore them.
    const MIGRATIONS: &[fn(&mut serde_json::Value)] = &[|_| {}];
}

/// The content of a Feed's spec ConfigMap. The environment of its Pods is otherwise that of an [`Assignment`].
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct FeedAssignment {
    /// The Feed's `metadata.generation`.
    pub generation: i64,
    pub spec: FeedSpec,
}

impl FeedAssignment {
    /// The key of the spec ConfigMap that holds the assignment.
    pub const KEY: &str = "feed.json";

    /// The environment variable that gives the Feed's `namespace/name`.
    pub const FEED_VARIABLE: &str = "PENSTOCK_FEED";
    /// The environment variable that gives the addresses to serve clients on.
    pub const BIND_VARIABLE: &str = "PENSTOCK_BIND";
    /// The environment variable that gives the memory limit, in MiB.
    pub const MEMORY_VARIABLE: &str = "PENSTOCK_MEMORY";
}

impl Document for FeedAssignment {
    const VERSION: u32 = 1;
}

/// The content of a Sink's spec ConfigMap. The environment of its Pods is otherwise that of an [`Assignment`].
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct SinkAssignment {
    /// The Sink's `metadata.generation`.
    pub generation: i64,
    pub spec: SinkSpec,
}

impl SinkAssignment {
    /// The key of the spec ConfigMap that holds the assignment.
    pub const KEY: &str = "sink.json";

    /// The environment variable that gives the Sink's `namespace/name`.
    pub const SINK_VARIABLE: &str = "PENSTOCK_SINK";
}

impl Document for SinkAssignment {
    const VERSION: u32 = 1;
}

/// The content of a Backfill's spec ConfigMap. The environment of its Pods is otherwise that of an [`Assignment`].
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct BackfillAssignment {
    /// The Backfill's `metadata.generation`.
    pub generation: i64,
    pub spec: BackfillSpec,
}

impl BackfillAssignment {
    /// The key of the spec ConfigMap that holds the assignment.
    pub const KEY: &str = "backfill.json";

    /// The environment variable that gives the Backfill's `namespace/name`.
    pub const BACKFILL_VARIABLE: &str = "PENSTOCK_BACKFILL";
}

impl Document for BackfillAssignment {
    const VERSION: u32 = 1;
}
