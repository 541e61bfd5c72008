//! The worker in a Pod: it follows its spec ConfigMap, and stays up through stalls to report them.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube_runtime::{WatchStreamExt, watcher};
use penstock_crds::state::{Activity, Report, SlotReport};
use penstock_crds::{Assignment, Problem, Reason};

use super::assignment::{Received, Revision};
use super::metrics::Metrics;
use super::retry::Retry;
use super::supervise::{OnStall, supervise};
use super::{check, databases, progress, stop_requested};
use crate::engine::{Claim, Job, Journal, Remembered, Resync};
use crate::model::{Endpoints, Result};
use crate::state::{self, ConfigMapStore, Store, Unsaved};

pub struct Pod {
    name: String,
    pipeline: String,
    spec_map: String,
    state_map: String,
}

impl Pod {
    pub fn from_environment() -> Option<Self> {
        Some(Self {
            name: std::env::var(Assignment::POD_VARIABLE).ok()?,
            pipeline: std::env::var(Assignment::PIPELINE_VARIABLE).ok()?,
            spec_map: std::env::var(Assignment::SPEC_VARIABLE).ok()?,
            state_map: std::env::var(Assignment::STATE_VARIABLE).ok()?,
        })
    }

    pub async fn run(&self, listen: &[SocketAddr]) -> Result<ExitCode> {
        let mut stop = pin!(stop_requested());
        let (api, metrics) = (config_maps().await?, Metrics::serve(listen, &self.pipeline).await?);
        loop {
            let mut store = tokio::select! {
                store = ConfigMapStore::acquire(&api, &self.state_map, &self.name) => store?,
                () = &mut stop => return Ok(ExitCode::SUCCESS),
            };
            let (claim, journal) = (store.claim(), Journal::new(store.state().cursors.clone()));
            metrics.follow(&journal);
            tracing::info!(term = claim.term, "took the lease");
            tokio::select! {
                Err(lost) = state::keep(&mut store, &journal) => tracing::warn!("{lost}"),
                problem = serve(self.assignments(&api), &claim, &journal) => return Err(problem),
                never = progress::show(&journal, None) => match never {},
                () = &mut stop => {
                    let page = journal.page().clone();
                    store.release(page).await;
                    return Ok(ExitCode::SUCCESS);
                }
            }
        }
    }

    pub async fn check(&self, options: check::Options) -> Result<ExitCode> {
        let store = ConfigMapStore::read(&config_maps().await?, &self.state_map).await;
        let store = store.map_err(|error| match error {
            Unsaved::Later(error) => unreachable_api(error),
            Unsaved::Never(problem) => problem,
        })?;
        self.with_job(async |job| check::run(job, Remembered::of(store.state()), options).await)
            .await
    }

    /// Runs a command on this Pod's Pipeline.
    pub async fn with_job(
        &self,
        command: impl AsyncFnOnce(Job) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        let object = config_maps().await?.get(&self.spec_map).await.map_err(unreachable_api)?;
        let Assignment { id, spec, resync: token, .. } = Received::read(&object)?.assignment?;
        let resync = &Resync { token, now: false.into() };
        command(Job { id: &id, spec: &spec, endpoints: &mounted_endpoints(&spec)?, resync }).await
    }

    fn assignments(&self, api: &Api<ConfigMap>) -> impl Stream<Item = Result<Received>> {
        let only_ours =
            watcher::Config::default().fields(&format!("metadata.name={}", self.spec_map));
        watcher(api.clone(), only_ours).default_backoff().applied_objects().filter_map(
            async |event| {
                let object = event
                    .inspect_err(|error| tracing::warn!("the spec is not being watched: {error}"))
                    .ok()?;
                Some(Received::read(&object))
            },
        )
    }
}

/// Works on the newest assignment, and drops the work when a different one arrives.
async fn serve(
    assignments: impl Stream<Item = Result<Received>>,
    claim: &Claim,
    journal: &Journal,
) -> Problem {
    let mut assignments = pin!(assignments.fuse());
    let mut next_after = async |current: Option<&Received>| loop {
        match assignments.select_next_some().await {
            Ok(next) if Some(&next) == current => {}
            next => return next,
        }
    };
    let (mut next, mut held) = (next_after(None).await, None);
    loop {
        let current = match next {
            Ok(received) => received,
            Err(problem) => return problem,
        };
        let Revision { generation, resync } = current.revision.clone();
        journal.write(|page| {
            page.setback = None;
            page.report = Report {
                generation,
                resync,
                slot: page.report.slot.clone(),
                notices: page.report.notices.clone(),
                ..Report::default()
            }
        });
        let act = async {
            match &current.assignment {
                Ok(assignment) => work(assignment, claim, journal, &mut held).await,
                Err(problem) => await_replacement(problem, journal).await,
            }
        };
        next = tokio::select! {
            next = next_after(Some(&current)) => next,
            never = act => match never {},
        };
    }
}

/// Stays up, so that status says why no rows move and the lease is handed over at once.
async fn await_replacement(problem: &Problem, journal: &Journal) -> Infallible {
    tracing::warn!("{problem}");
    journal.write(|page| page.report.slot = SlotReport::default());
    journal.write_halt(Activity::Blocked(problem.clone()));
    std::future::pending().await
}

/// `held` keeps the last credentials for the clean-up, because Helm deletes a Secret before the
/// Pipeline that uses it.
async fn work(
    assignment: &Assignment,
    claim: &Claim,
    journal: &Journal,
    held: &mut Option<Endpoints>,
) -> Infallible {
    let Assignment { id, spec, deleting, generation, .. } = assignment;
    tracing::info!(generation, deleting, "took up the spec");
    let (mut retry, resync) =
        (Retry::new(), &Resync { token: assignment.resync.clone(), now: false.into() });
    // Without cursors nothing was ever made, or it has been removed.
    while !(*deleting && journal.page().cursors.is_none()) {
        let attempt = async {
            let endpoints = &match (mounted_endpoints(spec), held.clone()) {
                (Err(_), Some(endpoints)) if *deleting => endpoints,
                (mounted, _) => held.insert(mounted?).clone(),
            };
            let job = Job { id, spec, endpoints, resync };
            if *deleting {
                return databases::cleanup(job, claim, journal)
                    .await
                    .map(|summary| tracing::info!("{summary}"));
            }
            tokio::select! {
                problem = supervise(job, claim, journal, OnStall::LookAgain) => Err(problem),
                () = rotation(spec, endpoints) => Ok(()),
            }
        };
        if let Err(problem) = attempt.await {
            // Nothing is watching the slot now.
            journal.write(|page| page.report.slot = SlotReport::default());
            retry.after(problem, journal).await;
        }
    }
    std::future::pending().await
}

/// Returns when the mounted Secrets have other values. One that is gone changes nothing.
async fn rotation(spec: &penstock_crds::PipelineSpec, current: &Endpoints) {
    while !mounted_endpoints(spec).is_ok_and(|mounted| mounted != *current) {
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    tracing::info!("a Secret has changed, so the worker connects again");
}

fn mounted_endpoints(spec: &penstock_crds::PipelineSpec) -> Result<Endpoints> {
    let folder = Path::new(Assignment::SECRETS_DIR);
    Endpoints::resolve(spec, false, |secret| {
        std::fs::read(folder.join(&secret.name).join(&secret.key)).ok()
    })
}

async fn config_maps() -> Result<Api<ConfigMap>> {
    kube::Client::try_default().await.map(Api::default_namespaced).map_err(unreachable_api)
}

fn unreachable_api(error: impl std::fmt::Display) -> Problem {
    Reason::StateUnreadable
        .at("the API server", error)
        .fix("Check the Pod's service account and network.")
}
