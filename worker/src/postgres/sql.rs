//! Quotes names and text, and builds the small pieces of SQL that both sides use. Nothing else quotes.

use std::time::Duration;

use postgres_protocol::escape::{escape_identifier, escape_literal};

use crate::model::{Column, Encoding, Name, Plan, Scope};

/// Names the types and collations of PostgreSQL, as opposed to those of another database.
pub const DIALECT: &str = "PostgreSQL";

/// The server cuts a longer name short without an error.
pub const MAX_NAME_BYTES: usize = 63;

pub fn identifier(name: &str) -> String {
    escape_identifier(name)
}

/// Quotes text for a statement that cannot have parameters, such as COPY or DDL.
pub fn literal(text: &str) -> String {
    escape_literal(text)
}

pub fn qualified(name: &Name) -> String {
    format!("{}.{}", identifier(&name.schema), identifier(&name.name))
}

/// Names a table so that a query includes its partitions, but not the tables that inherit from it.
pub fn own_rows(name: &Name, partitioned: bool) -> String {
    format!("{}{}", if partitioned { "" } else { "ONLY " }, qualified(name))
}

/// The condition that does what [`own_rows`] does, where it is not known whether the table is partitioned.
pub fn is_own_row(name: &Name) -> String {
    let id = format!("{}::regclass", literal(&qualified(name)));
    format!("(tableoid = {id} OR (SELECT relkind = 'p' FROM pg_class WHERE oid = {id}))")
}

pub fn join(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().collect::<Vec<_>>().join(separator)
}

pub fn names(columns: &[Column]) -> String {
    join(columns.iter().map(|column| identifier(&column.name)), ", ")
}

/// The columns of a primary key for the plan's target table.
pub fn key_names(plan: &Plan) -> String {
    join(plan.new_key_names().map(identifier), ", ")
}

/// Returns names for a subquery's columns that do not hide any column of a table.
pub fn aliases(stem: &str, count: usize) -> Vec<String> {
    (0..count).map(|index| format!(r#""penstock {stem}{index}""#)).collect()
}

/// Selects a value so that the result has the same bytes as the replication stream would carry. A cast
/// to text would not: it trims padding, and prints booleans as words.
pub fn cell(expression: &str, encoding: Encoding) -> String {
    match encoding {
        Encoding::Native => expression.into(),
        Encoding::Text => {
            format!("CASE WHEN num_nulls({expression}) = 0 THEN concat({expression}) END")
        }
    }
}

pub fn cells(columns: &[Column], encoding: Encoding) -> String {
    join(columns.iter().map(|column| cell(&value(column), encoding)), ", ")
}

fn value(column: &Column) -> String {
    column.expression.as_deref().map_or_else(|| identifier(&column.name), String::from)
}

pub fn in_scope(scope: &Scope) -> String {
    format!("{} = {}", identifier(&scope.column), literal(&scope.value))
}

/// The moment that was `age` ago.
pub fn ago(age: Duration) -> String {
    format!("now() - interval '{} seconds'", age.as_secs_f64())
}
