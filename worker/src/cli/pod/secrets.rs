//! Reads the Secrets that are mounted into a worker Pod, and notices when they change.

use std::path::Path;
use std::time::Duration;

use penstock_crds::{Assignment, BackfillSpec, FeedSpec, PipelineSpec, SecretKeyRef, SinkSpec};

use crate::config::{BackfillConfig, Endpoints, FeedConfig, SinkConfig};
use crate::model::Result;

pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// A URL in a Pod may not name local files or Unix sockets.
const LOCAL_FILES: bool = false;

fn mounted(secret: &SecretKeyRef) -> Option<Vec<u8>> {
    std::fs::read(Path::new(Assignment::SECRETS_DIR).join(&secret.name).join(&secret.key)).ok()
}

pub fn mounted_endpoints(spec: &PipelineSpec) -> Result<Endpoints> {
    Endpoints::resolve(spec, LOCAL_FILES, mounted)
}

pub fn mounted_feed(spec: &FeedSpec) -> Result<FeedConfig> {
    FeedConfig::resolve(spec, LOCAL_FILES, mounted)
}

pub fn mounted_sink(spec: &SinkSpec) -> Result<SinkConfig> {
    SinkConfig::resolve(spec, false, LOCAL_FILES, mounted)
}

pub fn mounted_backfill(id: &str, spec: &BackfillSpec) -> Result<BackfillConfig> {
    BackfillConfig::resolve(id, spec, LOCAL_FILES, mounted)
}

/// Returns when the mounted Secrets no longer match `current`. A deleted Secret does not count as a
/// change, so the worker keeps its connections.
pub async fn wait_for_rotation(spec: &PipelineSpec, current: &Endpoints) {
    loop {
        if let Ok(mounted) = mounted_endpoints(spec)
            && mounted != *current
        {
            tracing::info!("a Secret has changed, so the worker reconnects with the new values");
            return;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
