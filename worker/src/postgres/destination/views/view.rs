//! A view whose query the target has accepted, with all that is needed to build and maintain it.

use std::cell::Cell;
use std::rc::Rc;

use penstock_crds::{Problem, Reason};
use tokio_postgres::error::SqlState;

use super::stage::{Column, Index, Relation, Stage};
use crate::model::{Name, Side};
use crate::postgres::error::{Failure, explain};

pub struct View {
    pub table: Relation,
    /// Its query, with every name qualified.
    pub query: String,
    pub inputs: Vec<Input>,
    /// The last is its own table. A view that is refreshed in full has none.
    pub stages: Vec<Stage>,
    /// The positions of the columns that tell its rows apart, if the query shows that.
    pub natural_key: Option<Vec<usize>>,
    pub mode_reason: String,
    /// Differs if a table that was built under it could be wrong now.
    pub fingerprint: String,
    pub is_built: Rc<Cell<bool>>,
}

/// A mirror, or another view, that a view reads.
#[derive(Clone)]
pub struct Input {
    pub table: Relation,
    /// The columns that the query uses.
    pub used: Vec<String>,
    /// Whether the query may use a row as one value, which has the table's type.
    pub is_read_whole: bool,
    pub is_view: bool,
}

impl Input {
    pub fn used_columns(&self) -> impl Iterator<Item = &Column> {
        self.table.columns.iter().filter(|column| self.used.contains(&column.name))
    }
}

impl View {
    pub fn name(&self) -> &Name {
        &self.table.name
    }

    pub fn is_incremental(&self) -> bool {
        !self.stages.is_empty()
    }

    pub fn reads(&self, table: &Name) -> bool {
        self.inputs.iter().any(|input| input.table.name == *table)
    }

    pub fn hidden_tables(&self) -> impl Iterator<Item = &Name> {
        self.stages.iter().map(|stage| &stage.table.name).filter(|name| *name != self.name())
    }

    /// Those that a stage needs on the tables that it reads.
    pub fn indexes_for(&self, stage: &Stage) -> Vec<Index> {
        let inputs = self.inputs.iter().filter(|input| stage.inputs().contains(&&input.table.name));
        inputs.filter_map(|input| input.table.hash_index()).chain(stage.indexes.clone()).collect()
    }

    pub fn all_indexes(&self) -> Vec<Index> {
        let of_stage =
            |stage: &Stage| self.indexes_for(stage).into_iter().chain(stage.table.hash_index());
        self.stages.iter().flat_map(of_stage).collect()
    }
}

pub fn object(view: &Name) -> String {
    format!("view {view}")
}

/// Explains an error of a statement that reads rows for a view.
pub fn failure(view: &Name, error: &Failure) -> Problem {
    let problem = explain(Side::Target, object(view), error);
    if is_about_the_server(&problem)
        || matches!(problem.reason, Reason::Blocked | Reason::MissingPrivilege)
    {
        return problem;
    }
    let cause = match error.code() {
        // A table has been altered, and the view will be planned again.
        Some(&SqlState::UNDEFINED_COLUMN | &SqlState::UNDEFINED_TABLE) => return problem,
        // Only with these codes is the server's detail known to name objects, and never values.
        Some(&SqlState::FEATURE_NOT_SUPPORTED | &SqlState::DEPENDENT_OBJECTS_STILL_EXIST)
            if let Some(dependents) = error.as_db_error().and_then(|error| error.detail()) =>
        {
            return Reason::TargetIncompatible
                .at(object(view), format!("the view's table cannot get its new columns: {}", dependents.replace('\n', "; ")))
                .fix("Drop the object that depends on the table, and create it again once the view is built.");
        }
        Some(&SqlState::DIVISION_BY_ZERO) => "division by zero",
        Some(&SqlState::NUMERIC_VALUE_OUT_OF_RANGE) => "a number is out of range",
        Some(&SqlState::INVALID_TEXT_REPRESENTATION) => "a text cannot be cast to its type",
        _ => &problem.detail,
    };
    Reason::ViewFailed.at(object(view), format!("the query fails on the target's rows: {cause}"))
}

/// Whether the problem says nothing about the view.
pub fn is_about_the_server(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::TargetUnavailable | Reason::Fenced | Reason::Unsupported)
}
