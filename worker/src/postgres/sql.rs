//! The one place where names and text are quoted.

use postgres_protocol::escape::{escape_identifier, escape_literal};

use crate::model::{Column, Encoding, Name};

pub fn identifier(name: &str) -> String {
    escape_identifier(name)
}

/// For the statements that take no parameters, such as COPY and DDL.
pub fn literal(text: &str) -> String {
    escape_literal(text)
}

pub fn qualified(name: &Name) -> String {
    format!("{}.{}", identifier(&name.schema), identifier(&name.name))
}

/// The table's own rows: those of its partitions, but not those of tables that inherit from it.
pub fn own_rows(name: &Name, partitioned: bool) -> String {
    format!("{}{}", if partitioned { "" } else { "ONLY " }, qualified(name))
}

pub fn join(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().collect::<Vec<_>>().join(separator)
}

pub fn names(columns: &[Column]) -> String {
    join(columns.iter().map(|column| identifier(&column.name)), ", ")
}

/// Names for a subquery's columns that hide none of a table's.
pub fn aliases(stem: &str, count: usize) -> Vec<String> {
    (0..count).map(|at| format!(r#""penstock {stem}{at}""#)).collect()
}

/// Selects a value so that its binary result is the cell that the stream would carry. A cast to
/// text would differ from the type's own output: it trims padding and spells out booleans.
pub fn cell(expression: &str, encoding: Encoding) -> String {
    match encoding {
        Encoding::Native => expression.into(),
        Encoding::Text => {
            format!("CASE WHEN num_nulls({expression}) = 0 THEN concat({expression}) END")
        }
    }
}

pub fn cells(columns: &[Column], encoding: Encoding) -> String {
    join(columns.iter().map(|column| cell(&identifier(&column.name), encoding)), ", ")
}
