//! The worker's metrics, read from its journal at each scrape.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use penstock_crds::state::{Activity, SlotHealth};
use penstock_crds::{Reason, TablePhase, TableStatus};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use crate::engine::{Journal, Page};
use crate::model::Result;

#[derive(Clone, Debug, Default)]
pub struct Metrics(Arc<Mutex<Option<watch::Receiver<Page>>>>);

impl Metrics {
    pub async fn serve(addresses: &[SocketAddr], pipeline: &str) -> Result<Self> {
        let label = [("pipeline".into(), pipeline.to_owned().into())];
        let (metrics, mut registry) =
            (Self::default(), Registry::with_prefix_and_labels("penstock", label.into_iter()));
        registry.register_collector(Box::new(metrics.clone()));
        let served = penstock_telemetry::serve(addresses, registry).await;
        served.map_err(|error| {
            Reason::InvalidSpec.at("--listen", error).fix("Give a free address of this machine.")
        })?;
        Ok(metrics)
    }

    /// For as long as the journal lives, which is as long as the lease is held.
    pub fn follow(&self, journal: &Journal) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(journal.subscribe());
    }
}

impl Collector for Metrics {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let pages = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let page =
            pages.filter(|pages| pages.has_changed().is_ok()).map(|pages| pages.borrow().clone());
        gauge(
            &mut out,
            "worker_leader",
            "1 if this worker holds the lease.",
            Some(page.is_some().into()),
        )?;
        let Some(Page { report, lag, changes, failures, .. }) = page else { return Ok(()) };

        let (slot, is_running) = (&report.slot, report.activity == Activity::Running);
        let real = |count: Option<u64>| count.map(|count| count as f64);
        for (name, help, value) in [
            ("streaming", "1 while the stream runs.", Some(is_running.into())),
            (
                "lag_seconds",
                "How far the target is behind the source.",
                is_running.then_some(lag.as_secs_f64()),
            ),
            (
                "retained_log_bytes",
                "The log that the source keeps for the slot.",
                real(slot.retained_bytes),
            ),
            (
                "safe_log_bytes",
                "How much more it can write before the slot is lost.",
                real(slot.safe_bytes),
            ),
            (
                "safe_log_seconds",
                "How long it will keep the oldest change that the target lacks.",
                real(slot.safe_seconds),
            ),
        ] {
            gauge(&mut out, name, help, value)?;
        }

        use SlotHealth::*;
        let mut states = out.encode_descriptor(
            "slot_health",
            "1 for the slot's state.",
            None,
            MetricType::Gauge,
        )?;
        for state in [Unknown, Healthy, AtRisk, Critical, Lost, Missing] {
            states
                .encode_family(&[("state", format!("{state:?}"))])?
                .encode_gauge(&i64::from(state == slot.health))?;
        }
        let help = "The changes that the stream has read and dealt with.";
        out.encode_descriptor("changes", help, None, MetricType::Counter)?
            .encode_counter::<NoLabelSet, _, u64>(&changes, None)?;
        let mut errors = out.encode_descriptor(
            "errors",
            "Failed attempts, by reason.",
            None,
            MetricType::Counter,
        )?;
        for (reason, count) in failures {
            errors
                .encode_family(&[("reason", reason)])?
                .encode_counter::<NoLabelSet, _, u64>(&count, None)?;
        }

        let mut by_table = |name, help, value: fn(&TableStatus) -> f64| {
            let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
            report.tables.iter().try_for_each(|table| {
                family
                    .encode_family(&[
                        ("table", escape(&table.target)),
                        ("source", escape(&table.name)),
                    ])?
                    .encode_gauge(&value(table))
            })
        };
        by_table("table_synced", "1 if the table matches its spec.", |table| {
            (table.phase == TablePhase::Synced).into()
        })?;
        by_table("table_progress_ratio", "How much of it the current pass has read.", |table| {
            f64::from(table.percent) / 100.0
        })?;
        by_table("table_rows_copied", "The rows that its latest sweep wrote.", |table| {
            table.rows_copied as f64
        })?;
        by_table("table_rows_pruned", "The rows that its latest sweep deleted.", |table| {
            table.rows_pruned as f64
        })?;
        by_table("table_values_nulled", "The values set to NULL since that sweep began.", |table| {
            table.values_nulled as f64
        })
    }
}

fn gauge(out: &mut DescriptorEncoder, name: &str, help: &str, value: Option<f64>) -> fmt::Result {
    value.map_or(Ok(()), |value| {
        out.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    })
}

/// The library writes a label's value as it is.
fn escape(name: &str) -> String {
    name.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}
