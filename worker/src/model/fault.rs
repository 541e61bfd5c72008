//! A problem, together with the table that it concerns.

use std::fmt;

use penstock_crds::Problem;

use super::table_id::TableId;

/// A [`Problem`] is text for a person. Recovery goes by this table, and never by that text.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub problem: Problem,
    /// `None` if the problem is not known to be with one table.
    pub table: Option<TableId>,
}

impl Fault {
    /// Returns a function that attributes a problem to `table`.
    pub fn of(table: &TableId) -> impl FnOnce(Problem) -> Self {
        |problem| Self { problem, table: Some(table.clone()) }
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self { problem, table: None }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem.fmt(f)
    }
}
