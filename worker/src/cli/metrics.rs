//! The worker's Prometheus metrics, which are computed from its latest status at each scrape.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use penstock_crds::state::{Activity, SlotHealth, SlotReport};
use penstock_crds::{Problem, Reason, TablePhase, TableStatus};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use crate::model::Result;
use crate::status::{StatusReporter, StatusSnapshot};

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    /// This is `None` until the worker first takes the lease.
    pages: Arc<Mutex<Option<watch::Receiver<StatusSnapshot>>>>,
}

impl Metrics {
    /// Serves `/metrics` and `/healthz` on the first of `addresses` that can be bound.
    pub async fn serve(addresses: &[SocketAddr], pipeline: &str) -> Result<Self> {
        let labels = [("pipeline".into(), pipeline.to_owned().into())];
        let mut registry = Registry::with_prefix_and_labels("penstock", labels.into_iter());
        let metrics = Self::default();
        registry.register_collector(Box::new(metrics.clone()));
        penstock_telemetry::serve(addresses, registry).await.map_err(listen_problem)?;
        Ok(metrics)
    }

    /// Reports from `reporter` until it is dropped, which happens when the worker loses the lease.
    pub fn follow(&self, reporter: &StatusReporter) {
        *self.pages.lock().unwrap_or_else(PoisonError::into_inner) = Some(reporter.subscribe());
    }

    /// Returns the latest status, or `None` if this worker does not hold the lease.
    fn current_page(&self) -> Option<StatusSnapshot> {
        let pages = self.pages.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
        let is_sender_dropped = pages.has_changed().is_err();
        if is_sender_dropped {
            return None;
        }
        Some(pages.borrow().clone())
    }
}

pub fn listen_problem(error: std::io::Error) -> Problem {
    Reason::InvalidSpec
        .at("--listen", error)
        .fix("Give --listen an IP address of this machine and a port that is not in use.")
}

impl Collector for Metrics {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let snapshot = self.current_page();
        let help = "1 if this worker holds the lease, and 0 if it is a standby.";
        gauge(&mut out, "worker_leader", help, snapshot.is_some().into())?;
        let Some(snapshot) = snapshot else { return Ok(()) };

        encode_stream(&mut out, &snapshot)?;
        encode_source_log(&mut out, &snapshot.report.slot)?;
        encode_counters(&mut out, &snapshot)?;
        encode_tables(&mut out, &snapshot.report.tables)
    }
}

fn encode_stream(out: &mut DescriptorEncoder, snapshot: &StatusSnapshot) -> fmt::Result {
    let is_running = snapshot.report.activity == Activity::Running;
    gauge(out, "streaming", "1 while the worker is streaming changes.", is_running.into())?;
    if is_running {
        let help = "How far the target is behind the source.";
        gauge(out, "lag_seconds", help, snapshot.lag.as_secs_f64())?;
    }
    Ok(())
}

fn encode_source_log(out: &mut DescriptorEncoder, log: &SlotReport) -> fmt::Result {
    if let Some(bytes) = log.retained_bytes {
        let help = "The WAL that a PostgreSQL source retains for the replication slot.";
        gauge(out, "retained_log_bytes", help, bytes as f64)?;
    }
    if let Some(bytes) = log.safe_bytes {
        let help =
            "How much more WAL a PostgreSQL source can write before the replication slot is lost.";
        gauge(out, "safe_log_bytes", help, bytes as f64)?;
    }
    if let Some(seconds) = log.safe_seconds {
        let help = "How much longer a MySQL source will keep the binlog with the oldest change that the target lacks.";
        gauge(out, "safe_log_seconds", help, seconds as f64)?;
    }

    use SlotHealth::*;
    let help = "1 for the current state of the replication slot (PostgreSQL) or the binlog position (MySQL).";
    let mut family = out.encode_descriptor("slot_health", help, None, MetricType::Gauge)?;
    for state in [Unknown, Healthy, AtRisk, Critical, Lost, Missing] {
        let labels = [("state", format!("{state:?}"))];
        family.encode_family(&labels)?.encode_gauge(&i64::from(state == log.health))?;
    }
    Ok(())
}

fn encode_counters(out: &mut DescriptorEncoder, snapshot: &StatusSnapshot) -> fmt::Result {
    let help = "The source changes that the worker has read and processed.";
    out.encode_descriptor("changes", help, None, MetricType::Counter)?
        .encode_counter::<NoLabelSet, _, u64>(&snapshot.changes, None)?;

    let help = "Failed attempts to run the pipeline, by reason.";
    let mut family = out.encode_descriptor("errors", help, None, MetricType::Counter)?;
    for (reason, count) in &snapshot.failures {
        let labels = [("reason", reason.as_str())];
        family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(count, None)?;
    }
    Ok(())
}

/// A gauge that has one series for each table.
struct TableGauge {
    name: &'static str,
    help: &'static str,
    value: fn(&TableStatus) -> f64,
}

const TABLE_GAUGES: [TableGauge; 7] = [
    TableGauge {
        name: "table_synced",
        help: "1 if the table's phase is Synced.",
        value: |table| (table.phase == TablePhase::Synced).into(),
    },
    TableGauge {
        name: "table_suspended",
        help: "1 if the table has a problem, and onTableError has suspended it.",
        value: |table| (table.phase == TablePhase::Suspended).into(),
    },
    TableGauge {
        name: "table_waiting",
        help: "1 if the table is waiting for a lock that another session has.",
        value: |table| (table.phase == TablePhase::Waiting).into(),
    },
    TableGauge {
        name: "table_progress_ratio",
        help: "The fraction of the table that the current copy or prune phase has read.",
        value: |table| f64::from(table.percent) / 100.0,
    },
    TableGauge {
        name: "table_rows_copied",
        help: "The rows that the table's latest initial copy or resync wrote.",
        value: |table| table.rows_copied as f64,
    },
    TableGauge {
        name: "table_rows_pruned",
        help: "The target rows that the table's latest resync deleted.",
        value: |table| table.rows_pruned as f64,
    },
    TableGauge {
        name: "table_values_nulled",
        help: "The values set to NULL since the table's latest initial copy or resync began.",
        value: |table| table.values_nulled as f64,
    },
];

fn encode_tables(out: &mut DescriptorEncoder, tables: &[TableStatus]) -> fmt::Result {
    for TableGauge { name, help, value } in TABLE_GAUGES {
        let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for table in tables {
            let labels = [("table", escape(&table.target)), ("source", escape(&table.name))];
            family.encode_family(&labels)?.encode_gauge(&value(table))?;
        }
    }
    Ok(())
}

fn gauge(out: &mut DescriptorEncoder, name: &str, help: &str, value: f64) -> fmt::Result {
    out.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
}

/// Escapes a label's value, which the Prometheus library does not do itself.
fn escape(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}
