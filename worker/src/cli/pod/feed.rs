//! The commands for a Feed's Pod, which takes its spec from one ConfigMap and reports to another.

use std::convert::Infallible;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use futures::{Stream, StreamExt};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::PostParams;
use penstock_crds::state::{FeedReport, FeedState, Replica};
use penstock_crds::{Document, FeedAssignment};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::api::{api_problem, config_maps};
use super::assignment::{self, ReceivedSpec};
use super::environment::Environment;
use super::secrets::{POLL_INTERVAL, mounted_feed};
use crate::cli::manifest::FeedManifest;
use crate::cli::{check, serve};
use crate::feed::Assigned;
use crate::model::{Forever, Result};

/// A replica writes its report at least this often, and drops the much older reports of Pods that are gone.
const REWRITE_INTERVAL: Duration = Duration::from_mins(2);
const MAX_AGE: SignedDuration = SignedDuration::from_mins(10);
const RETRY_DELAY: Duration = Duration::from_millis(500);

pub struct FeedPod(Environment);

impl FeedPod {
    /// Returns `None` outside a Feed's Pod.
    pub fn from_environment() -> Option<Self> {
        Environment::read(FeedAssignment::FEED_VARIABLE).map(Self)
    }

    pub async fn serve(&self, options: &serve::Options) -> Result<ExitCode> {
        let server = serve::Server::start(&self.0.id, options).await?;
        let api = config_maps().await?;
        let mut specs =
            pin!(assignment::watch::<FeedAssignment>(&api, &self.0.spec_config_map).fuse());
        let first = specs.select_next_some().await?;
        let assigned = watch::Sender::new(resolve(&first));
        let reports = watch::Sender::new(FeedReport::default());
        tokio::select! {
            () = server.serve(assigned.subscribe(), &reports) => Ok(ExitCode::SUCCESS),
            Err(problem) = follow_specs(first, specs, &assigned) => Err(problem),
            never = self.save_reports(&api, reports.subscribe()) => match never {},
        }
    }

    pub async fn check(&self, options: check::Options) -> Result<ExitCode> {
        let config_map =
            config_maps().await?.get(&self.0.spec_config_map).await.map_err(api_problem)?;
        let config = resolve(&ReceivedSpec::read(&config_map)?).config?;
        Ok(check::run(
            None,
            &check::Others {
                feeds: vec![FeedManifest { id: self.0.id.clone(), config }],
                ..check::Others::default()
            },
            options,
        )
        .await)
    }

    /// Serving does not depend on the API server, so a failure is only tried again.
    async fn save_reports(
        &self,
        api: &Api<ConfigMap>,
        mut reports: watch::Receiver<FeedReport>,
    ) -> Infallible {
        loop {
            let report = reports.borrow_and_update().clone();
            match self.save(api, report).await {
                Ok(()) => drop(timeout(REWRITE_INTERVAL, reports.changed()).await),
                Err(kube::Error::Api(status)) if status.is_conflict() => {
                    sleep(RETRY_DELAY.mul_f64(fastrand::f64())).await
                }
                Err(error) => {
                    tracing::warn!("could not save this replica's report, and will retry: {error}");
                    sleep(10 * RETRY_DELAY).await;
                }
            }
        }
    }

    async fn save(&self, api: &Api<ConfigMap>, report: FeedReport) -> kube::Result<()> {
        let mut config_map = api.get(&self.0.state_config_map).await?;
        // The state has only reports, which every replica writes again.
        let mut state = FeedState::of(&config_map).unwrap_or_default();
        let now = Timestamp::now();
        state.replicas.retain(|_, replica| now.duration_since(replica.written_at) < MAX_AGE);
        state.replicas.insert(self.0.name.clone(), Replica { written_at: now, report });
        config_map.data.get_or_insert_default().insert(FeedState::KEY.into(), state.encode());
        api.replace(&self.0.state_config_map, &PostParams::default(), &config_map).await.map(drop)
    }
}

fn resolve(received: &ReceivedSpec<FeedAssignment>) -> Assigned {
    let config = received.assignment.clone().and_then(|assignment| mounted_feed(&assignment.spec));
    Assigned { generation: received.revision.generation, config }
}

/// Passes on each edit of the spec, and each change of a Secret. A deleted Secret does not count as a change.
async fn follow_specs(
    mut received: ReceivedSpec<FeedAssignment>,
    mut specs: impl Stream<Item = Result<ReceivedSpec<FeedAssignment>>> + Unpin,
    assigned: &watch::Sender<Assigned>,
) -> Forever {
    loop {
        if let Ok(Some(next)) = timeout(POLL_INTERVAL, specs.next()).await {
            received = next?;
        }
        let latest = resolve(&received);
        let is_lost_secret =
            latest.config.is_err() && latest.generation == assigned.borrow().generation;
        if !is_lost_secret && latest != *assigned.borrow() {
            tracing::info!(generation = latest.generation, "loaded the Feed's spec and Secrets");
            assigned.send_replace(latest);
        }
    }
}
