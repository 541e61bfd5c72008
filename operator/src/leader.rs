//! Leader election, so that only one replica of the operator reconciles at a time. A standby times
//! the Lease on its own clock, so the replicas' clocks do not need to agree.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::settings::Settings;

/// A standby takes over once the Lease has not changed for this long.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// A leader that cannot renew for this long stops, well before a standby may take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(3);
const STANDBY_POLL_INTERVAL: Duration = Duration::from_secs(1);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Leader {
    api: Api<Lease>,
    name: String,
    identity: String,
    /// The Lease's resource version when it was last read.
    seen_version: Option<String>,
    /// When this replica first saw `seen_version`.
    seen_since: Instant,
}

impl Leader {
    pub fn new(client: Client, settings: &Settings) -> Self {
        Self {
            api: Api::default_namespaced(client),
            name: settings.lease.clone(),
            identity: settings.identity.clone(),
            seen_version: None,
            seen_since: Instant::now(),
        }
    }

    /// Waits until this replica is the leader.
    pub async fn acquire(&mut self) {
        tracing::info!(lease = self.name, "standing by until this replica holds the Lease");
        while timeout(RENEW_DEADLINE, self.claim()).await != Ok(true) {
            sleep(STANDBY_POLL_INTERVAL).await;
        }
        tracing::info!("leading: this replica holds the Lease and reconciles Pipelines");
    }

    /// Keeps renewing the Lease, and returns when this replica may no longer hold it.
    pub async fn hold(&mut self) {
        let mut deadline = Instant::now() + RENEW_DEADLINE;
        while Instant::now() < deadline {
            let asked_at = Instant::now();
            if timeout_at(deadline, self.claim()).await == Ok(true) {
                deadline = asked_at + RENEW_DEADLINE;
            }
            let _ = timeout_at(deadline, sleep(RENEW_INTERVAL)).await;
        }
    }

    /// Lets another replica take over at once. If this fails, the Lease expires as usual.
    pub async fn release(&self) {
        let _ = timeout(RELEASE_TIMEOUT, self.try_release()).await;
    }

    async fn try_release(&self) -> kube::Result<()> {
        let lease = self.api.get(&self.name).await?;
        if holder(&lease) == Some(&self.identity) {
            let released = Lease { spec: None, ..lease };
            self.api.replace(&self.name, &PostParams::default(), &released).await?;
        }
        Ok(())
    }

    /// Acquires or renews the Lease, and returns whether this replica holds it now.
    async fn claim(&mut self) -> bool {
        self.try_claim().await.unwrap_or_else(|error| {
            tracing::warn!("could not acquire or renew the Lease: {error}");
            false
        })
    }

    async fn try_claim(&mut self) -> kube::Result<bool> {
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_DURATION.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        let Some(lease) = self.api.get_opt(&self.name).await? else {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
            self.api.create(&PostParams::default(), &Lease { metadata, spec }).await?;
            return Ok(true);
        };
        if lease.resource_version() != self.seen_version {
            self.seen_version = lease.resource_version();
            self.seen_since = Instant::now();
        }
        let is_held_by_another = holder(&lease).is_some_and(|holder| *holder != self.identity);
        if is_held_by_another && self.seen_since.elapsed() < LEASE_DURATION {
            return Ok(false);
        }
        // The write carries the version that was read, so only one of two competing replicas wins.
        self.api.replace(&self.name, &PostParams::default(), &Lease { spec, ..lease }).await?;
        Ok(true)
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref()
}
