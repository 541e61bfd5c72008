//! Selects a logged table's values. The log's writer and a reader's snapshot both do so here, so they encode alike.

use crate::model::changelog::{COPY_COLUMN, LoggedColumn};
use crate::model::{Encoding, Name, Result};
use crate::postgres::connect::Session;
use crate::postgres::sql::{cell, identifier, join, literal, qualified};

const COLUMNS: &str = "
    WITH RECURSIVE base (attnum, id) AS (
        SELECT attnum, atttypid FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = ANY ($2) AND NOT attisdropped
        UNION ALL SELECT attnum, typbasetype FROM base JOIN pg_type t ON t.oid = id AND typtype = 'd')
    SELECT attname::text, CASE WHEN is_built_in THEN typname::text ELSE format('%s.%I', typnamespace::regnamespace, typname) END,
           typtype = 'e' OR is_built_in AND typname IN ('int2', 'int4', 'int8', 'uuid', 'bool', 'text', 'varchar', 'bpchar') AND collisdeterministic IS NOT FALSE
    FROM base JOIN pg_type t ON t.oid = id AND typtype <> 'd'
    JOIN pg_attribute a ON attrelid = to_regclass($1) AND a.attnum = base.attnum
    LEFT JOIN pg_collation c ON c.oid = attcollation,
    LATERAL (SELECT typnamespace = 'pg_catalog'::regnamespace AS is_built_in) AS origin
    ORDER BY a.attnum";

/// Finds what `json` accepts and `jsonb` does not: a NUL, or half of a surrogate pair.
const NOT_FOR_JSONB: &str =
    r"(?<!\\)(\\\\)*(\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f])";

/// Describes the named columns, in the table's order. Without a `key`, a row is told by all its values.
pub async fn describe(
    session: &Session,
    table: &Name,
    names: &[String],
    key: Option<&[String]>,
) -> Result<Vec<LoggedColumn>> {
    let mut columns = Vec::new();
    for row in session.rows(COLUMNS, &[&qualified(table), &names]).await? {
        let name: String = row.get(0);
        let is_key = key.is_none_or(|key| key.contains(&name));
        columns.push(LoggedColumn {
            name,
            type_name: row.get(1),
            is_key,
            is_comparable: row.get(2),
        });
    }
    if key.is_none() {
        columns.push(LoggedColumn {
            name: COPY_COLUMN.into(),
            type_name: "int8".into(),
            is_key: true,
            is_comparable: false,
        });
    }
    Ok(columns)
}

/// The select list for some columns of the table `t`.
pub fn cells(columns: &[LoggedColumn]) -> String {
    let value = |column: &LoggedColumn| format!("t.{}", identifier(&column.name));
    let select = |column: &LoggedColumn| {
        if column.name != COPY_COLUMN {
            return text_of(column, &value(column));
        }
        let others = columns.iter().filter(|other| other.name != COPY_COLUMN);
        let row = join(others.map(|other| text_of(other, &value(other))), ", ");
        format!(r#"(row_number() OVER (PARTITION BY ROW({row})::text COLLATE "C"))::text"#)
    };
    join(columns.iter().map(select), ", ")
}

/// A value's text, in the form in which it comes out of `jsonb` again.
pub fn text_of(column: &LoggedColumn, value: &str) -> String {
    match column.type_name.as_str() {
        "float4" | "float8" => format!("to_jsonb({value}) #>> '{{}}'"),
        "json" => format!(
            "CASE WHEN {value}::text ~* {} THEN to_jsonb({value}::text) ELSE {value}::jsonb END::text",
            literal(NOT_FOR_JSONB)
        ),
        "int2" | "int4" | "int8" | "numeric" | "bool" | "text" | "varchar" | "bpchar" | "jsonb"
        | "uuid" | "date" | "timestamp" | "timestamptz" => format!("{value}::text"),
        _ => cell(value, Encoding::Text),
    }
}
