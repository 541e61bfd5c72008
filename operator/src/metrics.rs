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
        let mut registry = Registry::with_prefix("penstock");
        registry.register(
            "pipeline_condition",
            "1 for the current status and reason of each condition of each Pipeline",
            metrics.conditions.clone(),
        );
        registry.register(
            "operator_leader",
            "1 if this replica of the operator is the leader, and 0 if it is a standby",
            metrics.leader.clone(),
        );
        registry.register(
            "operator_reconcile_seconds",
            "How long each reconcile of a Pipeline takes",
            metrics.reconciles.clone(),
        );
        registry.register("operator_errors", "Reconciles that failed", metrics.errors.clone());
        registry.register(
            "operator_writes",
            "Writes to the API server of Pipelines, their children and Events",
            metrics.writes.clone(),
        );
        registry.register(
            "operator_incomplete_cleanups",
            "Deleted Pipelines that may have left a checkpoint or a PostgreSQL replication slot behind",
            metrics.incomplete_cleanups.clone(),
        );
        (metrics, registry)
    }

    /// Replaces a Pipeline's condition series. `series` remembers their labels for the next call.
    pub fn set_conditions(
        &self,
        pipeline: &str,
        status: &PipelineStatus,
        series: &mut Vec<ConditionLabels>,
    ) {
        self.clear_conditions(series);
        for condition in &status.conditions {
            let labels = [
                ("pipeline", pipeline.to_owned()),
                ("type", condition.type_.clone()),
                ("status", condition.status.clone()),
                ("reason", condition.reason.clone()),
            ];
            self.conditions.get_or_create(&labels).set(1);
            series.push(labels);
        }
    }

    pub fn clear_conditions(&self, series: &mut Vec<ConditionLabels>) {
        for labels in series.drain(..) {
            self.conditions.remove(&labels);
        }
    }
}
