//! Reads the selected tables from the source's catalog, and applies the spec's entries to them.

use penstock_crds::{Problem, Reason};

use super::inputs::PlanInputs;
use crate::connector::{FilterEvaluator, SourceCatalog, TargetCatalog};
use crate::model::{Checked, Entry, Plan, Result, SourceTable};

/// A catalog takes several queries to read, and DDL between two of them looks like a problem with the
/// table. So a problem counts only if it is found twice.
pub async fn describe<S: SourceCatalog, T>(
    inputs: &PlanInputs<'_, S, T>,
    entries: &[Entry<'_>],
) -> Result<Vec<Result<SourceTable>>> {
    let capture = inputs.capture_name();
    let names = Vec::from_iter(entries.iter().map(|entry| entry.id.source()));
    let tables = inputs.source.describe_tables(&names, capture).await?;

    let mut suspects = Vec::new();
    let mut problems = Vec::new();
    for (name, table) in names.iter().zip(&tables) {
        if let Some(problem) = first_problem(table) {
            suspects.push(*name);
            problems.push(problem);
        }
    }
    if !suspects.is_empty() {
        let again = inputs.source.describe_tables(&suspects, capture).await?;
        if !again.iter().filter_map(first_problem).eq(problems) {
            let detail = "its definition changed while it was being checked";
            return Err(Reason::CatalogChanged.at("a source table", detail));
        }
    }
    Ok(tables)
}

fn first_problem(table: &Result<SourceTable>) -> Option<&Problem> {
    match table {
        Ok(table) => table.obstacles.iter().next(),
        Err(problem) => Some(problem),
    }
}

/// A table with obstacles, such as a missing privilege, is planned all the same, so that the problems
/// of its target table are found too. The obstacles stop it later.
pub async fn plan<S: SourceCatalog + FilterEvaluator, T: TargetCatalog>(
    inputs: &PlanInputs<'_, S, T>,
    entry: &Entry<'_>,
    table: SourceTable,
) -> Checked<Plan> {
    let mut problems = table.obstacles.clone();
    let has_obstacles = table.obstacles.iter().next().is_some();
    let mut filter = None;
    if !has_obstacles && let Some(text) = &entry.spec.filter {
        filter = problems.note(inputs.source.validate_filter(&table, text).await);
    }

    let mask_key = inputs.config.endpoints.mask_key.as_ref();
    let Some(mut plan) = problems.note(Plan::new(entry, table, filter, mask_key, S::text_type))
    else {
        return Err(problems);
    };
    let config = inputs.config;
    plan.apply_type_rules(config.spec.type_rules.as_deref().unwrap_or_default());
    plan.is_complete = config.creates_complete_tables() && !plan.is_history();
    plan.is_reverse = config.is_reverse;
    plan.checks_values = plan.is_reverse || (plan.is_complete && S::DIALECT != T::DIALECT);
    if let Some(running) = inputs.running_tables().and_then(|tables| tables.find(&entry.id)) {
        plan.share_with(&running.plan);
    }
    if has_obstacles { Ok(plan) } else { problems.or(plan) }
}

/// Gives each mirror its source table's defaults, indexes and constraints, if anything needs them.
pub async fn add_objects<S: SourceCatalog, T>(
    inputs: &PlanInputs<'_, S, T>,
    plans: Vec<&mut Plan>,
) -> Result<()> {
    if !inputs.wants_objects() {
        return Ok(());
    }
    let mirrors = Vec::from_iter(plans.into_iter().filter(|plan| !plan.is_history()));
    let tables = Vec::from_iter(mirrors.iter().map(|plan| &*plan.source));
    let schemas = inputs.source.describe_objects(&tables).await?;
    for (plan, schema) in mirrors.into_iter().zip(schemas) {
        match schema {
            Ok(schema) => plan.schema = Some(schema),
            Err(problem) if plan.is_complete => return Err(problem),
            // A migration only reports on the table, and a later poll can do that.
            Err(_) => {}
        }
    }
    Ok(())
}
