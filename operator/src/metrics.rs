//! The operator's metrics.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use penstock_crds::{Backfill, Feed, Pipeline, Sink};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::workload::Workload;

pub type ConditionLabels = [(&'static str, String); 4];

#[derive(Clone)]
pub struct Metrics {
    pub leader: Gauge,
    pub reconciles: Histogram,
    pub errors: Counter,
    pub writes: Counter,
    pub incomplete_cleanups: Counter,
    /// By the label that names an object of the kind.
    conditions: HashMap<&'static str, Family<ConditionLabels, Gauge>>,
}

impl Metrics {
    pub fn new() -> (Self, Registry) {
        let metrics = Self {
            leader: Gauge::default(),
            reconciles: Histogram::new(exponential_buckets(0.001, 4.0, 8)),
            errors: Counter::default(),
            writes: Counter::default(),
            incomplete_cleanups: Counter::default(),
            conditions: [Pipeline::LABEL, Feed::LABEL, Sink::LABEL, Backfill::LABEL]
                .map(|label| (label, Family::default()))
                .into(),
        };
        let mut registry = Registry::with_prefix("penstock");
        for (label, kind) in [
            (Pipeline::LABEL, "Pipeline"),
            (Feed::LABEL, "Feed"),
            (Sink::LABEL, "Sink"),
            (Backfill::LABEL, "Backfill"),
        ] {
            registry.register(
                format!("{label}_condition"),
                format!("1 for the current status and reason of each condition of each {kind}"),
                metrics.conditions[label].clone(),
            );
        }
        registry.register(
            "operator_leader",
            "1 if this replica of the operator is the leader, and 0 if it is a standby",
            metrics.leader.clone(),
        );
        registry.register(
            "operator_reconcile_seconds",
            "How long each reconcile takes",
            metrics.reconciles.clone(),
        );
        registry.register("operator_errors", "Reconciles that failed", metrics.errors.clone());
        registry.register(
            "operator_writes",
            "Writes to the API server of the resources, their children and Events",
            metrics.writes.clone(),
        );
        registry.register(
            "operator_incomplete_cleanups",
            "Deleted Pipelines that may have left a checkpoint or a PostgreSQL replication slot behind",
            metrics.incomplete_cleanups.clone(),
        );
        (metrics, registry)
    }

    /// Replaces an object's condition series. `series` remembers their labels for the next call.
    pub fn set_conditions<W: Workload>(
        &self,
        object: &W,
        conditions: &[Condition],
        series: &mut Vec<ConditionLabels>,
    ) {
        self.clear_conditions(series);
        for condition in conditions {
            let labels = [
                (W::LABEL, object.full_name()),
                ("type", condition.type_.clone()),
                ("status", condition.status.clone()),
                ("reason", condition.reason.clone()),
            ];
            self.conditions[W::LABEL].get_or_create(&labels).set(1);
            series.push(labels);
        }
    }

    pub fn clear_conditions(&self, series: &mut Vec<ConditionLabels>) {
        for labels in series.drain(..) {
            self.conditions[labels[0].0].remove(&labels);
        }
    }
}
