//! Checks that an existing table can serve as a history table. The pipeline never alters one.

use penstock_crds::{Problem, Reason};

use super::observed::ObservedTable;
use crate::model::{HISTORY_COLUMNS, Plan, Result};

/// Fails unless the table has the `needed` columns, each a name and a type. The table may have more
/// columns if an insert can leave them out. `create_table` is the DDL to show in the fix.
pub fn check_history_columns<'a>(
    plan: &Plan,
    table: &ObservedTable,
    needed: impl IntoIterator<Item = (&'a str, &'a str)>,
    create_table: &str,
) -> Result<()> {
    for (name, type_name) in needed {
        if table.column(name).is_none_or(|column| column.type_name != type_name) {
            let detail = format!("a history table needs a column {name} of type {type_name}");
            return Err(not_a_history_table(plan, detail, create_table));
        }
    }
    for column in &table.columns {
        if column.required && !HISTORY_COLUMNS.contains(&column.name) {
            let detail = format!(
                "column {} has no default, and the pipeline does not write that column",
                column.name
            );
            return Err(not_a_history_table(plan, detail, create_table));
        }
    }
    Ok(())
}

/// The problem with a table that lacks the shape of a history table.
pub fn not_a_history_table(plan: &Plan, detail: String, create_table: &str) -> Problem {
    Reason::TargetIncompatible.at(plan.target_table(), detail).fix(format!(
        "Choose another table with tables[].target, or give this table the following shape: {create_table};"
    ))
}
