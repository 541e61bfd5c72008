//! Quotes names and constants for SQL statements.

use std::time::Duration;

use crate::model::{Column, Name, Plan, Scope};

/// The name of this SQL dialect, as messages show it.
pub const DIALECT: &str = "MySQL";

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn qualified(name: &Name) -> String {
    format!("{}.{}", identifier(&name.schema), identifier(&name.name))
}

pub fn list(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

/// Lists the quoted names of `columns`.
pub fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    list(columns.into_iter().map(|column| identifier(&column.name)))
}

/// The columns of a primary key for the plan's target table.
pub fn key_names(plan: &Plan) -> String {
    list(plan.new_key_names().map(identifier))
}

pub fn in_scope(scope: &Scope) -> String {
    format!("{} = {}", identifier(&scope.column), literal(&scope.value))
}

/// The moment that was `age` ago.
pub fn ago(age: Duration) -> String {
    format!("NOW(6) - INTERVAL {} MICROSECOND", age.as_micros())
}

/// Quotes text that is part of a statement itself, such as a label in a type's declaration.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}
