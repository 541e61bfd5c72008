//! The commands for a Sink's Pod, which takes its spec from one ConfigMap and keeps its cursor in another.

use std::pin::pin;
use std::process::ExitCode;

use futures::{Stream, StreamExt};
use penstock_crds::state::SinkState;
use penstock_crds::{Assignment, Problem, SinkAssignment};
use tokio::time::timeout;

use super::api::{api_problem, config_maps};
use super::assignment::{self, ReceivedSpec};
use super::secrets::{POLL_INTERVAL, mounted_sink};
use crate::cli::check::{self, Readers};
use crate::cli::deliver::{self, save_periodically};
use crate::cli::manifest::SinkManifest;
use crate::cli::signals::stop_requested;
use crate::config::SinkConfig;
use crate::model::Result;
use crate::sink::{self, Progress};
use crate::state::{ConfigMapStore, Store};

type Received = ReceivedSpec<SinkAssignment>;

/// What the operator tells a Sink's Pod through environment variables.
pub struct SinkPod {
    name: String,
    /// The Sink's `namespace/name`.
    sink: String,
    spec_config_map: String,
    state_config_map: String,
}

impl SinkPod {
    /// Returns `None` outside a Sink's Pod.
    pub fn from_environment() -> Option<Self> {
        Some(Self {
            name: std::env::var(Assignment::POD_VARIABLE).ok()?,
            sink: std::env::var(SinkAssignment::SINK_VARIABLE).ok()?,
            spec_config_map: std::env::var(Assignment::SPEC_VARIABLE).ok()?,
            state_config_map: std::env::var(Assignment::STATE_VARIABLE).ok()?,
        })
    }

    /// Waits for the lease and delivers. A worker that loses the lease waits for it again.
    pub async fn deliver(&self, options: &deliver::Options) -> Result<ExitCode> {
        let mut stop = pin!(stop_requested());
        let api = config_maps().await?;
        let metrics = deliver::serve_metrics(&self.sink, options).await?;
        loop {
            let mut store = tokio::select! {
                store = ConfigMapStore::<SinkState>::acquire(&api, &self.state_config_map, &self.name) => store?,
                () = &mut stop => return Ok(ExitCode::SUCCESS),
            };
            tracing::info!(
                term = store.claim().term,
                "this worker took the lease, and is now active"
            );
            let progress = Progress::new(store.state().cursor.clone(), &metrics);
            let specs = assignment::watch(&api, &self.spec_config_map);
            tokio::select! {
                Err(lost) = save_periodically(&progress, async |state| store.save(state).await) => tracing::warn!("{lost}"),
                problem = follow_specs(specs, &progress) => return Err(problem),
                () = &mut stop => {
                    store.release(progress.state()).await;
                    return Ok(ExitCode::SUCCESS);
                }
            }
            metrics.stand_by();
        }
    }

    pub async fn check(&self, options: check::Options) -> Result<ExitCode> {
        let config_map =
            config_maps().await?.get(&self.spec_config_map).await.map_err(api_problem)?;
        let config = resolve(&Received::read(&config_map)?)?;
        let sink = SinkManifest { id: self.sink.clone(), name: String::new(), config };
        Ok(check::run(None, &Readers { sinks: vec![sink], ..Readers::default() }, options).await)
    }
}

fn resolve(received: &Received) -> Result<SinkConfig> {
    mounted_sink(&received.assignment.as_ref().map_err(Clone::clone)?.spec)
}

/// Delivers, and starts again from the cursor after each edit of the spec or of a Secret.
async fn follow_specs(specs: impl Stream<Item = Result<Received>>, progress: &Progress) -> Problem {
    let mut specs = pin!(specs.fuse());
    let mut next = specs.select_next_some().await;
    loop {
        let received = match next {
            Ok(received) => received,
            Err(problem) => return problem,
        };
        let config = resolve(&received);
        progress.act_on(received.revision.generation);
        let delivering = async {
            match &config {
                Ok(config) => return sink::deliver(config, progress).await,
                Err(problem) => progress.halt(problem.clone()),
            }
            std::future::pending().await
        };
        let edited = async {
            loop {
                match timeout(POLL_INTERVAL, specs.select_next_some()).await {
                    Ok(next) if next.as_ref() != Ok(&received) => return Some(next),
                    // A deleted Secret does not count as a change.
                    _ if resolve(&received)
                        .is_ok_and(|mounted| config.as_ref() != Ok(&mounted)) =>
                    {
                        return None;
                    }
                    _ => {}
                }
            }
        };
        let edit = tokio::select! {
            never = delivering => match never {},
            edit = edited => edit,
        };
        next = edit.unwrap_or(Ok(received));
    }
}
