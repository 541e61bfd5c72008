//! Decides whether each target table can be fed, or created.

use std::collections::{BTreeSet, HashMap, HashSet};

use mysql_async::Value;
use penstock_crds::{Problem, Reason};

use super::columns::Columns;
use super::mapping::Mapping;
use super::settings::Settings;
use super::{control, history};
use crate::model::{
    Checked, Kind, Limit, Name, Plan, Problems, Result, Side, TargetTable, UniqueKey,
};
use crate::mysql::catalog::{self, Table};
use crate::mysql::error::RAISE_PACKET;
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, names, qualified};

const MAX_NAME_CHARS: usize = 64;
const MAX_COLUMNS: usize = 1017;

/// Without TRIGGER the catalog hides a table's triggers.
const PRIVILEGES: [&str; 7] =
    ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "TRIGGER"];

const TRIGGERS: &str = "
    SELECT trigger_name, table_name FROM (
        SELECT trigger_name, event_object_schema AS table_schema, event_object_table AS table_name
        FROM information_schema.triggers) AS named WHERE $tables";

const CHECKS: &str = "SELECT table_name FROM information_schema.table_constraints WHERE $tables AND constraint_type = 'CHECK'";

/// `home` is the database of the control tables.
pub async fn describe(
    session: &mut Session,
    home: &str,
    id: &str,
    plans: &[&Plan],
) -> Result<Vec<Checked<Option<TargetTable>>>> {
    let (grants, mapping) = (Grants::read(session).await?, Mapping::load(session).await?);
    let fed = control::fed_by_others(session, id).await?;
    let settings = Settings::read(session).await?;
    let databases: Vec<String> = session.query("SHOW DATABASES").await?;
    let names: Vec<&Name> = plans.iter().map(|plan| &plan.target).collect();
    let tables = catalog::tables(session, &names).await?;
    let triggers = catalog::about::<(String, Value)>(session, &names, TRIGGERS).await?;
    let checks = catalog::about::<Value>(session, &names, CHECKS).await?;

    let (mut taken, mut described) = (HashMap::new(), Vec::new());
    for (at, (&plan, table)) in plans.iter().zip(tables).enumerate() {
        let (stored, mut problems) = (session.server.stored(&plan.target), Problems::default());
        for database in [home, &stored.schema] {
            problems.note(check_grants(&grants, database));
        }
        // Without the privileges, the catalog may hide what follows.
        if let Err(problems) = problems.clone().or(()) {
            described.push(Err(problems));
            continue;
        }
        problems.extend(fed.get(&stored.to_string()).map(|other| plan.fed_by(other)));
        if stored.is_reserved()
            || taken.insert(stored.clone(), &plan.target).is_some_and(|other| *other != plan.target)
        {
            let detail = "its name is reserved, or is another table's once case is folded";
            let fix = "Give it another name with tables[].target.";
            problems.push(Reason::TargetConflict.at(&plan.target, detail).fix(fix));
        }
        problems.extend(invalid_names(plan));
        if !databases.contains(&stored.schema) {
            let problem = Reason::TargetIncompatible
                .at(format!("target database {}", stored.schema), "it does not exist");
            problems.push(
                problem.fix_sql(
                    Side::Target,
                    format!("CREATE DATABASE {};", identifier(&stored.schema)),
                ),
            );
        }
        for (trigger, _) in &triggers[at] {
            let detail = format!("it has the trigger {trigger}, which a session cannot turn off");
            let sql = format!("DROP TRIGGER {};", qualified(&Name::new(&stored.schema, trigger)));
            problems.push(refuse(plan, detail).or_risky_sql(
                Side::Target,
                "the trigger is then gone",
                sql,
            ));
        }
        let found = match table {
            Some(mut table) => {
                let (has_checks, max_packet) = (!checks[at].is_empty(), session.server.max_packet);
                let mut found = existing(plan, &table, has_checks, &mapping, max_packet);
                // Only a statement that alters a column needs the column's whole definition.
                if table.engine.is_some()
                    && !found.as_ref().is_ok_and(|found| found.alterations.is_empty())
                {
                    table.load_definitions(session, &plan.target).await?;
                    found = existing(plan, &table, has_checks, &mapping, max_packet);
                }
                problems.note(found)
            }
            None => problems.note(check_creatable(plan, &mapping, &settings)).and(None),
        };
        described.push(problems.or(found));
    }
    Ok(described)
}

fn check_creatable(plan: &Plan, mapping: &Mapping, settings: &Settings) -> Checked<()> {
    let mut problems = Problems::default();
    if plan.history.is_some() {
        return Ok(());
    }
    problems.note(mapping.declarations(plan));
    if let Some(setting) = settings.requiring_keys().filter(|_| plan.is_keyless()) {
        let detail = format!("the source's table has no key, and the target's {setting} is ON");
        let fix = "Create the target table yourself, with one more column as its AUTO_INCREMENT PRIMARY KEY. Or leave the table out.";
        problems.push(refuse(plan, detail).fix(fix));
    }
    if plan.width > MAX_COLUMNS {
        let detail = format!("InnoDB allows a table {MAX_COLUMNS} columns");
        problems.push(refuse(plan, detail).fix("Leave some out with excludeColumns."));
    }
    problems.or(())
}

fn check_grants(grants: &Grants, database: &str) -> Result<()> {
    let Some(privilege) = PRIVILEGES.iter().find(|p| !grants.include(p, Some(database))) else {
        return Ok(());
    };
    let (all, scope, account) = (PRIVILEGES.join(", "), identifier(database), &grants.account);
    Err(Reason::MissingPrivilege
        .at(
            format!("target database {database}"),
            format!("user {account} lacks {privilege} on it"),
        )
        .fix_sql(Side::Target, format!("GRANT {all} ON {scope}.* TO {account};")))
}

fn invalid_names(plan: &Plan) -> Vec<Problem> {
    let is_valid = |name: &str| {
        name.chars().count() <= MAX_NAME_CHARS
            && !name.ends_with(' ')
            && name.chars().all(|c| c <= '\u{ffff}')
    };
    let (mut problems, mut folded) = (Vec::new(), HashSet::new());
    if !is_valid(&plan.target.name) {
        let problem = Reason::TargetIncompatible.at(&plan.target, "MySQL does not allow this name");
        problems.push(problem.fix("Choose another with tables[].target."));
    }
    for column in plan.written().iter().filter(|_| plan.history.is_none()) {
        if !is_valid(&column.name) || !folded.insert(column.name.to_lowercase()) {
            let detail = "MySQL does not allow its name, or takes it for another column's once case is folded";
            problems.push(plan.incompatible(&column.name, detail));
        }
    }
    problems
}

fn existing(
    plan: &Plan,
    table: &Table,
    has_checks: bool,
    mapping: &Mapping,
    max_packet: usize,
) -> Checked<TargetTable> {
    let (alter, mut problems) =
        (format!("ALTER TABLE {}", qualified(&plan.target)), Problems::default());
    if table.engine.as_deref() != Some("InnoDB") {
        let problem = refuse(
            plan,
            "it is not an InnoDB table, so it cannot commit with the checkpoint".into(),
        );
        return Err(match table.engine {
            Some(_) => problem.or_sql(Side::Target, format!("{alter} ENGINE = InnoDB;")).into(),
            None => problem.into(),
        });
    }
    if plan.history.is_some() {
        return Ok(history::describe(plan, table)?);
    }
    let (places, dropped) = plan.places(|name| table.column(name).map(|found| &*found.name));
    let position = |part: &Option<String>| {
        places.iter().position(|place| {
            place.as_ref().is_some_and(|place| Some(place.name) == part.as_deref())
        })
    };
    let indexes = table.unique_indexes.iter().map(|(index, parts)| {
        (index, parts, Option::<Vec<usize>>::from_iter(parts.iter().map(position)))
    });
    let is_key = |order: &Vec<usize>| {
        BTreeSet::from_iter(order.iter().copied()).into_iter().eq(0..plan.key_width)
    };
    let key_order = plan
        .is_keyless()
        .then(Vec::new)
        .or_else(|| indexes.clone().find_map(|(.., order)| order.filter(is_key)));
    if key_order.is_none() {
        problems.push(plan.unkeyed(format!("{alter} ADD UNIQUE ({});", names(plan.key()))));
    }

    // An upsert takes any unique key for the row's own, so every one of them has to be foreseen.
    let mut unique_keys = Vec::new();
    for (index, parts, order) in indexes.filter(|_| !plan.is_keyless()) {
        match order {
            Some(order) if is_key(&order) => {}
            Some(mut columns) => {
                columns.sort_unstable();
                unique_keys.push(UniqueKey { columns, ..UniqueKey::default() });
            }
            None if parts
                .iter()
                .all(|part| dropped.iter().any(|name| Some(*name) == part.as_deref())) => {}
            None => {
                let detail =
                    format!("its unique key {index} is not made of whole, replicated columns");
                let sql = format!("{alter} DROP INDEX {};", identifier(index));
                problems.push(refuse(plan, detail).or_risky_sql(
                    Side::Target,
                    "the key is then gone",
                    sql,
                ));
            }
        }
    }

    let columns =
        problems.note(Columns::fit(plan, table, (&places, &dropped), &unique_keys, mapping));
    let (Some(columns), Some(key_order)) = (columns, key_order) else { return Err(problems) };
    let Columns { held, mut limits, needed, generated, defaulted, auto_increment, alterations } =
        columns;
    for (column, limits) in held.iter().zip(&mut limits) {
        // A character has up to four bytes, and a byte travels as two.
        let may_overflow = match column.kind {
            Kind::Text { max_chars: max } | Kind::Bytes { max } => {
                max.is_none_or(|max| max as usize * 4 > max_packet)
            }
            kind => kind == Kind::Json,
        };
        limits.extend(
            may_overflow.then_some(Limit::Packet { bytes: max_packet, remedy: RAISE_PACKET }),
        );
    }
    problems.or(TargetTable {
        defaulted,
        auto_increment,
        storage: table.created.clone(),
        estimated_rows: table.estimated_rows,
        alterations,
        columns: held,
        key_order,
        adopted: plan.adopted(&places),
        limits,
        generated,
        unique_keys,
        // A patch is an upsert that leaves cells out, and constraints see the row that it would insert.
        needed: if has_checks { (0..plan.width).collect() } else { needed },
        ..TargetTable::default()
    })
}

fn refuse(plan: &Plan, detail: String) -> Problem {
    let problem = Reason::TargetIncompatible.at(plan.target_table(), detail);
    problem.fix("Choose another target table with tables[].target.")
}
