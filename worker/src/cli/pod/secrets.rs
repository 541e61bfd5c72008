//! Reads the Secrets that are mounted into a worker Pod, and notices when they change.

use std::path::Path;
use std::time::Duration;

use penstock_crds::{Assignment, PipelineSpec};

use crate::config::Endpoints;
use crate::model::Result;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub fn mounted_endpoints(spec: &PipelineSpec) -> Result<Endpoints> {
    let folder = Path::new(Assignment::SECRETS_DIR);
    let local_files = false;
    Endpoints::resolve(spec, local_files, |secret| {
        std::fs::read(folder.join(&secret.name).join(&secret.key)).ok()
    })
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
