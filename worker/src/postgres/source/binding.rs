//! Finds a plan's columns in the rows that the WAL carries for one table or partition.
//!
//! A matching name alone proves nothing, because an excluded column may have been renamed to it. So a
//! row is trusted only if its columns are the planned ones, apart from columns added or dropped since.

use penstock_crds::Reason;

use super::pgoutput::LoggedColumn;
use crate::model::{Cell, Column, Plan, Result, is_subsequence};

#[derive(Clone)]
pub struct Binding {
    /// For each of the plan's columns, its position in a logged row, or `None` if the WAL leaves it out.
    positions: Vec<Option<usize>>,
    /// If the row is not trusted, only its key is used, and the row is read again from the source table.
    pub trusted: bool,
}

impl Binding {
    /// Fails if the columns changed after the plan was made, so that the worker plans again. A backlog
    /// is older than the plan, and so may have other columns.
    pub fn new(
        plan: &Plan,
        relation: u32,
        logged: &[LoggedColumn],
        is_backlog: bool,
    ) -> Result<Self> {
        let part = plan.source.parts.iter().find(|part| part.id == relation);
        let planned_names = part.map_or(&[][..], |part| &part.logged);
        let logged_names: Vec<String> = logged.iter().map(|column| column.name.clone()).collect();

        // A history cannot read an old row again, so it uses whichever columns are safe to use.
        if is_backlog && plan.is_history() {
            let positions = plan.older_positions(&logged_names, planned_names);
            return Ok(Self {
                trusted: positions.is_some(),
                positions: positions.unwrap_or_default(),
            });
        }

        let positions: Vec<_> = plan.carried.iter().map(|column| find(column, logged)).collect();
        let is_complete = plan
            .carried
            .iter()
            .zip(&positions)
            .all(|(column, position)| position.is_some() || !column.logged);
        let is_as_planned = is_complete && planned_names == logged_names;
        if !is_as_planned && !is_backlog {
            return Err(
                Reason::CatalogChanged.at(&plan.source.name, "the source table's columns changed")
            );
        }
        let is_in_order = is_subsequence(planned_names, &logged_names)
            || is_subsequence(&logged_names, planned_names);
        Ok(Self { positions, trusted: is_complete && is_in_order })
    }

    /// Picks the cell for one of the plan's columns out of a logged row.
    pub fn cell<'a>(&self, cells: &[Cell<'a>], column: usize) -> Cell<'a> {
        self.positions[column]
            .and_then(|position| cells.get(position).copied())
            .unwrap_or(Cell::Absent)
    }
}

/// Returns the position of the logged column with the same name and type.
fn find(column: &Column, logged: &[LoggedColumn]) -> Option<usize> {
    if !column.logged {
        return None;
    }
    logged.iter().position(|candidate| {
        candidate.name == column.name
            && candidate.type_id == column.value_type.id
            && candidate.modifier == column.value_type.modifier
    })
}
