//! The operator's metrics.

use penstock_crds::PipelineStatus;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub type ConditionLabels = [(&'static str, String); 4];

#[derive(Clone)]
pub struct Metrics {
    pub leader: Gauge,
    pub reconciles: Histogram,
    pub errors: Counter,
    pub writes: Counter,
    pub incomplete_cleanups: Counter,
    conditions: Family<ConditionLabels, Gauge>,
}

impl Metrics {
    pub fn new() -> (Self, Registry) {
        let metrics = Self {
            leader: Gauge::default(),
            reconciles: Histogram::new(exponential_buckets(0.001, 4.0, 8)),
            errors: Counter::default(),
            writes: Counter::default(),
            incomplete_cleanups: Counter::default(),
            conditions: Family::default(),
        };
        let (own, mut registry) = (metrics.clone(), Registry::with_prefix("penstock"));
        registry.register(
            "pipeline_condition",
            "1 for each condition that a Pipeline has",
            own.conditions,
        );
        registry.register("operator_leader", "1 if this replica is the one that works", own.leader);
        registry.register(
            "operator_reconcile_seconds",
            "How long passes over a Pipeline take",
            own.reconciles,
        );
        registry.register("operator_errors", "Passes that failed", own.errors);
        registry.register("operator_writes", "Writes of children, status and Events", own.writes);
        registry.register(
            "operator_incomplete_cleanups",
            "Deleted Pipelines that may have left a slot",
            own.incomplete_cleanups,
        );
        (metrics, registry)
    }

    /// Replaces the series that are `shown` for a Pipeline.
    pub fn show(
        &self,
        pipeline: &str,
        status: Option<&PipelineStatus>,
        shown: &mut Vec<ConditionLabels>,
    ) {
        shown.drain(..).for_each(|labels| _ = self.conditions.remove(&labels));
        for condition in status.iter().flat_map(|status| &status.conditions) {
            let labels = [
                ("pipeline", pipeline),
                ("type", &condition.type_),
                ("status", &condition.status),
                ("reason", &condition.reason),
            ];
            let labels = labels.map(|(name, value)| (name, value.to_owned()));
            self.conditions.get_or_create(&labels).set(1);
            shown.push(labels);
        }
    }
}
