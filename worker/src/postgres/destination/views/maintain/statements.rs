//! The statements that write a stage's table. Each returns the hashes of the rows that it has changed.
//!
//! Rows are compared as text, because not every type has an equality operator, and because 1.0 has to
//! replace 1.00. A DELETE is counted before its INSERT begins, so that it comes first for a unique index.

use super::values::MAX_ROWS;
use crate::model::Encoding;
use crate::postgres::destination::views::stage::{Column, Relation, Role, numbered};
use crate::postgres::sql::{cell, join};

fn line(values: &[String]) -> String {
    format!(r#"ROW({})::text COLLATE "C""#, values.join(", "))
}

fn prefixed(alias: &str, names: &[String]) -> Vec<String> {
    names.iter().map(|name| format!("{alias}.{name}")).collect()
}

/// Makes the rows that meet `scope` equal to a query's result, and writes only those that differ.
pub fn replace(table: &Relation, scope: &str, query: &str) -> String {
    let (own, given) = (table.column_names(), numbered(table.columns.len()));
    format!(
        "WITH fresh AS (SELECT *, {fresh_line} AS line FROM ({query}) AS fresh ({given})),
         stored AS (SELECT ctid AS place, {stored_line} AS line FROM {name} AS stored WHERE {scope}),
         unpaired AS (
             SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY line) AS copy FROM fresh) AS fresh
             FULL JOIN (SELECT *, row_number() OVER (PARTITION BY line) AS copy FROM stored) AS stored USING (line, copy)
             WHERE fresh.line IS NULL OR stored.line IS NULL),
         removed AS (DELETE FROM {name} WHERE ctid = ANY (ARRAY(SELECT place FROM unpaired WHERE place IS NOT NULL)) RETURNING {hash}),
         added AS (INSERT INTO {name} ({own}) SELECT {given} FROM unpaired WHERE place IS NULL AND (SELECT count(*) FROM removed) >= 0 RETURNING {hash})
         SELECT ARRAY(TABLE removed UNION TABLE added LIMIT {MAX_ROWS})",
        name = table.sql(),
        hash = table.hash(&own),
        fresh_line = line(&given),
        stored_line = line(&prefixed("stored", &own)),
        given = given.join(", "),
        own = own.join(", "),
    )
}

/// Adds or removes copies of rows. `rows` gives the table's columns, and then how many copies to add.
/// The statement also returns whether it found every copy to remove.
pub fn apply(table: &Relation, rows: &str) -> String {
    let (own, given) = (table.column_names(), numbered(table.columns.len()));
    let (stored, incoming) = (prefixed("stored", &own), prefixed("incoming", &given));
    format!(
        "WITH incoming ({given}, weight) AS ({rows}),
         removed AS (
             DELETE FROM {name} WHERE ctid = ANY (ARRAY(
                 SELECT found.ctid FROM incoming, LATERAL (
                     SELECT stored.ctid FROM {name} AS stored
                     WHERE {stored_hash} = {hash} AND {stored_line} = {incoming_line} LIMIT greatest(-incoming.weight, 0)
                 ) AS found WHERE weight < 0))
             RETURNING true),
         added AS (
             INSERT INTO {name} ({own}) SELECT {given} FROM (SELECT {given}, generate_series(1, weight) FROM incoming) AS copies
             WHERE (SELECT count(*) FROM removed) >= 0)
         SELECT ARRAY(SELECT DISTINCT {hash} FROM incoming),
                (SELECT count(*) FROM removed) = (SELECT coalesce(-sum(weight), 0) FROM incoming WHERE weight < 0)",
        name = table.sql(),
        hash = table.hash(&incoming),
        stored_hash = table.hash(&stored),
        stored_line = line(&stored),
        incoming_line = line(&incoming),
        given = given.join(", "),
        own = own.join(", "),
    )
}

/// Adds totals to a hidden table's. `rows` gives its columns, and then the factor that the totals count with.
///
/// For each group, this returns the text of its key, its hash, and whether it has to be computed again
/// because its least or greatest value has left, or its key is spelled in two ways.
pub fn merge(table: &Relation, roles: &[Role], rows: &str) -> String {
    let names = numbered(roles.len());
    let (mut totals, mut groups, mut stale) = (Vec::new(), Vec::new(), Vec::new());
    let mut size = "";
    for ((name, role), column) in names.iter().zip(roles).zip(&table.columns) {
        let sum = format!("sum({name} * weight)");
        totals.push(match role {
            Role::Key | Role::Scale => {
                groups.push(name.clone());
                if column.has_equal_spellings() {
                    let text = format!(r#"{name}::text COLLATE "C""#);
                    stale.push(format!("min({text}) <> max({text})"));
                }
                name.clone()
            }
            Role::Size => {
                size = name;
                stale.push(format!("{sum} < 0"));
                sum
            }
            Role::Sum(None) => sum,
            Role::Sum(Some(scale)) => {
                format!("CASE WHEN {} < 0 THEN max({name}) ELSE {sum} END", names[*scale])
            }
            Role::Min | Role::Max => {
                let (best, reaches) =
                    if *role == Role::Min { ("min", "<=") } else { ("max", ">=") };
                let of = |rows: &str| format!("{best}({name}) FILTER (WHERE {rows})");
                let (lost, gained) = (of("weight < 0"), of("weight > 0 AND NOT is_stored"));
                stale.push(format!(
                    "({lost} {reaches} {} AND ({gained} {reaches} {lost}) IS NOT TRUE)",
                    of("is_stored")
                ));
                of("weight > 0")
            }
        });
    }
    let keys = table.key.iter().map(|&position| cell(&names[position], Encoding::Text) + ", ");
    format!(
        "WITH incoming ({names}, weight) AS ({rows}),
         removed AS (DELETE FROM {name} WHERE {hash} = ANY (ARRAY(SELECT {hash} FROM incoming)) RETURNING {names}),
         parts AS (SELECT *, 1::bigint AS weight, true AS is_stored FROM removed UNION ALL SELECT *, false FROM incoming),
         merged ({names}, is_stale) AS (SELECT {totals}, {stale} FROM parts GROUP BY {groups}),
         added AS (INSERT INTO {name} SELECT {names} FROM merged WHERE {size} > 0)
         SELECT {keys}{hash}, is_stale IS TRUE AND {size} <> 0 FROM merged",
        name = table.sql(),
        hash = table.hash(&names),
        keys = String::from_iter(keys),
        totals = totals.join(", "),
        stale = stale.join(" OR "),
        groups = if groups.is_empty() { "()".into() } else { groups.join(", ") },
        names = names.join(", "),
    )
}

/// Counts the rows of a query's result, those that a table lacks, and those that it has too many.
/// Floats are compared to ten digits, because their sum depends on the order of the rows.
pub fn compare(table: &Relation, query: &str) -> String {
    let rounded = |values: Vec<String>| {
        let value = |(value, column): (String, &Column)| match column.type_name.as_str() {
            "double precision" => format!("to_char({value}, '9.999999999EEEE')"),
            "real" => format!("to_char({value}, '9.999EEEE')"),
            _ => value,
        };
        line(&Vec::from_iter(values.into_iter().zip(&table.columns).map(value)))
    };
    let given = numbered(table.columns.len());
    format!(
        "SELECT coalesce(sum(wanted), 0)::bigint, coalesce(sum(greatest(wanted - found, 0)), 0)::bigint, coalesce(sum(greatest(found - wanted, 0)), 0)::bigint
         FROM (SELECT count(*) FILTER (WHERE is_wanted) AS wanted, count(*) FILTER (WHERE NOT is_wanted) AS found
               FROM (SELECT {fresh_line}, true FROM ({query}) AS fresh ({given}) UNION ALL SELECT {stored_line}, false FROM {name}) AS lines (line, is_wanted)
               GROUP BY line) AS counted",
        name = table.sql(),
        fresh_line = rounded(given.clone()),
        stored_line = rounded(table.column_names()),
        given = join(given, ", "),
    )
}
