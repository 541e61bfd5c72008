//! Reads the selected tables from the source's catalog, and applies the spec's entries to them.

use std::rc::Rc;

use penstock_crds::{Problem, Reason};
use tokio::task::coop::consume_budget;

use super::entry_sql;
use super::inputs::PlanInputs;
use super::references::{self, Declared};
use super::scopes::FilteredByScope;
use crate::connector::{Source, SourceCatalog, TargetCatalog};
use crate::model::{Checked, Entry, Plan, Problems, Result, Selection, SourceTable};

/// Returns a plan for each entry, or what stands in its way. `conflicts` has the problems that are known
/// already, by the entry's index.
pub async fn plan_all<S: Source, T: TargetCatalog>(
    inputs: &PlanInputs<'_, S, T>,
    entries: &[Entry<'_>],
    conflicts: Vec<Option<Problem>>,
    warnings: &mut Vec<Problem>,
) -> Result<Vec<Checked<Box<Plan>>>> {
    let described = describe(inputs, entries).await?.into_iter().zip(conflicts);
    let mut tables = Vec::from_iter(
        described.map(|(table, conflict)| conflict.map_or(table, Err).map_err(Problems::from)),
    );
    let mut references = references::find(inputs, entries, &mut tables).await?;
    warnings.append(&mut references.warnings);

    let filtered_by_scope = FilteredByScope::find(inputs, entries, &tables);
    let mut is_parent = vec![false; entries.len()];
    references.followed.iter().flatten().for_each(|reference| is_parent[reference.parent] = true);
    let mut tables = Vec::from_iter(tables.into_iter().map(Some));
    let mut parents = vec![None; entries.len()];
    let mut plans = Vec::from_iter(entries.iter().map(|_| None));
    for index in references.order {
        // The stream shares this thread, and must not wait for thousands of tables.
        consume_budget().await;
        let followed =
            std::mem::take(&mut references.followed[index]).into_iter().map(|reference| {
                let parent: &Option<Checked<Rc<Plan>>> = &parents[reference.parent];
                let parent = parent.clone().expect("a parent is planned before its children");
                let names = [index, reference.parent].map(|index| entries[index].id.source());
                Ok((reference, parent.map_err(|problems| references::of_parent(names, &problems))?))
            });
        let mut planned =
            match (tables[index].take().expect("each table has one turn"), followed.collect()) {
                (Ok(table), Ok(followed)) => {
                    plan(inputs, &entries[index], table, followed).await.and_then(|plan| {
                        filtered_by_scope.require_restriction(&entries[index], &plan)?;
                        Ok(Box::new(plan))
                    })
                }
                (Err(problems), _) | (_, Err(problems)) => Err(problems),
            };
        if is_parent[index] {
            planned.iter_mut().for_each(|plan| plan.is_parent = true);
            parents[index] = Some(
                planned
                    .clone()
                    .map(Rc::from)
                    .and_then(|plan: Rc<Plan>| plan.source.obstacles.clone().or(plan)),
            );
        }
        plans[index] = Some(planned);
    }
    Ok(plans.into_iter().flatten().collect())
}

/// A catalog takes several queries to read, and DDL between two of them looks like a problem with the
/// table. So a problem counts only if it is found twice.
async fn describe<S: SourceCatalog, T>(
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
async fn plan<S: Source, T: TargetCatalog>(
    inputs: &PlanInputs<'_, S, T>,
    entry: &Entry<'_>,
    table: SourceTable,
    followed: Vec<(Declared, Rc<Plan>)>,
) -> Checked<Plan> {
    let mut problems = table.obstacles.clone();
    let has_obstacles = table.obstacles.iter().next().is_some();
    let has_expressions =
        entry.column_settings().iter().any(|setting| setting.expression.is_some());
    let checked = if has_obstacles {
        None
    } else {
        problems.note(entry_sql::check(inputs, entry, &table).await)
    };
    if checked.is_none() && has_expressions {
        // The table's columns are not known.
        return Err(problems);
    }
    let mut selection: Selection = checked.unwrap_or_default();
    for (reference, parent) in followed {
        selection.relationships.extend(problems.note(reference.with_parent::<S>(&table, parent)));
    }

    let mask_key = inputs.config.endpoints.mask_key.as_ref();
    let Some(mut plan) = problems.note(Plan::new(entry, table, selection, mask_key, S::text_type))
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
            Ok(schema) => plan.set_schema(schema),
            Err(problem) if plan.is_complete => return Err(problem),
            // A migration only reports on the table, and a later poll can do that.
            Err(_) => {}
        }
    }
    Ok(())
}
