//! The one place where names are quoted. Values are always bound.

use crate::model::{Column, Name};

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn qualified(name: &Name) -> String {
    format!("{}.{}", identifier(&name.schema), identifier(&name.name))
}

pub fn list(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

pub fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    list(columns.into_iter().map(|column| identifier(&column.name)))
}

/// For the labels in a type's declaration, which cannot be bound.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}
