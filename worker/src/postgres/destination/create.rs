//! The DDL that creates a target table, and how any DDL that creates objects is run.

use penstock_crds::Reason;

use super::declare::{self, MAX_NAME_BYTES};
use super::history;
use super::inventory::Inventory;
use crate::model::{Checked, Plan, Problems, Result};
use crate::postgres::connect::Session;
use crate::postgres::sql::{identifier, join, names, qualified};

/// Joins statements into one transaction that takes a lock first, so that two pipelines which need
/// the same schema or control table take turns.
pub fn under_lock(statements: Vec<String>) -> String {
    format!("SELECT pg_advisory_xact_lock(hashtext('penstock')); {}", join(statements, "; "))
}

/// Runs DDL in one transaction.
pub async fn run(session: &Session, statements: Vec<String>) -> Result<()> {
    session.batch(&under_lock(statements)).await
}

/// The statements that create the plan's table, after the schemas and types that the table needs.
/// Fails if the table cannot be created.
pub fn table_statements(plan: &Plan, inventory: &Inventory) -> Checked<Vec<String>> {
    let table = &plan.target;
    let mut problems = Problems::default();
    if table.name.len().max(table.schema.len()) > MAX_NAME_BYTES {
        let detail =
            format!("the target allows a table or schema name at most {MAX_NAME_BYTES} bytes");
        let fix = "Choose a shorter name with tables[].target.";
        problems.push(Reason::InvalidSpec.at(table, detail).fix(fix));
    }
    let mut statements = Vec::new();
    if let Some(Some(create_schema)) = problems.note(inventory.prepare_schema(&table.schema)) {
        statements.push(create_schema);
    }
    if plan.is_history() {
        statements.push(history::create(plan));
        return problems.or(statements);
    }

    let mut definitions = Vec::new();
    for position in plan.table_order() {
        let name = identifier(&plan.written()[position].name);
        match declare::column_type(plan, inventory, position, &mut statements) {
            Ok(declaration) => definitions.push(format!("{name} {declaration}")),
            Err(problem) => problems.push(problem),
        }
    }
    if !plan.is_keyless() {
        definitions.push(format!("PRIMARY KEY ({})", names(plan.key())));
    }
    statements.push(format!("CREATE TABLE {} ({})", qualified(table), join(definitions, ", ")));
    problems.or(statements)
}
