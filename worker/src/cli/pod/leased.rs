//! Runs a Sink or a Backfill in its Pod: takes the lease, follows the spec, and keeps the state saved.

use std::convert::Infallible;
use std::pin::pin;
use std::process::ExitCode;

use futures::{Stream, StreamExt};
use penstock_crds::state::Leased;
use penstock_crds::{Assignment, Problem};
use tokio::time::timeout;

use super::api::{api_problem, config_maps};
use super::assignment::{self, Assigned, ReceivedSpec};
use super::secrets::POLL_INTERVAL;
use crate::cli::signals::stop_requested;
use crate::model::Result;
use crate::state::{ConfigMapStore, Saved, Store, StoreError, keep_saved};

/// What the holder of the lease does.
pub trait Job: Saved<State: Leased> {
    type Assignment: Assigned + PartialEq;
    type Config: PartialEq;
    /// The environment variable that gives the resource's `namespace/name`.
    const NAME_VARIABLE: &str;

    /// Looks up the mounted Secrets. `id` is the resource's `namespace/name`.
    fn resolve(id: &str, assignment: &Self::Assignment) -> Result<Self::Config>;

    /// Works on one version of the spec, or reports what keeps that from being run.
    async fn work(&self, generation: i64, config: &Result<Self::Config>) -> Infallible;
}

/// What the operator tells such a Pod through environment variables.
pub struct LeasedPod {
    name: String,
    /// The resource's `namespace/name`.
    pub id: String,
    spec_config_map: String,
    state_config_map: String,
}

impl LeasedPod {
    /// Returns `None` outside a Pod of this kind.
    pub fn from_environment<J: Job>() -> Option<Self> {
        Some(Self {
            name: std::env::var(Assignment::POD_VARIABLE).ok()?,
            id: std::env::var(J::NAME_VARIABLE).ok()?,
            spec_config_map: std::env::var(Assignment::SPEC_VARIABLE).ok()?,
            state_config_map: std::env::var(Assignment::STATE_VARIABLE).ok()?,
        })
    }

    /// Waits for the lease, and runs the job that `start` makes of the state. A worker that loses the lease waits for it again.
    pub async fn run<J: Job>(&self, start: impl Fn(&J::State) -> J) -> Result<ExitCode> {
        let mut stop = pin!(stop_requested());
        let api = config_maps().await?;
        loop {
            let mut store = tokio::select! {
                store = ConfigMapStore::<J::State>::acquire(&api, &self.state_config_map, &self.name) => store?,
                () = &mut stop => return Ok(ExitCode::SUCCESS),
            };
            tracing::info!(
                term = store.claim().term,
                "this worker took the lease, and is now active"
            );
            let job = start(store.state());
            tokio::select! {
                Err(lost) = keep_saved(&job, async |state| store.save(state).await) => tracing::warn!("{lost}"),
                problem = self.follow_specs(assignment::watch(&api, &self.spec_config_map), &job) => return Err(problem),
                () = &mut stop => {
                    store.release(job.state()).await;
                    return Ok(ExitCode::SUCCESS);
                }
            }
        }
    }

    pub async fn config<J: Job>(&self) -> Result<J::Config> {
        let config_map =
            config_maps().await?.get(&self.spec_config_map).await.map_err(api_problem)?;
        self.resolve::<J>(&ReceivedSpec::read(&config_map)?)
    }

    pub async fn state<J: Job>(&self) -> Result<J::State> {
        match ConfigMapStore::<J::State>::read(&config_maps().await?, &self.state_config_map).await
        {
            Ok(store) => Ok(store.state().clone()),
            Err(StoreError::Transient(error)) => Err(api_problem(error)),
            Err(StoreError::Fatal(problem)) => Err(problem),
        }
    }

    fn resolve<J: Job>(&self, received: &ReceivedSpec<J::Assignment>) -> Result<J::Config> {
        J::resolve(&self.id, received.assignment.as_ref().map_err(Clone::clone)?)
    }

    /// Starts the work again after each edit of the spec or of a Secret.
    async fn follow_specs<J: Job>(
        &self,
        specs: impl Stream<Item = Result<ReceivedSpec<J::Assignment>>>,
        job: &J,
    ) -> Problem {
        let mut specs = pin!(specs.fuse());
        let mut next = specs.select_next_some().await;
        loop {
            let received = match next {
                Ok(received) => received,
                Err(problem) => return problem,
            };
            let config = self.resolve::<J>(&received);
            let edited = async {
                loop {
                    match timeout(POLL_INTERVAL, specs.select_next_some()).await {
                        Ok(next) if next.as_ref() != Ok(&received) => return Some(next),
                        // A deleted Secret does not count as a change.
                        _ if self
                            .resolve::<J>(&received)
                            .is_ok_and(|mounted| config.as_ref() != Ok(&mounted)) =>
                        {
                            return None;
                        }
                        _ => {}
                    }
                }
            };
            let edit = tokio::select! {
                never = job.work(received.revision.generation, &config) => match never {},
                edit = edited => edit,
            };
            next = edit.unwrap_or(Ok(received));
        }
    }
}
