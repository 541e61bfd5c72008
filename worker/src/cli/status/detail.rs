//! What `penstock status NAME` prints: one Pipeline's figures, conditions, tables and problems.

use indicatif::HumanCount;
use kube::ResourceExt;
use penstock_crds::{Pipeline, PipelineStatus};

use super::text::{align_columns, current_status, format_bytes, format_seconds};
use crate::config::Database;

/// These conditions only repeat the reason and the message of `Ready`.
const HIDDEN_CONDITIONS: [&str; 2] = ["Reconciling", "Stalled"];

/// When one of these conditions is false, its message is printed in full.
const EXPLAINED_CONDITIONS: [&str; 5] =
    ["Ready", "SlotHealthy", "WorkersHealthy", "Completed", "RolledBack"];

pub fn render(pipeline: &Pipeline) -> String {
    let namespace = pipeline.namespace().unwrap_or_default();
    let mut lines = vec![format!("Pipeline:\t{namespace}/{}", pipeline.name_any())];
    let Some(status) = current_status(pipeline) else {
        lines.push(
            "The operator has not yet seen the latest spec. Check that the operator is running."
                .into(),
        );
        return align_columns(&lines);
    };
    add_figures(&mut lines, pipeline, status);
    add_conditions(&mut lines, status);
    add_tables(&mut lines, status);
    add_views(&mut lines, status);
    add_problems(&mut lines, status);
    align_columns(&lines)
}

fn add_figures(lines: &mut Vec<String>, pipeline: &Pipeline, status: &PipelineStatus) {
    if let Some(name) = &status.slot {
        // Every pipeline has this name, but only on PostgreSQL does it name a replication slot.
        let is_postgres = has_postgres_source(pipeline, status);
        let label = if is_postgres { "Replication slot" } else { "Stream name" };
        lines.push(format!("{label}:\t{name}"));
    }
    if let Some(seconds) = status.lag_seconds {
        lines.push(format!("Lag:\t{}", format_seconds(seconds)));
    }
    // Only PostgreSQL reports sizes, and only MySQL reports a time.
    if let Some(bytes) = status.retained_log_bytes {
        lines.push(format!("Retained WAL:\t{}", format_bytes(bytes)));
    }
    if let Some(bytes) = status.safe_log_bytes {
        lines.push(format!("Slot is lost after:\t{} more WAL", format_bytes(bytes)));
    } else if let Some(seconds) = status.safe_log_seconds {
        lines.push(format!("Binlog expires in:\t{}", format_seconds(seconds)));
    }
}

/// Whether the source is known to be PostgreSQL. Its URL may be in a Secret, which is not read here.
fn has_postgres_source(pipeline: &Pipeline, status: &PipelineStatus) -> bool {
    let url = pipeline.spec.source.connection.url.as_deref();
    status.retained_log_bytes.is_some()
        || url.and_then(Database::of_url) == Some(Database::Postgres)
}

fn add_conditions(lines: &mut Vec<String>, status: &PipelineStatus) {
    lines.push("\nCONDITION\tSTATUS\tREASON\tSINCE".into());
    for condition in &status.conditions {
        if HIDDEN_CONDITIONS.contains(&condition.type_.as_str()) {
            continue;
        }
        let since = condition.last_transition_time.0;
        lines.push(format!(
            "{}\t{}\t{}\t{since:.0}",
            condition.type_, condition.status, condition.reason
        ));
    }
}

fn add_tables(lines: &mut Vec<String>, status: &PipelineStatus) {
    if status.tables.is_empty() {
        return;
    }
    lines.push("\nTABLE\tTARGET\tPHASE\tPROGRESS\tCOPIED\tDELETED".into());
    for table in &status.tables {
        let copied = HumanCount(table.rows_copied as u64);
        let deleted = HumanCount(table.rows_pruned as u64);
        lines.push(format!(
            "{}\t{}\t{:?}\t{}%\t{copied}\t{deleted}",
            table.name, table.target, table.phase, table.percent
        ));
    }
}

fn add_views(lines: &mut Vec<String>, status: &PipelineStatus) {
    if status.views.is_empty() {
        return;
    }
    lines.push("\nVIEW\tPHASE\tMODE\tBECAUSE".into());
    for view in &status.views {
        let mode = view.mode.map_or("-".into(), |mode| format!("{mode:?}"));
        let reason = view.mode_reason.as_deref().unwrap_or("-");
        lines.push(format!("{}\t{:?}\t{mode}\t{reason}", view.name, view.phase));
    }
}

fn add_problems(lines: &mut Vec<String>, status: &PipelineStatus) {
    let mut problems = Vec::new();
    for condition in &status.conditions {
        if condition.status == "False" && EXPLAINED_CONDITIONS.contains(&condition.type_.as_str()) {
            problems.push((&condition.reason, &condition.message));
        }
    }
    for table in &status.tables {
        problems.extend(table.reason.as_ref().zip(table.message.as_ref()));
    }
    for view in &status.views {
        problems.extend(view.reason.as_ref().zip(view.message.as_ref()));
    }
    for table in &status.skipped_tables {
        problems.push((&table.reason, &table.message));
    }
    for warning in &status.warnings {
        problems.push((&warning.reason, &warning.message));
    }
    // `Ready` often repeats the message of the condition that made it false.
    problems.dedup_by_key(|(_reason, message)| *message);
    for (reason, message) in problems {
        lines.push(format!("\n{reason}: {}", message.replacen(" Fix: ", "\n  fix: ", 1)));
    }
    // A table that only waits for another has a message, but no reason of its own.
    for table in status.tables.iter().filter(|table| table.reason.is_none()) {
        lines.extend(table.message.as_ref().map(|message| format!("\n{}: {message}", table.name)));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_table_that_waits_for_its_parent_says_so() {
        let child = json!({
            "name": "public.child", "target": "public.child", "phase": "CatchingUp", "percent": 100,
            "rowsCopied": 0, "rowsPruned": 0, "valuesNulled": 0, "message": "It follows public.parent.",
        });
        let status = from_value(json!({"observedGeneration": 1, "tables": [child]})).unwrap();
        let mut lines = Vec::new();
        add_problems(&mut lines, &status);
        assert_eq!(lines, ["\npublic.child: It follows public.parent."]);
    }
}
