//! A history table: its shape, and the statements that add to it and expire it.

use penstock_crds::Reason;

use crate::model::{HISTORY_COLUMNS, Kind, Limit, Plan, Result, TargetTable};
use crate::postgres::DIALECT;
use crate::postgres::catalog::Relation;
use crate::postgres::sql::{join, qualified};

/// Those of `HISTORY_COLUMNS`, as the catalog names them.
const TYPES: [&str; 8] = ["text", "text", "jsonb", "jsonb", "jsonb", "timestamptz", "text", "text"];

pub fn create(plan: &Plan) -> String {
    let columns =
        join(HISTORY_COLUMNS.iter().zip(TYPES).map(|(name, held)| format!("{name} {held}")), ", ");
    format!(
        "CREATE TABLE {} (seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, {columns})",
        qualified(&plan.target)
    )
}

/// Fails unless the table has a history's shape. It may have more columns, if they fill themselves.
pub fn describe(plan: &Plan, table: &Relation) -> Result<TargetTable> {
    let has = |(name, held): (&str, &str)| {
        table.attribute(name).is_some_and(|found| found.value_type.base().name.name == held)
    };
    let lacking = HISTORY_COLUMNS
        .into_iter()
        .zip(TYPES)
        .chain([("seq", "int8")])
        .find(|column| !has(*column));
    let unfilled = table.attributes.iter().find(|found| {
        if found.name == "seq" {
            !found.has_default
        } else {
            found.required && !HISTORY_COLUMNS.contains(&&*found.name)
        }
    });
    let detail = (lacking
        .map(|(name, held)| format!("a history needs a column {name} of type {held}")))
    .or(unfilled.map(|found| format!("nothing fills its column {}", found.name)));
    if let Some(detail) = detail {
        let fix = format!("Choose another target, or give it this shape: {};", create(plan));
        return Err(Reason::TargetIncompatible.at(plan.target_table(), detail).fix(fix));
    }

    let limit = |kind| match kind {
        Kind::Json => Some(Limit::JsonOfPlainText),
        Kind::Text { .. } if plan.source.dialect != DIALECT => Some(Limit::PlainText),
        _ => None,
    };
    let limits =
        Vec::from_iter(plan.written().iter().map(|column| Vec::from_iter(limit(column.kind))));
    let mut columns = plan.written().to_vec();
    columns.iter_mut().for_each(|column| column.value_type.declaration = "jsonb".into());
    Ok(TargetTable {
        columns,
        limits: if limits.iter().all(Vec::is_empty) { Vec::new() } else { limits },
        ..TargetTable::default()
    })
}

pub fn copy(plan: &Plan) -> String {
    format!("COPY {} ({}) FROM STDIN", qualified(&plan.target), HISTORY_COLUMNS.join(", "))
}

/// Takes the `seq` to start after, how many rows to look at, the age in seconds and the source's name.
pub fn expire(plan: &Plan) -> String {
    let (table, is_old) =
        (qualified(&plan.target), "committed_at < now() - make_interval(secs => $3)");
    format!(
        "WITH next AS (SELECT seq, {is_old} AS is_old FROM {table} WHERE seq > $1 ORDER BY seq LIMIT $2),
              front AS (SELECT max(seq) FILTER (WHERE is_old) AS old, min(seq) FILTER (WHERE NOT is_old) AS young FROM next),
              gone AS (DELETE FROM {table} WHERE seq > $1 AND seq <= (SELECT old FROM front) AND source_table = $4 AND {is_old})
         SELECT coalesce(young - 1, old) FROM front"
    )
}
