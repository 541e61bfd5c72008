//! Quotes names for SQL statements. No other module does, and row values are always bound.

use crate::model::{Column, Name};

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

/// Quotes an ENUM or SET label. A label is part of a type's declaration, so it cannot be bound.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}
