//! Finds a plan's columns in the rows that the WAL carries for one table or partition.
//!
//! A matching name alone proves nothing, because an excluded column may have been renamed to it. So a
//! row is trusted only if its columns are the planned ones, apart from columns added or dropped since.

use super::pgoutput::LoggedColumn;
use crate::model::{Cell, Column, Plan, is_subsequence};

#[derive(Clone)]
pub struct Binding {
    /// For each of the plan's columns, its position in a logged row, or `None` if the WAL leaves it out.
    positions: Vec<Option<usize>>,
    /// If the row is not trusted, only its key is used, and the row is read again from the source table.
    pub trusted: bool,
    /// Whether the columns or the partitions changed after the plan was made.
    pub is_outdated: bool,
    /// Whether it was made for a backlog, which is older than the plan and so may have other columns.
    pub is_backlog: bool,
}

impl Binding {
    pub fn new(plan: &Plan, relation: u32, logged: &[LoggedColumn], is_backlog: bool) -> Self {
        let part = plan.source.parts.iter().find(|part| part.id == relation);
        let planned_names = part.map_or(&[][..], |part| &part.logged);
        let logged_names: Vec<String> = logged.iter().map(|column| column.name.clone()).collect();
        // A history cannot read an old row again, so it uses whichever columns are safe to use.
        if is_backlog && part.is_some() && plan.is_history() {
            let positions = plan.older_positions(&logged_names, planned_names);
            let trusted = positions.is_some();
            let positions = positions.unwrap_or_default();
            return Self { positions, trusted, is_outdated: false, is_backlog };
        }
        let mut positions = Vec::from_iter(plan.carried.iter().map(|column| find(column, logged)));
        let is_complete = plan
            .carried
            .iter()
            .zip(&positions)
            .all(|(column, position)| position.is_some() || !column.logged);
        let is_as_planned = is_complete && planned_names == logged_names;
        let is_outdated = part.is_none() || (!is_as_planned && !is_backlog);
        let is_in_order = is_subsequence(planned_names, &logged_names)
            || is_subsequence(&logged_names, planned_names);
        for (column, position) in plan.key().iter().zip(&mut positions) {
            *position = position.or_else(|| find_renamed(column, planned_names, logged));
        }
        let trusted = is_complete && is_in_order && !is_outdated;
        Self { positions, trusted, is_outdated, is_backlog }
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
    logged.iter().position(|candidate| candidate.name == column.name && has_type(candidate, column))
}

/// Returns the column's planned position, if the logged columns differ only in the name that is there.
fn find_renamed(column: &Column, planned: &[String], logged: &[LoggedColumn]) -> Option<usize> {
    if planned.len() != logged.len() {
        return None;
    }
    let mut differing = (0..logged.len()).filter(|&index| planned[index] != logged[index].name);
    let position = differing.next()?;
    let is_renamed = differing.next().is_none()
        && planned[position] == column.name
        && has_type(&logged[position], column);
    is_renamed.then_some(position)
}

fn has_type(logged: &LoggedColumn, column: &Column) -> bool {
    logged.type_id == column.value_type.id && logged.modifier == column.value_type.modifier
}
