//! The DDL that creates a target table.

use penstock_crds::Reason;

use super::inventory::Inventory;
use super::objects::Renderer;
use super::{declare, history, pending_key};
use crate::model::objects::ObjectKind;
use crate::model::{Checked, Plan, Problems};
use crate::postgres::sql::{MAX_NAME_BYTES, identifier, join, qualified};

/// When a new table gets its primary key.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyTiming {
    AtOnce,
    /// After its first copy, if that is quicker.
    Quickest,
}

/// The statements that create the plan's table, after the schemas and types that the table needs.
/// Fails if the table cannot be created.
pub fn table_statements(
    plan: &Plan,
    inventory: &Inventory,
    key_timing: KeyTiming,
) -> Checked<Vec<String>> {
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

    let renderer = Renderer::new(plan, inventory);
    let mut inline = if plan.is_complete { renderer.translate().wanted } else { Vec::new() };
    inline.retain(|ddl| ddl.is_inline);
    let defers_key = key_timing == KeyTiming::Quickest
        && plan.is_loaded_before_its_key()
        && renderer.partition_clause().is_none();
    let mut definitions = Vec::from_iter(plan.added_scope().map(|scope| {
        let declaration = if scope.is_number() { "bigint" } else { "text" };
        format!("{} {declaration} NOT NULL", identifier(&scope.column))
    }));
    for position in plan.table_order() {
        let name = &plan.written()[position].name;
        let is_not_null = inline.extract_if(.., |ddl| ddl.is(ObjectKind::NotNull, name)).count()
            > 0
            || (defers_key && position < plan.key_width);
        let not_null = if is_not_null { " NOT NULL" } else { "" };
        match declare::new_column(plan, inventory, position, &mut statements) {
            Ok(declaration) => {
                definitions.push(format!("{} {declaration}{not_null}", identifier(name)))
            }
            Err(problem) => problems.push(problem),
        }
    }
    if defers_key {
        definitions.push(pending_key::stand_in_clause());
    } else if !plan.is_keyless() {
        definitions.push(pending_key::key_clause(plan, inventory));
    }
    let mut create = format!("CREATE TABLE {} ({})", qualified(table), join(definitions, ", "));
    if let Some(clause) = renderer.partition_clause() {
        create += &format!(" {clause}");
    }
    statements.push(create);
    if plan.is_complete && plan.is_keyless() {
        // Otherwise the table could not be replicated onwards, or back.
        statements.push(format!("ALTER TABLE {} REPLICA IDENTITY FULL", qualified(table)));
    }
    statements.extend(inline.into_iter().flat_map(|ddl| ddl.statements));
    problems.or(statements)
}
