//! A problem that ends the stream, together with the table that it concerns.

use std::fmt::Display;

use penstock_crds::{Problem, Reason};

use super::table_id::TableId;

/// A [`Problem`] is text for a person. Recovery goes by this table, and never by that text.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub problem: Problem,
    /// `None` if the problem is not known to be with one table.
    pub table: Option<TableId>,
}

impl Fault {
    /// The table's rows changed in a way that only a resync can follow.
    pub fn schema_changed(table: &TableId, detail: impl Display) -> Self {
        let problem = Reason::SchemaChanged.at(table.source(), detail);
        Self { problem, table: Some(table.clone()) }
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self { problem, table: None }
    }
}
