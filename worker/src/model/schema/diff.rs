//! Decides how an existing target table has to change so that it can store a plan's rows.
//!
//! The pipeline alters only what is its own:
//!
//! - It alters a table only after it has written to the table. Until then, a change that the table
//!   needs is reported as a problem, with the DDL for the user to run.
//! - It drops and renames only columns that it writes.
//! - It rebuilds the key only of a table that it created.
//! - It changes a column's type only after the source's definition or the spec's choice has changed.
//! - It only ever adds to a table that it shares with other writers.
//!
//! Drops come first and renames second, so each name is free before another column takes it.

use penstock_crds::{Problem, Side};

use super::change::{Alteration, SchemaChange};
use super::matching::MatchedColumns;
use super::observed::{ColumnCheck, TypeFit};
use crate::model::{Checked, Plan, Problems, Result};

#[cfg(test)]
mod tests;

/// Everything that differs between a target table and its plan, in the order to deal with it.
#[derive(Debug, Default)]
pub struct Diff(Vec<Difference>);

#[derive(Debug, PartialEq)]
enum Difference {
    /// The pipeline makes this change itself.
    Change(SchemaChange),
    /// The change would solve the problem, but only the user may make it.
    Suggestion(Problem, SchemaChange),
    /// The problem already says what the user can do.
    Problem(Problem),
}

/// Compares a target table with its plan. `checks` has an entry for each replicated column, which
/// is `None` if the target has no column for it.
pub fn diff(plan: &Plan, matched: &MatchedColumns, checks: &[Option<ColumnCheck>]) -> Diff {
    let mut diff = Diff::default();
    diff.find_unfilled_columns(plan, matched);
    diff.drop_obsolete_key(plan, matched);
    diff.drop_obsolete_columns(plan, matched);
    diff.follow_renames(plan, matched);
    for (column, check) in checks.iter().enumerate() {
        match check {
            None => diff.add_column(plan, column),
            Some(check) => diff.fit_column(plan, column, check),
        }
    }
    if matched.needs_key(plan) {
        diff.change(SchemaChange::AddKey);
    }
    diff
}

impl Diff {
    /// Every insert would fail on a required column that the pipeline does not write.
    fn find_unfilled_columns(&mut self, plan: &Plan, matched: &MatchedColumns) {
        for column in &matched.table.columns {
            let name = column.name;
            let is_written = matched.position(name).is_some() || matched.scope_column == Some(name);
            let is_dropped = matched.is_obsolete(name) && plan.scope().is_none();
            if column.required && !is_written && !is_dropped {
                let detail = "the column is NOT NULL and has no default, but is not replicated";
                let problem = plan
                    .incompatible(name, detail)
                    .fix("Replicate the column, or give it a default on the target.");
                let change = SchemaChange::DropNotNull { name: name.into() };
                self.0.push(Difference::Suggestion(problem, change));
            }
        }
    }

    fn drop_obsolete_key(&mut self, plan: &Plan, matched: &MatchedColumns) {
        let Some(index) = matched.obsolete_key(plan) else { return };
        let leaves_key =
            |name: &&&str| matched.position(name).is_some_and(|column| column >= plan.key_width);
        let columns =
            index.columns.iter().filter(leaves_key).map(|name| name.to_string()).collect();
        self.change(SchemaChange::DropKey { name: index.name.into(), columns });
    }

    fn drop_obsolete_columns(&mut self, plan: &Plan, matched: &MatchedColumns) {
        for &name in &matched.obsolete {
            let name = name.into();
            self.change(match plan.scope() {
                None => SchemaChange::DropColumn { name },
                Some(_) => SchemaChange::ClearColumn { name },
            });
        }
    }

    fn follow_renames(&mut self, plan: &Plan, matched: &MatchedColumns) {
        for (position, column) in plan.written().iter().enumerate() {
            let Some(present) = matched.target_name(position) else { continue };
            if !matched.table.name_case.equal(present, &column.name) {
                let to = column.name.clone();
                self.change(SchemaChange::RenameColumn { from: present.into(), to });
            }
        }
    }

    fn add_column(&mut self, plan: &Plan, column: usize) {
        let detail = "the source has this column, and the target table does not";
        self.change_or_suggest(plan, column, SchemaChange::AddColumn { column }, detail);
    }

    /// Decides what to do about a column that exists on both sides.
    fn fit_column(&mut self, plan: &Plan, column: usize, check: &ColumnCheck) {
        if let Some(obstacle) = &check.obstacle {
            self.0.push(Difference::Problem(obstacle.clone()));
        }
        if plan.is_redefined(column) {
            self.fit_redefined_column(plan, column, &check.type_fit);
            return;
        }
        match &check.type_fit {
            TypeFit::Fits | TypeFit::Unchecked => {}
            TypeFit::LacksLabels(labels) => {
                let change = SchemaChange::AddEnumLabels(labels.clone());
                let detail = "the target's enum lacks a label that the source's enum has";
                self.change_or_suggest(plan, column, change, detail);
            }
            TypeFit::Unfit(problem) => self.0.push(Difference::Problem(problem.clone())),
        }
    }

    fn fit_redefined_column(&mut self, plan: &Plan, column: usize, type_fit: &TypeFit) {
        match type_fit {
            TypeFit::Unchecked => {}
            // A table that the pipeline created follows the source's types. In a table that the
            // user created, the user's type stays for as long as it fits.
            TypeFit::Fits => {
                if plan.created() {
                    self.change(SchemaChange::ChangeType { column, optional: true });
                }
            }
            TypeFit::LacksLabels(_) | TypeFit::Unfit(_) => {
                self.change(SchemaChange::ChangeType { column, optional: false });
            }
        }
    }

    fn change(&mut self, change: SchemaChange) {
        self.0.push(Difference::Change(change));
    }

    /// Makes the change if the pipeline has written to the table before, and otherwise suggests it.
    fn change_or_suggest(
        &mut self,
        plan: &Plan,
        column: usize,
        change: SchemaChange,
        detail: &str,
    ) {
        if plan.column_mapping.is_some() {
            self.change(change);
        } else {
            let problem = plan.incompatible(&plan.written()[column].name, detail);
            self.0.push(Difference::Suggestion(problem, change));
        }
    }

    /// Returns the alterations to run, or else every problem. `render` is the database's DDL for a
    /// change, after any steps that have to precede the change.
    pub fn render(
        self,
        render: impl Fn(SchemaChange) -> Result<Vec<Alteration>>,
    ) -> Checked<Vec<Alteration>> {
        let mut alterations = Vec::new();
        let mut problems = Problems::default();
        for difference in self.0 {
            match difference {
                Difference::Change(change) => match render(change) {
                    Ok(steps) => alterations.extend(steps),
                    Err(problem) => problems.push(problem),
                },
                Difference::Suggestion(problem, change) => {
                    let is_harmless = change.keeps_rows();
                    problems.push(match render(change).map(|steps| Alteration::script(&steps)) {
                        Ok(sql) if is_harmless => problem.fix_sql(Side::Target, sql),
                        Ok(sql) => problem.or_sql(Side::Target, sql),
                        Err(problem) => problem,
                    });
                }
                Difference::Problem(problem) => problems.push(problem),
            }
        }
        problems.or(alterations)
    }
}
