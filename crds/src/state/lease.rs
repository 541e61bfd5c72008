//! The lease that makes one worker the active one, and the documents that hold a lease.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use crate::format::{Document, FormatError};

/// Elects the active worker. A lease has no timestamp, because clocks can disagree. Instead, each
/// observer measures on its own clock how long the lease has gone without changing.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    /// The worker that holds the lease, or `None` if the lease is free.
    pub holder: Option<String>,
    /// Increases each time a worker acquires the lease.
    pub term: i64,
    /// Increases each time the holder renews the lease, which shows that the holder is alive.
    pub renewals: i64,
}

impl Lease {
    /// A worker counts as dead once its lease or heartbeat has not changed for this long.
    pub const PERIOD: Duration = Duration::from_secs(15);
}

/// The state of a resource that has one active worker.
pub trait Leased: Document + Clone + Default + PartialEq {
    /// The ConfigMap key, or the file name, that holds the state.
    const KEY: &str = "state.json";

    fn lease(&self) -> &Lease;

    fn with_lease(self, lease: Lease) -> Self;

    /// A report is its worker's own, and ends with that worker's lease.
    fn without_report(self) -> Self;

    /// Reads the state from its ConfigMap. Returns the default if no worker has written it yet.
    fn of(object: &ConfigMap) -> Result<Self, FormatError> {
        let text = object.data.as_ref().and_then(|data| data.get(Self::KEY));
        text.map_or(Ok(Self::default()), |text| Self::decode(text))
    }
}
