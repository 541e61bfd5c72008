//! The table that `penstock status` prints, with one line for each Pipeline.

use kube::ResourceExt;
use penstock_crds::{Pipeline, PipelineStatus, TablePhase};

use super::text::{align_columns, current_status, format_bytes, format_seconds};

/// `SOURCE-LOG` is the health of the replication slot (PostgreSQL) or the binlog position (MySQL).
const HEADINGS: [&str; 8] =
    ["NAMESPACE", "NAME", "READY", "STATE", "SYNCED", "LAG", "SOURCE-LOG", "RETAINED"];

pub fn render(pipelines: &[Pipeline], with_namespace: bool) -> String {
    let first_column = if with_namespace { 0 } else { 1 };
    let mut lines = vec![HEADINGS[first_column..].join("\t")];
    for pipeline in pipelines {
        let cells = cells(pipeline).map(|cell| cell.unwrap_or("-".into()));
        lines.push(cells[first_column..].join("\t"));
    }
    align_columns(&lines)
}

/// Returns a value for each of [`HEADINGS`], or `None` where the value is not known.
fn cells(pipeline: &Pipeline) -> [Option<String>; HEADINGS.len()] {
    let status = current_status(pipeline);
    let ready = status.and_then(|status| status.condition("Ready"));
    let log_health = status.and_then(|status| status.condition("SlotHealthy"));
    [
        pipeline.namespace(),
        Some(pipeline.name_any()),
        ready.map(|condition| condition.status.clone()),
        ready.map(|condition| condition.reason.clone()),
        status.and_then(synced_tables),
        status.and_then(|status| status.lag_seconds).map(format_seconds),
        log_health.map(|condition| condition.reason.clone()),
        status.and_then(|status| status.retained_log_bytes).map(format_bytes),
    ]
}

/// Returns how many of the tables are synced, as in `2/3`.
fn synced_tables(status: &PipelineStatus) -> Option<String> {
    if status.tables.is_empty() {
        return None;
    }
    let synced = status.tables.iter().filter(|table| table.phase == TablePhase::Synced).count();
    Some(format!("{synced}/{}", status.tables.len()))
}
