//! Has the source check the SQL of one entry: its `where`, its scope, its window and its expressions.

use penstock_crds::{Problem, Reason};

use super::inputs::PlanInputs;
use crate::connector::{FilterEvaluator, SourceSql};
use crate::model::{
    Checked, Entry, Expression, Filter, Kind, Problems, Result, Selection, SourceTable,
};

pub async fn check<S: FilterEvaluator + SourceSql, T>(
    inputs: &PlanInputs<'_, S, T>,
    entry: &Entry<'_>,
    table: &SourceTable,
) -> Checked<Selection> {
    let mut problems = Problems::default();
    problems.note(require_scope_column(inputs, entry, table));
    let filter = problems.note(filter(inputs.source, entry, table).await).flatten();
    let mut expressions = Vec::new();
    for setting in entry.column_settings() {
        if let Some(text) = &setting.expression {
            let checked = expression(inputs.source, table, &setting.name, text).await;
            expressions.extend(
                problems
                    .note(checked.map_err(|problem| of_expression(entry, &setting.name, problem))),
            );
        }
    }
    problems.or(Selection { filter, expressions, ..Selection::default() })
}

/// A scope whose column the source has lost would mark the rows of every tenant as this one's. One whose column
/// the source has gained would turn into a filter, which no row passes until the column is filled in.
fn require_scope_column<S, T>(
    inputs: &PlanInputs<'_, S, T>,
    entry: &Entry,
    table: &SourceTable,
) -> Result<()> {
    let (Some(scope), Some(stored)) = (entry.id.scope(), inputs.unacknowledged_definition(entry))
    else {
        return Ok(());
    };
    let object = entry.column(&scope.column);
    let had_column = stored.columns.iter().any(|column| column.name == scope.column);
    match (had_column, table.column(&scope.column)) {
        (true, None) => {
            let detail = "the scope's column is gone from the source table, and without it the target would get every row";
            Err(Reason::RestrictionLost.at(object, detail))
        }
        (false, Some(_)) if !stored.columns.is_empty() => Err(Reason::SchemaChanged
            .at(object, "the source table has gained the scope's column, so the scope would now select rows by it")
            .fix("Fill the column in on the source, and then give the entry's resync a new value. Or rename the column.")),
        _ => Ok(()),
    }
}

/// A scope or a window that does not suit its column is left out here, and refused by the plan.
async fn filter<S: FilterEvaluator + SourceSql>(
    source: &S,
    entry: &Entry<'_>,
    table: &SourceTable,
) -> Result<Option<Filter>> {
    let kind_of = |name: &str| table.column(name).map(|column| column.kind);
    let scope = entry
        .id
        .scope()
        .filter(|scope| kind_of(&scope.column).is_some_and(|kind| scope.fits(kind)));
    let window = entry.spec.window.as_ref();
    let window =
        window.filter(|window| kind_of(&window.column).is_some_and(Kind::is_date_or_timestamp));

    let mut terms = Vec::new();
    if let Some(text) = &entry.spec.filter {
        // It is checked by itself first, so that it cannot reach out of its parentheses.
        let own = source.validate_filter(table, text).await?;
        if scope.is_none() && window.is_none() {
            return Ok(Some(own));
        }
        terms.push(format!("({text})"));
    }
    terms.extend(scope.map(S::in_scope));
    terms.extend(window.map(|window| S::is_not_null(&window.column)));
    if terms.is_empty() {
        return Ok(None);
    }
    let time_limit = window.and_then(|window| Some(S::is_recent(&window.column, window.length()?)));
    Ok(Some(Filter { time_limit, ..source.validate_filter(table, &terms.join(" AND ")).await? }))
}

/// An expression is held to the rules of a filter by being checked as a part of one.
async fn expression<S: FilterEvaluator + SourceSql>(
    source: &S,
    table: &SourceTable,
    name: &str,
    text: &str,
) -> Result<Expression> {
    // Inside the CASE, no stray parenthesis or comma of the text finds a partner.
    let inputs = source
        .validate_filter(table, &format!("CASE WHEN TRUE THEN {text} END IS NULL"))
        .await?
        .columns;
    let column = source.describe_expression(table, name, text).await?;
    Ok(Expression { column: column.computed_by(format!("({text})")), inputs })
}

fn of_expression(entry: &Entry, name: &str, problem: Problem) -> Problem {
    let fix = match problem.reason {
        Reason::InvalidFilter => {
            "Write one SQL expression in the source's dialect, as you would in a SELECT list."
        }
        Reason::UnstableFilter => {
            "Use only the row's own columns, constants, and functions that always give the same result."
        }
        _ => return problem,
    };
    let detail = problem.detail.replace("the filter", "the expression");
    problem.reason.at(format!("expression of {}", entry.column(name)), detail).fix(fix)
}
