//! A history table: its shape, and the statements that add rows to it and expire them.

use std::rc::Rc;

use crate::model::schema::{NameCase, ObservedColumn, ObservedTable, check_history_columns};
use crate::model::{HISTORY_COLUMNS, Kind, Limit, Plan, Result, TargetTable};
use crate::postgres::catalog::Relation;
use crate::postgres::sql::{DIALECT, qualified};

/// The types of `HISTORY_COLUMNS`, as the catalog names them.
const TYPES: [&str; 8] = ["text", "text", "jsonb", "jsonb", "jsonb", "timestamptz", "text", "text"];

/// Each column but `seq`, with its type. A change log has them too.
pub fn column_definitions() -> Vec<String> {
    HISTORY_COLUMNS
        .iter()
        .zip(TYPES)
        .map(|(name, type_name)| format!("{name} {type_name}"))
        .collect()
}

pub fn create(plan: &Plan) -> String {
    let columns = column_definitions().join(", ");
    format!(
        "CREATE TABLE {} (seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, {columns})",
        qualified(&plan.target)
    )
}

/// Describes an existing table. Fails unless the table has the shape of a history table.
pub fn describe(plan: &Plan, table: &Relation) -> Result<TargetTable> {
    let needed = HISTORY_COLUMNS.into_iter().zip(TYPES).chain([("seq", "int8")]);
    check_history_columns(plan, &observe(table), needed, &create(plan))?;

    let mut columns = plan.written().to_vec();
    let mut limits = Vec::new();
    for column in &mut columns {
        Rc::make_mut(&mut column.value_type).declaration = "jsonb".into();
        limits.push(match column.kind {
            Kind::Json => vec![Limit::JsonOfPlainText],
            Kind::Text { .. } if plan.source.dialect != DIALECT => vec![Limit::PlainText],
            _ => Vec::new(),
        });
    }
    if limits.iter().all(Vec::is_empty) {
        limits.clear();
    }
    Ok(TargetTable { columns, limits, ..TargetTable::default() })
}

fn observe(table: &Relation) -> ObservedTable<'_> {
    let columns = table.attributes.iter().map(|attribute| ObservedColumn {
        name: &attribute.name,
        type_name: &attribute.value_type.base().name.name,
        // A NULL will not do for `seq`, which orders the history.
        required: if attribute.name == "seq" { !attribute.has_default } else { attribute.required },
    });
    ObservedTable {
        unique_indexes: Vec::new(),
        columns: columns.collect(),
        name_case: NameCase::Sensitive,
    }
}

pub fn copy(plan: &Plan) -> String {
    format!("COPY {} ({}) FROM STDIN", qualified(&plan.target), HISTORY_COLUMNS.join(", "))
}

/// The statement that deletes one batch of old rows, and returns the `seq` to go on after and the last that it deleted.
///
/// Its parameters are the `seq` to start after, how many rows to look at, the age in seconds, and
/// the name of the source table.
pub fn expire(plan: &Plan) -> String {
    let table = qualified(&plan.target);
    let is_old = "committed_at < now() - make_interval(secs => $3)";
    format!(
        "WITH next AS (SELECT seq, {is_old} AS is_old FROM {table} WHERE seq > $1 ORDER BY seq LIMIT $2),
              front AS (SELECT max(seq) FILTER (WHERE is_old) AS old, min(seq) FILTER (WHERE NOT is_old) AS young FROM next),
              gone AS (DELETE FROM {table} WHERE seq > $1 AND seq <= (SELECT old FROM front) AND source_table = $4 AND {is_old} RETURNING seq)
         SELECT coalesce(young - 1, old), (SELECT max(seq) FROM gone) FROM front"
    )
}
