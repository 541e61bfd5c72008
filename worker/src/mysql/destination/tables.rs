//! Finds each plan's target table, and checks that the pipeline can write to it or create it.

use std::collections::{HashMap, HashSet};

use mysql_async::{Row, Value};
use penstock_crds::{Problem, Reason};

use super::control;
use super::existing::{self, unusable_table};
use super::mapping::Mapping;
use super::settings::Settings;
use crate::model::{Checked, Name, Plan, Problems, Result, Side, TargetTable};
use crate::mysql::catalog::{self, Table};
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, qualified};

const MAX_NAME_CHARS: usize = 64;
const MAX_COLUMNS: usize = 1017;

/// TRIGGER is needed because the catalog hides a table's triggers from a user who lacks it.
const PRIVILEGES: [&str; 7] =
    ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "TRIGGER"];

const TRIGGERS: &str = "
    SELECT trigger_name, table_name FROM (
        SELECT trigger_name, event_object_schema AS table_schema, event_object_table AS table_name
        FROM information_schema.triggers) AS named WHERE $tables";

const CHECKS: &str = "SELECT table_name FROM information_schema.table_constraints WHERE $tables AND constraint_type = 'CHECK'";

/// Returns each plan's table, or `None` if the table can be created.
pub async fn describe(
    session: &mut Session,
    control_database: &str,
    pipeline_id: &str,
    plans: &[&Plan],
) -> Result<Vec<Checked<Option<TargetTable>>>> {
    let grants = Grants::read(session).await?;
    let mapping = Mapping::load(session).await?;
    let claims = control::claims(session, pipeline_id).await?;
    let settings = Settings::read(session).await?;
    let databases: Vec<String> = session.query("SHOW DATABASES").await?;
    let names: Vec<&Name> = plans.iter().map(|plan| &plan.target).collect();
    let tables = catalog::tables(session, &names).await?;
    let triggers = catalog::query_by_table::<(String, Value)>(session, &names, TRIGGERS).await?;
    let checks = catalog::query_by_table::<Value>(session, &names, CHECKS).await?;

    let mut claimed_names = HashMap::new();
    let mut described = Vec::new();
    for (index, (&plan, table)) in plans.iter().zip(tables).enumerate() {
        // The server may store the name in lower case.
        let stored_name = session.server.stored(&plan.target);
        // Without the privileges, the catalog may hide what the other checks look for.
        if let Err(problems) = check_grants(&grants, [control_database, &stored_name.schema]) {
            described.push(Err(problems));
            continue;
        }

        let mut problems = Problems::default();
        if let Some(pipeline) =
            claims.rival(pipeline_id, &stored_name.to_string(), plan.target_scope())
        {
            problems.push(plan.owned_by(pipeline));
        }
        problems.note(claim_name(&mut claimed_names, &stored_name, plan));
        problems.extend(invalid_names(plan));
        if !databases.contains(&stored_name.schema) {
            problems.push(missing_database(&stored_name.schema));
        }
        for (trigger, _) in &triggers[index] {
            let trigger = Name::new(&stored_name.schema, trigger);
            problems.push(if plan.is_reverse {
                refiring_trigger(session, plan, &trigger).await?
            } else {
                trigger_problem(plan, &trigger)
            });
        }
        let Some(table) = table else {
            problems.note(check_creatable(plan, &mapping, &settings));
            described.push(problems.or(None));
            continue;
        };
        if is_half_described(&table) {
            let detail = "it was altered while its definition was being read";
            return Err(Reason::CatalogChanged.at(plan.target_table(), detail));
        }
        let has_checks = !checks[index].is_empty();
        let found = describe_existing(session, plan, table, has_checks, &mapping).await?;
        let found = problems.note(found);
        described.push(problems.or(found));
    }
    Ok(described)
}

/// A table's columns and its indexes are read by separate queries, and either may miss a table that is being altered.
fn is_half_described(table: &Table) -> bool {
    let is_view = table.engine.is_none();
    let has_key = table.columns.iter().any(|column| column.is_primary);
    !is_view && (table.columns.is_empty() || (has_key && table.unique_indexes.is_empty()))
}

/// Only a statement that alters a column needs the column's whole definition, which costs a query.
/// So a table is described without definitions first, and again with them if it does not fit.
async fn describe_existing(
    session: &mut Session,
    plan: &Plan,
    mut table: Table,
    has_checks: bool,
    mapping: &Mapping,
) -> Result<Checked<TargetTable>> {
    let max_packet = session.server.max_packet;
    let described = existing::describe(plan, &table, has_checks, mapping, max_packet);
    let fits = described.as_ref().is_ok_and(|described| described.alterations.is_empty());
    let is_view = table.engine.is_none();
    if fits || is_view {
        return Ok(described);
    }
    table.load_definitions(session, &plan.target).await?;
    Ok(existing::describe(plan, &table, has_checks, mapping, max_packet))
}

fn check_creatable(plan: &Plan, mapping: &Mapping, settings: &Settings) -> Checked<()> {
    if plan.is_history() {
        return Ok(());
    }
    let mut problems = Problems::default();
    problems.note(mapping.declarations(plan));
    if plan.is_keyless()
        && let Some(setting) = settings.requiring_keys()
    {
        let detail = format!("the source table has no key, and the target's {setting} is ON");
        let fix = "Create the target table yourself, with one more column as its AUTO_INCREMENT PRIMARY KEY. Or leave the table out.";
        problems.push(unusable_table(plan, detail).fix(fix));
    }
    if plan.width > MAX_COLUMNS {
        let detail = format!("the table would exceed InnoDB's limit of {MAX_COLUMNS} columns");
        let fix = "Leave some columns out with excludeColumns.";
        problems.push(unusable_table(plan, detail).fix(fix));
    }
    problems.or(())
}

fn check_grants(grants: &Grants, databases: [&str; 2]) -> Checked<()> {
    let account = &grants.account;
    let mut problems = Problems::default();
    for database in databases {
        let is_missing = |privilege: &&&str| !grants.include(privilege, Some(database));
        let Some(privilege) = PRIVILEGES.iter().find(is_missing) else { continue };
        let detail = format!("user {account} lacks the {privilege} privilege on this database");
        let all = PRIVILEGES.join(", ");
        let sql = format!("GRANT {all} ON {}.* TO {account};", identifier(database));
        let problem = Reason::MissingPrivilege.at(format!("target database {database}"), detail);
        problems.push(problem.fix_sql(Side::Target, sql));
    }
    problems.or(())
}

/// Fails if the name is reserved, or if an earlier plan's table is stored under the same name.
/// `claimed` maps each stored name to the name that a plan gave it.
fn claim_name(claimed: &mut HashMap<Name, Name>, stored_name: &Name, plan: &Plan) -> Result<()> {
    let refuse = |detail: String| {
        let fix = "Give the table another name with tables[].target.";
        Err(Reason::TargetConflict.at(&plan.target, detail).fix(fix))
    };
    if stored_name.is_reserved() {
        return refuse("target table names that start with _penstock_ are reserved".into());
    }
    match claimed.insert(stored_name.clone(), plan.target.clone()) {
        Some(other) if other != plan.target => refuse(format!(
            "the target ignores letter case in table names, so this table is the same as {other}"
        )),
        _ => Ok(()),
    }
}

fn invalid_names(plan: &Plan) -> Vec<Problem> {
    let rule = format!(
        "a MySQL name may have at most {MAX_NAME_CHARS} characters, no trailing space and no character above U+FFFF"
    );
    let mut problems = Vec::new();
    if !is_valid_name(&plan.target.name) {
        let detail = format!("the target does not allow this table name: {rule}");
        let fix = "Choose another name with tables[].target.";
        problems.push(Reason::TargetIncompatible.at(&plan.target, detail).fix(fix));
    }
    if plan.is_history() {
        return problems;
    }
    let mut lowercase_names = HashSet::new();
    for column in plan.written() {
        if !is_valid_name(&column.name) {
            let detail = format!("the target does not allow this column name: {rule}");
            problems.push(plan.incompatible(&column.name, &detail));
            continue;
        }
        let is_distinct = lowercase_names.insert(column.name.to_lowercase());
        if !is_distinct {
            let detail = "another column's name differs only in letter case, which MySQL ignores";
            problems.push(plan.incompatible(&column.name, detail));
        }
    }
    problems
}

fn is_valid_name(name: &str) -> bool {
    name.chars().count() <= MAX_NAME_CHARS
        && !name.ends_with(' ')
        && name.chars().all(|character| character <= '\u{ffff}')
}

fn missing_database(database: &str) -> Problem {
    Reason::TargetIncompatible
        .at(format!("target database {database}"), "the database does not exist")
        .fix_sql(Side::Target, format!("CREATE DATABASE {};", identifier(database)))
}

fn trigger_problem(plan: &Plan, trigger: &Name) -> Problem {
    let detail = format!(
        "the table has the trigger {}, and MySQL cannot turn a trigger off for replicated writes",
        trigger.name
    );
    let sql = format!("DROP TRIGGER {};", qualified(trigger));
    unusable_table(plan, detail).or_risky_sql(Side::Target, "the trigger is then gone", sql)
}

/// The old database's application needs the trigger until the cutover, and again after a rollback.
async fn refiring_trigger(session: &mut Session, plan: &Plan, trigger: &Name) -> Result<Problem> {
    let shown: Row = session.one(&format!("SHOW CREATE TRIGGER {}", qualified(trigger))).await?;
    let definition =
        String::from_utf8_lossy(&shown.get::<Vec<u8>, _>(2).unwrap_or_default()).into_owned();
    let detail =
        format!("trigger {} would fire again for each row that is replicated back", trigger.name);
    let fix = format!(
        "Once the application's writes have stopped for the cutover, drop the trigger with: DROP TRIGGER {};\nKeep this statement, which restores the trigger after a rollback: {};",
        qualified(trigger),
        definition.trim_end_matches(';'),
    );
    Ok(unusable_table(plan, detail).fix(fix))
}
