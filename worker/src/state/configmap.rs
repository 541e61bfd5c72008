//! Keeps a worker's state in a ConfigMap.
//!
//! Every write carries the resource version that was last read. So when two workers race for the
//! lease, the API server accepts only one of their writes.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube_runtime::{WatchStreamExt, watcher};
use penstock_crds::state::{Lease, Leased, State};
use penstock_crds::{Problem, Reason};
use tokio::time::{Instant, timeout};

use super::store::{Store, StoreError};
use crate::connector::Claim;

/// A standby worker reads the lease this often, and also whenever the ConfigMap changes.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ConfigMapStore<S = State> {
    api: Api<ConfigMap>,
    name: String,
    /// The ConfigMap as it was last read or written, with its resource version.
    object: ConfigMap,
    state: S,
}

impl<S: Leased> ConfigMapStore<S> {
    /// Waits until `pod` can take the lease, and takes it. The lease can be taken if nobody holds it,
    /// if `pod` held it before a restart, or if its holder has not renewed it for a lease period.
    pub async fn acquire(api: &Api<ConfigMap>, name: &str, pod: &str) -> Result<Self, Problem> {
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let mut changes = pin!(watcher(api.clone(), config).default_backoff());
        let mut timer = LeaseTimer::default();
        loop {
            match Self::read(api, name).await {
                Ok(mut store) => {
                    let lease = store.state.lease();
                    let is_expired = timer.observe(lease) >= Lease::PERIOD;
                    let is_free = lease.holder.as_ref().is_none_or(|holder| holder == pod);
                    if is_free || is_expired {
                        match store.take_lease(pod).await {
                            Ok(()) => return Ok(store),
                            Err(StoreError::Transient(error)) => tracing::warn!(
                                "could not take the lease in ConfigMap {name}, and will retry: {error}"
                            ),
                            Err(StoreError::Fatal(problem)) => return Err(problem),
                        }
                    }
                }
                Err(StoreError::Transient(error)) => {
                    tracing::warn!(
                        "could not read the lease in ConfigMap {name}, and will retry: {error}"
                    );
                    // While the API server is down, a healthy holder cannot renew the lease either,
                    // so this time must not count towards its expiry.
                    timer = LeaseTimer::default();
                }
                Err(StoreError::Fatal(problem)) => return Err(problem),
            }
            let _ = timeout(POLL_INTERVAL, changes.next()).await;
        }
    }

    /// Reads the state without taking the lease.
    pub async fn read(api: &Api<ConfigMap>, name: &str) -> Result<Self, StoreError> {
        let object = with_timeout(api.get(name)).await?;
        let state = S::of(&object).map_err(|error| {
            StoreError::Fatal(Reason::StateUnreadable.at(format!("ConfigMap {name}"), error))
        })?;
        Ok(Self { api: api.clone(), name: name.into(), object, state })
    }

    /// Frees the lease, so that the next worker does not have to wait for it to expire.
    pub async fn release(mut self, state: S) {
        let lease = Lease { holder: None, ..self.state.lease().clone() };
        if self.write_as_holder(state.with_lease(lease).without_report()).await.is_err() {
            tracing::warn!(
                "could not release the lease, so the next worker waits until it expires"
            );
        }
    }

    async fn take_lease(&mut self, pod: &str) -> Result<(), StoreError> {
        let lease =
            Lease { holder: Some(pod.into()), term: self.state.lease().term + 1, renewals: 0 };
        self.write(self.state.clone().with_lease(lease).without_report()).await
    }

    async fn write_as_holder(&mut self, state: S) -> Result<(), StoreError> {
        if self.write(state.clone()).await.is_ok() {
            return Ok(());
        }
        // A failed write does not prove that the lease is lost. Someone may only have added a label
        // to the ConfigMap, or the reply to the previous write may have been lost.
        let current = Self::read(&self.api, &self.name).await?;
        if current.claim() != self.claim() {
            let object = format!("ConfigMap {}", self.name);
            let problem = Reason::Fenced.at(object, "the lease has passed to another worker");
            return Err(StoreError::Fatal(problem));
        }
        *self = current;
        self.write(state).await
    }

    async fn write(&mut self, state: S) -> Result<(), StoreError> {
        let mut object = self.object.clone();
        object.data.get_or_insert_default().insert(S::KEY.into(), state.encode());
        self.object =
            with_timeout(self.api.replace(&self.name, &Default::default(), &object)).await?;
        self.state = state;
        Ok(())
    }
}

impl<S: Leased> Store<S> for ConfigMapStore<S> {
    fn claim(&self) -> Claim {
        let uid = self.object.metadata.uid.as_deref().unwrap_or_default();
        Claim { owner: format!("ConfigMap {uid}"), term: self.state.lease().term }
    }

    fn state(&self) -> &S {
        &self.state
    }

    async fn save(&mut self, state: S) -> Result<(), StoreError> {
        let lease =
            Lease { renewals: self.state.lease().renewals + 1, ..self.state.lease().clone() };
        self.write_as_holder(state.with_lease(lease)).await
    }
}

/// Measures how long a lease has gone without a renewal. It uses only this worker's clock, so the
/// clocks of different nodes do not have to agree.
#[derive(Default)]
struct LeaseTimer {
    last_change: Option<(Lease, Instant)>,
}

impl LeaseTimer {
    /// Takes the lease as it is now, and returns how long it has been unchanged.
    fn observe(&mut self, lease: &Lease) -> Duration {
        if let Some((previous, first_seen)) = &self.last_change
            && previous == lease
        {
            return first_seen.elapsed();
        }
        self.last_change = Some((lease.clone(), Instant::now()));
        Duration::ZERO
    }
}

async fn with_timeout<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, StoreError> {
    match timeout(REQUEST_TIMEOUT, request).await {
        Ok(reply) => reply.map_err(|error| StoreError::Transient(error.to_string())),
        Err(_) => {
            Err(StoreError::Transient("the Kubernetes API server did not answer in time".into()))
        }
    }
}
