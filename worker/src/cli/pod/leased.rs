//! Runs a Sink or a Backfill in its Pod: takes the lease, follows the spec, and keeps the state saved.

use std::cell::Cell;
use std::convert::Infallible;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use futures::{Stream, StreamExt};
use penstock_crds::state::{Lease, Leased};
use penstock_crds::{Problem, Reason};
use tokio::time::{Instant, sleep_until, timeout};

use super::api::{api_problem, config_maps};
use super::assignment::{self, Assigned, ReceivedSpec};
use super::environment::Environment;
use super::secrets::POLL_INTERVAL;
use crate::cli::signals::stop_requested;
use crate::model::{Forever, Result};
use crate::state::{ConfigMapStore, Saved, Store, StoreError, keep_saved};

/// A standby takes the lease over a little later than this.
const RENEW_DEADLINE: Duration = Lease::PERIOD.saturating_sub(Duration::from_secs(2));

/// What the holder of the lease does.
pub trait Job: Saved<State: Leased> {
    type Assignment: Assigned + PartialEq;
    type Config: PartialEq;
    /// The environment variable that gives the resource's `namespace/name`.
    const NAME_VARIABLE: &str;

    /// Whether its database refuses the writes of a worker that has been replaced. If not, the worker has to
    /// stop by itself before its lease can pass to another.
    const IS_FENCED: bool;

    /// Looks up the mounted Secrets. `id` is the resource's `namespace/name`.
    fn resolve(id: &str, assignment: &Self::Assignment) -> Result<Self::Config>;

    /// Works on one version of the spec, or reports what keeps that from being run.
    async fn work(&self, generation: i64, config: &Result<Self::Config>) -> Infallible;
}

pub struct LeasedPod(Environment);

impl LeasedPod {
    /// Returns `None` outside a Pod of this kind.
    pub fn from_environment<J: Job>() -> Option<Self> {
        Environment::read(J::NAME_VARIABLE).map(Self)
    }

    /// The resource's `namespace/name`.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Waits for the lease, and runs the job that `start` makes of the state. A worker that loses the lease waits for it again.
    pub async fn run<J: Job>(&self, start: impl Fn(&J::State) -> J) -> Result<ExitCode> {
        let mut stop = pin!(stop_requested());
        let api = config_maps().await?;
        loop {
            let mut store = tokio::select! {
                store = ConfigMapStore::<J::State>::acquire(&api, &self.0.state_config_map, &self.0.name) => store?,
                () = &mut stop => return Ok(ExitCode::SUCCESS),
            };
            tracing::info!(
                term = store.claim().term,
                "this worker took the lease, and is now active"
            );
            let job = start(store.state());
            tokio::select! {
                Err(lost) = keep_renewed(&job, &mut store) => tracing::warn!("{lost}"),
                problem = self.follow_specs(assignment::watch(&api, &self.0.spec_config_map), &job) => return Err(problem),
                () = &mut stop => {
                    store.release(job.state()).await;
                    return Ok(ExitCode::SUCCESS);
                }
            }
        }
    }

    pub async fn config<J: Job>(&self) -> Result<J::Config> {
        let config_map =
            config_maps().await?.get(&self.0.spec_config_map).await.map_err(api_problem)?;
        self.resolve::<J>(&ReceivedSpec::read(&config_map)?)
    }

    pub async fn state<J: Job>(&self) -> Result<J::State> {
        match ConfigMapStore::<J::State>::read(&config_maps().await?, &self.0.state_config_map)
            .await
        {
            Ok(store) => Ok(store.state().clone()),
            Err(StoreError::Transient(error)) => Err(api_problem(error)),
            Err(StoreError::Fatal(problem)) => Err(problem),
        }
    }

    fn resolve<J: Job>(&self, received: &ReceivedSpec<J::Assignment>) -> Result<J::Config> {
        J::resolve(&self.0.id, received.assignment.as_ref().map_err(Clone::clone)?)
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

/// Keeps the job's state saved, until the lease is lost.
async fn keep_renewed<J: Job>(job: &J, store: &mut ConfigMapStore<J::State>) -> Forever {
    let renewed = Cell::new(Instant::now());
    let save = async |state| {
        let began = Instant::now();
        store.save(state).await.inspect(|()| renewed.set(began))
    };
    let expiry = async {
        while renewed.get().elapsed() < RENEW_DEADLINE {
            sleep_until(renewed.get() + RENEW_DEADLINE).await;
        }
    };
    tokio::select! {
        lost = keep_saved(job, save) => lost,
        () = expiry, if !J::IS_FENCED => {
            Err(Reason::Fenced.at("this worker", "it could not renew its lease, and waits until it can"))
        }
    }
}
