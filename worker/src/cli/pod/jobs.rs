//! What the active Pod of a Sink does, and that of a Backfill.

use std::convert::Infallible;
use std::future::pending;

use penstock_crds::state::BackfillActivity;
use penstock_crds::{BackfillAssignment, SinkAssignment};

use super::leased::Job;
use super::secrets::{mounted_backfill, mounted_sink};
use crate::cli::backfill::show;
use crate::config::{BackfillConfig, SinkConfig};
use crate::model::Result;
use crate::{backfill, sink};

impl Job for sink::Progress {
    type Assignment = SinkAssignment;
    type Config = SinkConfig;
    const NAME_VARIABLE: &str = SinkAssignment::SINK_VARIABLE;
    const IS_FENCED: bool = false;

    fn resolve(_: &str, assignment: &SinkAssignment) -> Result<SinkConfig> {
        mounted_sink(&assignment.spec)
    }

    async fn work(&self, generation: i64, config: &Result<SinkConfig>) -> Infallible {
        self.act_on(generation);
        match config {
            Ok(config) => return sink::deliver(config, self).await,
            Err(problem) => self.halt(problem.clone()),
        }
        pending().await
    }
}

impl Job for backfill::Progress {
    type Assignment = BackfillAssignment;
    type Config = BackfillConfig;
    const NAME_VARIABLE: &str = BackfillAssignment::BACKFILL_VARIABLE;
    const IS_FENCED: bool = true;

    fn resolve(id: &str, assignment: &BackfillAssignment) -> Result<BackfillConfig> {
        mounted_backfill(id, &assignment.spec)
    }

    /// The Pod stays up when it is done, until the operator has seen that and removes it.
    async fn work(&self, generation: i64, config: &Result<BackfillConfig>) -> Infallible {
        self.act_on(generation);
        match config {
            Ok(config) if config.spec.suspend == Some(true) => {
                self.set_activity(BackfillActivity::Suspended)
            }
            Ok(config) => tokio::select! {
                _ = backfill::complete(config, false, self, |_| false) => tracing::info!("the Backfill is complete"),
                never = show(self, None) => match never {},
            },
            Err(problem) => self.set_activity(BackfillActivity::Blocked(problem.clone())),
        }
        pending().await
    }
}
