//! Says in words what a run would do. Each step completes "a run would".

use std::collections::HashSet;
use std::time::Duration;

use penstock_crds::state::{Cursors, Sweep};

use crate::config::PipelineConfig;
use crate::connector::Capture;
use crate::model::{Plan, TableMode};
use crate::plan::{PipelinePlan, PlannedTable, PruneEstimate};

pub fn describe_steps(
    config: PipelineConfig,
    source: &impl Capture,
    plan: &PipelinePlan,
    estimates: &[PruneEstimate],
    stored: Option<&Cursors>,
    of_views: Vec<String>,
) -> Vec<String> {
    let mut steps = vec![start(source, plan, stored)];
    for table in &plan.tables {
        for alteration in table.target.iter().flat_map(|target| &target.alterations) {
            steps.push(format!("run {}", alteration.statement()));
        }
        let estimate = estimates.iter().find(|estimate| estimate.table == *table.id());
        steps.push(replicate_table(table, estimate, stored));
        steps.extend(restrictions(&table.plan, config.spec.follows_foreign_keys()));
        steps.extend(masks(&table.plan));
    }

    let selected: HashSet<&str> = plan.tables.iter().map(|table| table.id().cursor_key()).collect();
    for (key, cursor) in stored.iter().flat_map(|cursors| &cursors.tables) {
        if cursor.sweep != Sweep::Retired && !selected.contains(key.as_str()) {
            steps.push(format!("stop writing to {key}, and leave the table as it is"));
        }
    }
    let pending: usize = plan.tables.iter().map(|table| table.objects.pending.len()).sum();
    if pending > 0 {
        steps.push(format!(
            "add {pending} indexes, defaults and other objects to the tables once they are copied"
        ));
    }
    steps.extend(of_views);
    if config.wants_cutover() {
        let end = if config.is_reverse { "rollback" } else { "cutover" };
        steps.push(format!(
            "wait for the writes to stop, move the target's sequences, and complete the {end}"
        ));
        if config.wants_reverse() {
            steps.push("replicate from the target back to the source".into());
        }
    }
    steps
}

fn start<S: Capture>(source: &S, plan: &PipelinePlan, stored: Option<&Cursors>) -> String {
    if plan.lost_position.is_some() {
        return "start from a new position in the source's log".into();
    }
    match stored {
        Some(cursors) if cursors.position.is_some() => match S::OBJECT_KIND {
            Some(kind) => format!("resume from {kind} {}", cursors.slot),
            None => "resume from the checkpoint on the target".into(),
        },
        _ => match source.objects_to_create() {
            Some(objects) => {
                format!("create {objects} on the source, and a checkpoint on the target")
            }
            None => "create a checkpoint on the target, and nothing on the source".into(),
        },
    }
}

fn replicate_table(
    table: &PlannedTable,
    estimate: Option<&PruneEstimate>,
    stored: Option<&Cursors>,
) -> String {
    let plan = &table.plan;
    let from = &plan.source.name;
    let to = &plan.target;
    let which = match (&table.target, plan.scope()) {
        (None, _) => "a new",
        (Some(_), None) => "the empty",
        (Some(_), Some(_)) => "the shared",
    };
    match (&plan.mode, &table.sweep, estimate) {
        (TableMode::History(_), ..) => {
            let gap = if table.has_gap { ", after a gap row" } else { "" };
            format!("record the changes of {from} in {to}{gap}")
        }
        (_, None, _) => {
            let cursor = stored.and_then(|cursors| cursors.tables.get(table.id().cursor_key()));
            if cursor.is_some_and(|cursor| !cursor.sweep.ranges().is_empty()) {
                format!("go on copying {from} to {to}")
            } else {
                format!("stream {from} to {to}")
            }
        }
        (TableMode::Keyless, Some(sweep), _) if sweep.target_has_rows => format!(
            "replace all rows of {to} from one snapshot of {from}, which has no key, because {}",
            sweep.cause
        ),
        (TableMode::Keyless, Some(_), _) => {
            format!("copy {from} to {which} table {to}, in one snapshot because it has no key")
        }
        (TableMode::Keyed, Some(sweep), Some(PruneEstimate { rows, pruned, .. })) => format!(
            "resync {from} to {to}, because {}, and delete about {pruned} of the target's {rows} rows",
            sweep.cause
        ),
        (TableMode::Keyed, Some(sweep), None) if sweep.target_has_rows => {
            format!("resync {from} to {to}, because {}", sweep.cause)
        }
        (TableMode::Keyed, Some(_), None) => format!(
            "copy {from} ({} of {} columns, about {} rows{}) to {which} table {to}",
            plan.width - plan.added_columns().count(),
            plan.source.columns.len(),
            plan.source.estimated_rows,
            if plan.is_restricted() { " before the filter" } else { "" },
        ),
    }
}

/// Says how a table's rows are chosen, wherever its own `where` does not tell.
fn restrictions(plan: &Plan, follows_foreign_keys: bool) -> Vec<String> {
    let table = &plan.source.name;
    let mut steps = Vec::new();
    match (plan.added_scope(), plan.scope()) {
        (Some(scope), _) => steps.push(format!(
            "mark every row of {table} with {scope}, and leave the other rows of {} alone",
            plan.target
        )),
        (None, Some(scope)) => steps.push(format!(
            "select the rows of {table} that have {scope}, and leave the other rows of {} alone",
            plan.target
        )),
        (None, None) => {}
    }
    if let Some(window) = plan.window {
        steps.push(format!(
            "keep a row of {table} only while its {} is at most {} old",
            plan.replicated()[window.column].name,
            in_words(window.length)
        ));
    }
    for reference in &plan.references {
        steps.push(format!(
            "keep a row only if its parent is kept: {}",
            plan.describe_path(reference)
        ));
    }
    if follows_foreign_keys && !plan.is_restricted() && plan.scope().is_none() {
        steps.push(format!("select every row of {table}, which refers to no filtered table"));
    }
    steps
}

/// In the largest unit that it is a whole number of, because `3m` may have been meant as months.
fn in_words(length: Duration) -> String {
    let seconds = length.as_secs();
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds.is_multiple_of(*size)).unwrap_or((1, "second"));
    format!("{} {unit}{}", seconds / size, if seconds == size { "" } else { "s" })
}

/// Also names the columns that have no mask, so that a forgotten one shows.
fn masks(plan: &Plan) -> Option<String> {
    let names = |is_masked: bool| {
        let columns = plan.table_order().filter(|&column| plan.mask(column).is_some() == is_masked);
        Vec::from_iter(columns.map(|column| plan.replicated()[column].name.as_str())).join(", ")
    };
    let table = &plan.source.name;
    plan.has_masks()
        .then(|| format!("mask {table} ({}), and leave ({}) unmasked", names(true), names(false)))
}
