//! A Feed replica's Prometheus metrics.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

#[derive(Clone, Default)]
pub struct Metrics {
    pub(super) following: Gauge,
    pub(super) delay: Gauge,
    pub(super) connections: Gauge,
    pub(super) streams: Gauge,
    pub(super) memory_used: Gauge,
    pub(super) memory_budget: Gauge,
    pub(super) changes: Counter,
    pub(super) deliveries: Counter,
    pub(super) snapshots: Counter,
    pub(super) slow_clients: Counter,
    pub(super) refusals: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Metrics {
    /// `feed` is the Feed's `namespace/name`.
    pub fn registry(&self, feed: &str) -> Registry {
        let labels = [("feed".into(), feed.to_owned().into())];
        let mut registry = Registry::with_prefix_and_labels("penstock_feed", labels.into_iter());
        for (name, help, gauge) in [
            ("following", "1 while the replica is following the change log", &self.following),
            (
                "delay_seconds",
                "How late changes reach clients, or 0 if they are on time",
                &self.delay,
            ),
            ("connections", "The clients' open connections", &self.connections),
            ("streams", "The open streams of server-sent events", &self.streams),
            (
                "memory_used_bytes",
                "The part of the memory budget that connections and unsent events take",
                &self.memory_used,
            ),
            (
                "memory_budget_bytes",
                "The memory that connections and unsent events may take",
                &self.memory_budget,
            ),
        ] {
            registry.register(name, help, gauge.clone());
        }
        for (name, help, counter) in [
            ("changes", "The changes that the replica has read from the log", &self.changes),
            (
                "deliveries",
                "The changes sent to clients, counted once for each client",
                &self.deliveries,
            ),
            ("snapshots", "The snapshots taken for clients", &self.snapshots),
            (
                "slow_clients",
                "The clients that were cut off because they did not read",
                &self.slow_clients,
            ),
        ] {
            registry.register(name, help, counter.clone());
        }
        registry.register(
            "refusals",
            "The requests that were refused, by error",
            self.refusals.clone(),
        );
        registry
    }
}
