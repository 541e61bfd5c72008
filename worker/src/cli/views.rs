//! Pipelines as `status` prints them.

use std::io::Write;

use indicatif::{HumanBytes, HumanCount};
use kube::ResourceExt;
use penstock_crds::{Pipeline, TablePhase};
use serde_json::{Value, json};
use tabwriter::TabWriter;

pub fn is_stalled(pipeline: &Pipeline) -> bool {
    pipeline
        .status
        .as_ref()
        .and_then(|status| status.condition("Stalled"))
        .is_some_and(|stalled| stalled.status == "True")
}

pub fn json(pipeline: &Pipeline) -> Value {
    json!({"namespace": pipeline.namespace(), "name": pipeline.name_any(), "generation": pipeline.metadata.generation, "status": pipeline.status})
}

pub fn list(pipelines: &[Pipeline], with_namespace: bool) -> String {
    let mut lines = vec!["NAMESPACE\tNAME\tREADY\tSTATE\tSYNCED\tLAG\tSLOT\tRETAINED".to_owned()];
    for pipeline in pipelines {
        let status = pipeline
            .status
            .as_ref()
            .filter(|status| Some(status.observed_generation) == pipeline.metadata.generation);
        let condition = |kind| status.and_then(|status| status.condition(kind));
        let tables = status.map(|status| &status.tables).filter(|tables| !tables.is_empty());
        let cells = [
            pipeline.namespace(),
            Some(pipeline.name_any()),
            condition("Ready").map(|ready| ready.status.clone()),
            condition("Ready").map(|ready| ready.reason.clone()),
            tables.map(|all| {
                format!(
                    "{}/{}",
                    all.iter().filter(|table| table.phase == TablePhase::Synced).count(),
                    all.len()
                )
            }),
            status.and_then(|status| status.lag_seconds).map(seconds),
            condition("SlotHealthy").map(|slot| slot.reason.clone()),
            status.and_then(|status| status.retained_log_bytes).map(bytes),
        ];
        lines.push(cells.map(|cell| cell.unwrap_or("-".into())).join("\t"));
    }
    align(lines.iter().map(|line| {
        line.split_once('\t').filter(|_| !with_namespace).map_or(&**line, |(_, rest)| rest)
    }))
}

pub fn detail(pipeline: &Pipeline) -> String {
    let mut lines = vec![format!(
        "Pipeline:\t{}/{}",
        pipeline.namespace().unwrap_or_default(),
        pipeline.name_any()
    )];
    let Some(status) = pipeline
        .status
        .as_ref()
        .filter(|status| Some(status.observed_generation) == pipeline.metadata.generation)
    else {
        return format!(
            "{}\nThe operator has not seen this generation. Check that it is running.",
            align(&lines)
        );
    };
    let facts = [
        ("Slot", status.slot.clone()),
        ("Lag", status.lag_seconds.map(seconds)),
        ("Retained log", status.retained_log_bytes.map(bytes)),
        ("Safe for", status.safe_log_bytes.map(bytes).or(status.safe_log_seconds.map(seconds))),
    ];
    lines
        .extend(facts.into_iter().filter_map(|(name, value)| Some(format!("{name}:\t{}", value?))));

    lines.push("\nCONDITION\tSTATUS\tREASON\tSINCE".into());
    let shown = || {
        status
            .conditions
            .iter()
            .filter(|condition| !["Reconciling", "Stalled"].contains(&&*condition.type_))
    };
    lines.extend(shown().map(|c| {
        format!("{}\t{}\t{}\t{:.0}", c.type_, c.status, c.reason, c.last_transition_time.0)
    }));
    if !status.tables.is_empty() {
        lines.push("\nTABLE\tTARGET\tPHASE\tPROGRESS\tCOPIED\tPRUNED".into());
    }
    for table in &status.tables {
        let [copied, pruned] =
            [table.rows_copied, table.rows_pruned].map(|rows| HumanCount(rows as u64));
        lines.push(format!(
            "{}\t{}\t{:?}\t{}%\t{copied}\t{pruned}",
            table.name, table.target, table.phase, table.percent
        ));
    }

    let is_trouble =
        |kind: &str| ["Ready", "SlotHealthy", "WorkersHealthy", "Completed"].contains(&kind);
    let troubles = shown()
        .filter(|c| c.status == "False" && is_trouble(&c.type_))
        .map(|c| (&c.reason, &c.message));
    let mut troubles = Vec::from_iter(
        troubles.chain(status.skipped_tables.iter().map(|table| (&table.reason, &table.message))),
    );
    troubles.extend(status.warnings.iter().map(|warning| (&warning.reason, &warning.message)));
    troubles.dedup_by_key(|(_, message)| *message);
    lines.extend(troubles.into_iter().map(|(reason, message)| {
        format!("\n{reason}: {}", message.replacen(" Fix: ", "\n  fix: ", 1))
    }));
    align(&lines)
}

fn seconds(count: i64) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(count))
}

fn bytes(count: i64) -> String {
    HumanBytes(count as u64).to_string()
}

fn align(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut columns = TabWriter::new(Vec::new()).padding(3);
    lines
        .into_iter()
        .try_for_each(|line| writeln!(columns, "{}", line.as_ref()))
        .expect("a vector takes any bytes");
    String::from_utf8_lossy(&columns.into_inner().expect("a vector takes any bytes"))
        .trim_end()
        .into()
}
