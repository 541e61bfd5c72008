//! Renders schema changes as PostgreSQL's DDL, and runs them.

use penstock_crds::Reason;
use tokio_postgres::error::SqlState;

use super::declare;
use super::inventory::Inventory;
use super::objects::search_path;
use crate::model::schema::SchemaChange;
use crate::model::{Alteration, Name, Plan, Result, Side};
use crate::postgres::connect::Session;
use crate::postgres::error::explain;
use crate::postgres::locks;
use crate::postgres::sql::{identifier, in_scope, is_own_row, key_names, literal, qualified};

/// The table's readers queue behind a request for its lock, for at most this long.
const LOCK_WAIT: &str = "100ms";
/// An autovacuum gives way only to a request that has waited for a second.
const AUTOVACUUM_WAIT: &str = "1200ms";

/// The alteration for a change, after those that create any types that the change needs.
pub fn render(plan: &Plan, inventory: &Inventory, change: SchemaChange) -> Result<Vec<Alteration>> {
    let table = qualified(&plan.target);
    let is_own = is_own_row(&plan.target);
    let mut alterations = Vec::new();
    let attempts = match &change {
        SchemaChange::DropColumn { name } => {
            vec![format!("ALTER TABLE {table} DROP COLUMN {}", identifier(name))]
        }
        SchemaChange::ClearColumn { name } => {
            let in_scope = plan.target_scope().map_or("true".into(), in_scope);
            vec![format!(
                "UPDATE {table} SET {} = DEFAULT WHERE {in_scope} AND {is_own}",
                identifier(name)
            )]
        }
        SchemaChange::RenameColumn { from, to } => {
            let clause = format!("RENAME COLUMN {} TO {}", identifier(from), identifier(to));
            vec![format!("ALTER TABLE {table} {clause}")]
        }
        SchemaChange::AddColumn { column } => {
            let declaration =
                prepare_type(declare::new_column, plan, inventory, *column, &mut alterations)?;
            let name = identifier(&plan.written()[*column].name);
            // Another writer of a shared table may be following the same change.
            let if_missing = if plan.scope().is_some() { " IF NOT EXISTS" } else { "" };
            let add = format!("ALTER TABLE {table} ADD COLUMN{if_missing} {name} {declaration}");
            match plan.added_value(*column) {
                // Existing rows keep a default after it is dropped, and none of them is rewritten.
                Some(value) => {
                    let drop_default =
                        format!("ALTER TABLE {table} ALTER COLUMN {name} DROP DEFAULT");
                    vec![format!("{add} DEFAULT {}; {drop_default}", literal(value)), add]
                }
                None => vec![add],
            }
        }
        SchemaChange::ChangeType { column, .. } => {
            let declaration =
                prepare_type(declare::column_type, plan, inventory, *column, &mut alterations)?;
            change_type(plan, *column, &declaration)
        }
        SchemaChange::DropKey { name, columns } => {
            let mut statements =
                vec![format!("ALTER TABLE {table} DROP CONSTRAINT {}", identifier(name))];
            statements.extend(
                columns.iter().map(|name| format!("{} DROP NOT NULL", alter_column(plan, name))),
            );
            vec![statements.join("; ")]
        }
        SchemaChange::AddKey => {
            let add = format!("ALTER TABLE {table} ADD PRIMARY KEY ({})", key_names(plan));
            let emptied = format!("DELETE FROM {table} WHERE {is_own}; {add}");
            vec![add, emptied]
        }
        SchemaChange::AddEnumLabels(labels) => vec![declare::add_labels(labels)],
        SchemaChange::DropNotNull { name } => {
            vec![format!("{} DROP NOT NULL", alter_column(plan, name))]
        }
        SchemaChange::PrepareType { .. }
        | SchemaChange::ExtendEnum { .. }
        | SchemaChange::AddPendingKey
        | SchemaChange::Object => {
            unreachable!("the diff makes no such step")
        }
    };
    alterations.push(Alteration { change, attempts });
    Ok(alterations)
}

/// Returns the declaration of a column's type, and adds the alterations that make the type exist.
fn prepare_type(
    declare: fn(&Plan, &Inventory, usize, &mut Vec<String>) -> Result<String>,
    plan: &Plan,
    inventory: &Inventory,
    column: usize,
    alterations: &mut Vec<Alteration>,
) -> Result<String> {
    let mut statements = Vec::new();
    let declaration = declare(plan, inventory, column, &mut statements)?;
    for statement in statements {
        alterations.push(Alteration::new(SchemaChange::PrepareType { column }, statement));
    }
    Ok(declaration)
}

/// The resync rewrites whatever a conversion gets wrong, so the last attempt keeps no value at all.
fn change_type(plan: &Plan, column: usize, declaration: &str) -> Vec<String> {
    let name = &plan.written()[column].name;
    let plain = format!("{} TYPE {declaration}", alter_column(plan, name));
    let through_text = format!("{plain} USING {}::text::{declaration}", identifier(name));
    let emptied = format!("{plain} USING NULL");
    let in_key = column < plan.key_width;
    if in_key { vec![plain, through_text] } else { vec![plain, through_text, emptied] }
}

/// The start of a statement that alters one column of the plan's target table.
pub fn alter_column(plan: &Plan, name: &str) -> String {
    format!("ALTER TABLE {} ALTER COLUMN {}", qualified(&plan.target), identifier(name))
}

/// Tries the alteration's attempts in order until one succeeds.
pub async fn run(session: &Session, table: &Name, alteration: &Alteration) -> Result<()> {
    let is_vacuumed =
        locks::holder(session, table).await?.is_some_and(|holder| holder.is_autovacuum);
    let wait = if is_vacuumed { AUTOVACUUM_WAIT } else { LOCK_WAIT };
    session.batch(&format!("SET lock_timeout = '{wait}'; SET {}", search_path(table))).await?;
    let mut outcome = Ok(());
    for statement in &alteration.attempts {
        let Err(error) = session.execute(statement).await else { return Ok(()) };
        let mut problem = explain(Side::Target, format!("target table {table}"), &error);
        // Another table that needs the same type may have created it since the planner looked.
        let type_exists = error.code() == Some(&SqlState::DUPLICATE_OBJECT);
        if problem.reason == Reason::Blocked {
            return Err(locks::blocked(session, Side::Target, table).await?);
        }
        if type_exists || problem.reason == Reason::TargetUnavailable {
            return Err(problem);
        }
        // Only with these codes is the server's detail known to name objects, and never values.
        let codes = [SqlState::FEATURE_NOT_SUPPORTED, SqlState::DEPENDENT_OBJECTS_STILL_EXIST];
        let refusal = error.as_db_error().filter(|error| codes.contains(error.code()));
        if let Some(dependents) = refusal.and_then(|error| error.detail()) {
            problem.detail += &format!(": {}", dependents.replace('\n', "; "));
        }
        outcome = Err(alteration.refusal(problem));
    }
    outcome
}
