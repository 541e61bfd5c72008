//! The problems that any target can have with a plan, so that all targets word them alike.

use penstock_crds::{Problem, Reason, Side};

use super::table_plan::Plan;
use crate::model::{Kind, Result};

impl Plan {
    /// Names the target table in a problem.
    pub fn target_table(&self) -> String {
        self.id.target_table()
    }

    pub fn owned_by(&self, pipeline: &str) -> Problem {
        let Some(scope) = self.target_scope() else {
            return Reason::TargetConflict
                .at(self.target_table(), format!("pipeline {pipeline} already writes to the table"))
                .fix("Choose another table with tables[].target, or clean up the other pipeline. To share the table, give each pipeline's entry a scope.");
        };
        Reason::TargetConflict
            .at(self.target_table(), format!("pipeline {pipeline} already writes rows that may be in the scope {scope}"))
            .fix("Give every pipeline that writes to the table a scope on the same column, each with a value of its own.")
    }

    /// The scope's value does not fit the type of its column on one side.
    pub fn unfit_scope(&self, column: String, type_name: &str) -> Problem {
        let value = self.scope().map_or("", |scope| &scope.value);
        Reason::InvalidSpec
            .at(column, format!("the column has type {type_name}, which cannot store the scope's value {value} as it is written"))
            .fix("Use a number, text or uuid column for the scope, and write the value as the database prints it.")
    }

    /// Fails if `column` is the window's, and its `kind` on the target cannot be compared with a time.
    pub fn check_window_type(&self, column: usize, kind: Kind) -> Result<()> {
        if self.window.is_none_or(|window| window.column != column) || kind.is_date_or_timestamp() {
            return Ok(());
        }
        let detail = "the window needs the column to be a date or a timestamp on the target too";
        Err(self
            .incompatible(&self.written()[column].name, detail)
            .fix("Give the column such a type, in tables[].columns and in any existing target table. Or remove the window."))
    }

    /// A problem with a column of the target table. Its fix changes neither database.
    pub fn incompatible(&self, name: &str, detail: &str) -> Problem {
        let fix = match self.position(name) {
            Some(column) if column >= self.key_width => "Leave the column out with excludeColumns.",
            _ => "Choose another target table with tables[].target.",
        };
        Reason::TargetIncompatible
            .at(format!("column {name} of target table {}", self.target), detail)
            .fix(fix)
    }

    /// The target cannot use the type that the spec gives a column, or does not know that type.
    pub fn unusable_type(&self, column: usize, is_known: bool) -> Problem {
        let source = &self.written()[column];
        let chosen = self.chosen_type(column).unwrap_or_default();
        let detail = if is_known {
            let values = if column < self.key_width { "keys" } else { "values" };
            format!(
                "the target type {chosen} would change {values} of the source type {}",
                source.value_type.declaration
            )
        } else {
            format!("{chosen} is not a type that Penstock can use on the target")
        };
        Reason::TargetIncompatible
            .at(format!("column {} of {}", self.carried[column].name, self.source.name), detail)
            .fix("Choose another type for the column in tables[].columns or typeRules, or remove the type.")
    }

    /// The target's column cannot store every value of the source's. `is_usable` says whether a plan could
    /// use the column all the same, which shows whether naming its type in the spec would help.
    pub fn too_narrow(
        &self,
        column: usize,
        target_type: &str,
        is_usable: impl Fn(&Self) -> bool,
    ) -> Problem {
        let source = &self.written()[column];
        let detail = format!(
            "the source type {} has values that the target type {target_type} cannot store exactly",
            source.value_type.declaration
        );
        let problem = self.incompatible(&source.name, &detail);

        let mut with_type = self.clone();
        with_type.settings[column].target_type = Some(target_type.into());
        if !is_usable(&with_type) {
            return problem;
        }
        problem.fix(format!(
            "Give the column type: {target_type:?} in tables[].columns, and each value is checked instead."
        ))
    }

    /// The target table has no index to match rows by. `statement` adds one.
    pub fn missing_key(&self, statement: String) -> Problem {
        let detail = "the table has no primary key or unique index on exactly the source's key columns, or only a deferrable one";
        let problem = Reason::TargetIncompatible.at(self.target_table(), detail);
        match self.column_mapping {
            None => problem.fix_sql(Side::Target, statement),
            Some(_) => problem.fix("The pipeline rebuilds the key only of a table that it created. Give the target table the source's key yourself, or drop the target table so that the pipeline creates it."),
        }
    }
}
