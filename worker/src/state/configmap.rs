//! State in a ConfigMap. Every write carries the version that was read, so one worker wins a race.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube_runtime::{WatchStreamExt, watcher};
use penstock_crds::state::{Lease, State};
use penstock_crds::{Document, Reason};
use tokio::time::{Instant, timeout};

use super::{Store, Unsaved};
use crate::engine::{Claim, Page};
use crate::model::Result;

/// A standby also looks whenever the ConfigMap changes.
const LOOK: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(5);

pub struct ConfigMapStore {
    api: Api<ConfigMap>,
    name: String,
    object: ConfigMap,
    state: State,
}

impl ConfigMapStore {
    /// Stands by until the lease is free, is this Pod's from before a restart, or has stood still.
    pub async fn acquire(api: &Api<ConfigMap>, name: &str, pod: &str) -> Result<Self> {
        let mut watched: Option<(Lease, Instant)> = None;
        let only_ours = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let mut changes = pin!(watcher(api.clone(), only_ours).default_backoff());
        loop {
            match Self::read(api, name).await {
                Err(Unsaved::Never(problem)) => return Err(problem),
                Err(Unsaved::Later(error)) => {
                    tracing::warn!("the lease was not read: {error}");
                    // Its holder cannot renew it either, and that is no sign of death.
                    watched = None;
                }
                Ok(mut store) => {
                    let lease = store.state.lease.clone();
                    let still_since = watched
                        .filter(|(seen, _)| *seen == lease)
                        .map_or_else(Instant::now, |(_, since)| since);
                    let free = lease.holder.as_ref().is_none_or(|holder| holder == pod);
                    let taken =
                        Lease { holder: Some(pod.into()), term: lease.term + 1, renewals: 0 };
                    let state =
                        State { lease: taken, cursors: store.state.cursors.clone(), report: None };
                    if free || still_since.elapsed() >= Lease::PERIOD {
                        match store.write(state).await {
                            Ok(()) => return Ok(store),
                            Err(Unsaved::Never(problem)) => return Err(problem),
                            Err(Unsaved::Later(error)) => {
                                tracing::warn!("the lease was not taken: {error}")
                            }
                        }
                    }
                    watched = Some((lease, still_since));
                }
            }
            let _ = timeout(LOOK, changes.next()).await;
        }
    }

    /// Reads the state without taking the lease.
    pub async fn read(api: &Api<ConfigMap>, name: &str) -> std::result::Result<Self, Unsaved> {
        let object = promptly(api.get(name)).await?;
        let state = State::of(&object).map_err(|error| {
            Unsaved::Never(Reason::StateUnreadable.at(format!("ConfigMap {name}"), error))
        })?;
        Ok(Self { api: api.clone(), name: name.into(), object, state })
    }

    /// Frees the lease, so that a successor need not wait for it to expire.
    pub async fn release(mut self, page: Page) {
        let lease = Lease { holder: None, ..self.state.lease.clone() };
        if self.write(State { lease, cursors: page.cursors, report: None }).await.is_err() {
            tracing::warn!("the lease was not released, so it has to expire");
        }
    }

    async fn write(&mut self, state: State) -> std::result::Result<(), Unsaved> {
        let mut object = self.object.clone();
        object.data.get_or_insert_default().insert(State::KEY.into(), state.encode());
        self.object = promptly(self.api.replace(&self.name, &Default::default(), &object)).await?;
        self.state = state;
        Ok(())
    }
}

impl Store for ConfigMapStore {
    fn claim(&self) -> Claim {
        let owner =
            format!("ConfigMap {}", self.object.metadata.uid.as_deref().unwrap_or_default());
        Claim { owner, term: self.state.lease.term }
    }

    fn state(&self) -> &State {
        &self.state
    }

    async fn save(&mut self, page: Page) -> std::result::Result<(), Unsaved> {
        let lease = Lease { renewals: self.state.lease.renewals + 1, ..self.state.lease.clone() };
        let state = State { lease, cursors: page.cursors, report: Some(page.report) };
        if self.write(state.clone()).await.is_ok() {
            return Ok(());
        }
        // Somebody may only have labelled it, or the last write's answer may have been lost.
        let current = Self::read(&self.api, &self.name).await?;
        if current.claim() != self.claim() {
            return Err(Unsaved::Never(Reason::Fenced.at(
                format!("ConfigMap {}", self.name),
                "the lease has passed to another worker",
            )));
        }
        *self = current;
        self.write(state).await
    }
}

async fn promptly<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> std::result::Result<T, Unsaved> {
    match timeout(DEADLINE, request).await {
        Ok(reply) => reply.map_err(|error| Unsaved::Later(error.to_string())),
        Err(_) => Err(Unsaved::Later("the API server did not answer in time".into())),
    }
}
