//! What the operator tells a worker, through the spec ConfigMap and the Pod it builds.

use serde::{Deserialize, Serialize};

use crate::{Document, PipelineSpec};

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// Names the pipeline's records in the target.
    pub id: String,
    pub generation: i64,
    /// The Pipeline is being deleted: stop, and clean up.
    pub deleting: bool,
    /// The value of the Pipeline's resync annotation.
    pub resync: Option<String>,
    pub spec: PipelineSpec,
}

impl Assignment {
    /// The key that holds it in the spec ConfigMap.
    pub const KEY: &str = "pipeline.json";

    /// The variables that name the worker's ConfigMaps and its Pod.
    pub const SPEC_VARIABLE: &str = "PENSTOCK_SPEC_CONFIGMAP";
    pub const STATE_VARIABLE: &str = "PENSTOCK_STATE_CONFIGMAP";
    pub const POD_VARIABLE: &str = "PENSTOCK_POD";

    /// The variables that give its Pipeline's `namespace/name`, and where to serve metrics and probes.
    pub const PIPELINE_VARIABLE: &str = "PENSTOCK_PIPELINE";
    pub const LISTEN_VARIABLE: &str = "PENSTOCK_LISTEN";

    /// Each referenced Secret key is mounted at `SECRETS_DIR/name/key`.
    pub const SECRETS_DIR: &str = "/var/run/penstock/secrets";
}

impl Document for Assignment {
    const VERSION: u32 = 1;
}
