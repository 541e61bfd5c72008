//! One replica of the operator works at a time. A Lease expires on its observer's own clock.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::settings::Settings;

const PERIOD: Duration = Duration::from_secs(15);
const RENEW: Duration = Duration::from_secs(3);
const LOOK: Duration = Duration::from_secs(1);

/// A leader that cannot renew stops well before another may start.
const GIVE_UP: Duration = Duration::from_secs(10);

pub struct Leader {
    api: Api<Lease>,
    name: String,
    identity: String,
    /// The version that was last read, and since when it has been that.
    seen: (Option<String>, Instant),
}

impl Leader {
    pub fn new(client: Client, Settings { lease, identity, .. }: &Settings) -> Self {
        Self {
            api: Api::default_namespaced(client),
            name: lease.clone(),
            identity: identity.clone(),
            seen: (None, Instant::now()),
        }
    }

    pub async fn acquire(&mut self) {
        tracing::info!(lease = self.name, "standing by");
        while !timeout(GIVE_UP, self.renew()).await.unwrap_or(false) {
            sleep(LOOK).await;
        }
        tracing::info!("leading");
    }

    /// Returns when the lease can no longer be counted on.
    pub async fn hold(&mut self) {
        let mut deadline = Instant::now() + GIVE_UP;
        while Instant::now() < deadline {
            let asked_at = Instant::now();
            if timeout_at(deadline, self.renew()).await == Ok(true) {
                deadline = asked_at + GIVE_UP;
            }
            let _ = timeout_at(deadline, sleep(RENEW)).await;
        }
    }

    /// Lets another replica take over at once.
    pub async fn release(&self) {
        let release = async {
            let lease = self.api.get(&self.name).await?;
            if holder(&lease) == Some(&self.identity) {
                self.api
                    .replace(&self.name, &PostParams::default(), &Lease { spec: None, ..lease })
                    .await?;
            }
            kube::Result::<()>::Ok(())
        };
        let _ = timeout(RENEW, release).await;
    }

    /// Returns whether this replica holds the lease now.
    async fn renew(&mut self) -> bool {
        self.take()
            .await
            .inspect_err(|error| tracing::warn!("the lease was not taken: {error}"))
            .unwrap_or(false)
    }

    async fn take(&mut self) -> kube::Result<bool> {
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(PERIOD.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        let Some(lease) = self.api.get_opt(&self.name).await? else {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
            return self
                .api
                .create(&PostParams::default(), &Lease { metadata, spec })
                .await
                .map(|_| true);
        };
        if lease.resource_version() != self.seen.0 {
            self.seen = (lease.resource_version(), Instant::now());
        }
        if holder(&lease).is_some_and(|holder| *holder != self.identity)
            && self.seen.1.elapsed() < PERIOD
        {
            return Ok(false);
        }
        self.api
            .replace(&self.name, &PostParams::default(), &Lease { spec, ..lease })
            .await
            .map(|_| true)
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref()
}
