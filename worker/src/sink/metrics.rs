//! A Sink's Prometheus metrics.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

#[derive(Clone, Default)]
pub struct Metrics {
    pub(super) changes: Counter,
    pub(super) failures: Family<[(&'static str, String); 1], Counter>,
    pub(super) snapshots: Gauge,
    pub(super) lag: Gauge<f64, AtomicU64>,
    pub(super) expires_in: Gauge<f64, AtomicU64>,
}

impl Metrics {
    /// `sink` is the Sink's `namespace/name`.
    pub fn registry(&self, sink: &str) -> Registry {
        let labels = [("sink".into(), sink.to_owned().into())];
        let mut registry = Registry::with_prefix_and_labels("penstock_sink", labels.into_iter());
        registry.register(
            "changes",
            "The changes that the receiver has accepted",
            self.changes.clone(),
        );
        registry.register(
            "failures",
            "The attempts to deliver that have failed, by reason",
            self.failures.clone(),
        );
        registry.register(
            "snapshots",
            "The tables whose snapshot is unfinished",
            self.snapshots.clone(),
        );
        registry.register(
            "lag_seconds",
            "The age of the oldest undelivered change",
            self.lag.clone(),
        );
        registry.register(
            "expires_in_seconds",
            "The time until that change expires from the log",
            self.expires_in.clone(),
        );
        self.stand_by();
        registry
    }

    /// A worker without the lease knows nothing of the log.
    pub(super) fn stand_by(&self) {
        self.lag.set(f64::NAN);
        self.expires_in.set(f64::NAN);
        self.snapshots.set(0);
    }
}
