//! The commands for a worker Pod, whose spec and state are in two ConfigMaps.
//!
//! A worker Pod does not exit when its pipeline stalls. It stays up to report the problem.

mod api;
mod assignment;
mod environment;
mod feed;
mod jobs;
mod leased;
mod secrets;
mod worker;

use std::net::SocketAddr;
use std::pin::pin;
use std::process::ExitCode;

use api::{api_problem, config_maps};
use assignment::ReceivedSpec;
use environment::Environment;
pub use feed::FeedPod;
pub use leased::LeasedPod;
use penstock_crds::Assignment;

use super::metrics::Metrics;
use super::signals::stop_requested;
use super::{check, progress};
use crate::commands::LastRun;
use crate::config::{PipelineConfig, ResyncRequest, SpecEdits};
use crate::model::Result;
use crate::state::{self, ConfigMapStore, Store, StoreError};
use crate::status::StatusReporter;

pub struct Pod(Environment);

impl Pod {
    /// Returns `None` outside a worker Pod.
    pub fn from_environment() -> Option<Self> {
        Environment::read(Assignment::PIPELINE_VARIABLE).map(Self)
    }

    /// Waits for the lease and runs the pipeline. A worker that loses the lease waits for it again.
    pub async fn run(&self, listen: &[SocketAddr]) -> Result<ExitCode> {
        let mut stop = pin!(stop_requested());
        let api = config_maps().await?;
        let metrics = Metrics::serve(listen, &self.0.id).await?;
        loop {
            let mut store = tokio::select! {
                store = <ConfigMapStore>::acquire(&api, &self.0.state_config_map, &self.0.name) => store?,
                () = &mut stop => return Ok(ExitCode::SUCCESS),
            };
            let claim = store.claim();
            let reporter = StatusReporter::new(store.state().cursors.clone());
            metrics.follow(&reporter);
            tracing::info!(term = claim.term, "this worker took the lease, and is now active");

            let specs = assignment::watch::<Assignment>(&api, &self.0.spec_config_map);
            tokio::select! {
                Err(lost) = state::save_periodically(&mut store, &reporter) => {
                    tracing::warn!("{lost}");
                }
                problem = worker::follow_specs(specs, &claim, &reporter) => return Err(problem),
                never = progress::show(&reporter, None) => match never {},
                () = &mut stop => {
                    let snapshot = reporter.snapshot().clone();
                    store.release(snapshot.into()).await;
                    return Ok(ExitCode::SUCCESS);
                }
            }
        }
    }

    pub async fn check(&self, options: check::Options) -> Result<ExitCode> {
        let api = config_maps().await?;
        let store = match <ConfigMapStore>::read(&api, &self.0.state_config_map).await {
            Ok(store) => store,
            Err(StoreError::Transient(error)) => return Err(api_problem(error)),
            Err(StoreError::Fatal(problem)) => return Err(problem),
        };
        let last_run = LastRun::of(store.state());
        self.with_job(async |config| {
            Ok(check::run(Some((config, last_run)), &check::Others::default(), options).await)
        })
        .await
    }

    /// Runs a command on this Pod's Pipeline.
    pub async fn with_job(
        &self,
        command: impl AsyncFnOnce(PipelineConfig) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        let api = config_maps().await?;
        let config_map = api.get(&self.0.spec_config_map).await.map_err(api_problem)?;
        let Assignment { id, spec, resync, .. } =
            ReceivedSpec::<Assignment>::read(&config_map)?.assignment?;
        let resync = ResyncRequest { token: resync, now: false.into() };
        let endpoints = secrets::mounted_endpoints(&spec)?;
        command(PipelineConfig {
            id: &id,
            spec: &spec,
            endpoints: &endpoints,
            resync: &resync,
            edits: &SpecEdits::default(),
            is_reverse: false,
        })
        .await
    }
}
