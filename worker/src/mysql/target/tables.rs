//! Decides whether each target table can be fed, or created.

use std::collections::{BTreeSet, HashMap, HashSet};

use mysql_async::Value;
use penstock_crds::{Problem, Reason};

use super::columns::Columns;
use super::mapping::Mapping;
use super::{control, history};
use crate::model::{Name, Plan, Result, TargetTable, UniqueKey};
use crate::mysql::catalog::{self, Table};
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, names, qualified};

const MAX_NAME_CHARS: usize = 64;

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
) -> Result<Vec<Result<Option<TargetTable>>>> {
    let (grants, mapping) = (Grants::read(session).await?, Mapping::load(session).await?);
    let fed = control::fed_by_others(session, id).await?;
    let databases: Vec<String> = session.query("SHOW DATABASES").await?;
    let names: Vec<&Name> = plans.iter().map(|plan| &plan.target).collect();
    let tables = catalog::tables(session, &names).await?;
    let triggers = catalog::about::<(String, Value)>(session, &names, TRIGGERS).await?;
    let checks = catalog::about::<Value>(session, &names, CHECKS).await?;

    let mut taken = HashMap::new();
    let describe = |at: usize| {
        let plan = plans[at];
        let stored = session.server.stored(&plan.target);
        [home, &stored.schema]
            .into_iter()
            .try_for_each(|database| check_grants(&grants, database))?;
        if let Some(other) = fed.get(&plan.target.to_string()) {
            return Err(plan.fed_by(other));
        }
        if stored.is_reserved()
            || taken.insert(stored.clone(), &plan.target).is_some_and(|other| *other != plan.target)
        {
            let detail = "its name is reserved, or is another table's once case is folded";
            let fix = "Give it another name with tables[].target.";
            return Err(Reason::TargetConflict.at(&plan.target, detail).fix(fix));
        }
        check_names(plan)?;
        if !databases.contains(&stored.schema) {
            return Err(Reason::TargetIncompatible
                .at(format!("target database {}", stored.schema), "it does not exist")
                .fix(format!("CREATE DATABASE {};", identifier(&stored.schema))));
        }
        if let Some((trigger, _)) = triggers[at].first() {
            let detail = format!("it has the trigger {trigger}, which a session cannot turn off");
            let fix = format!("DROP TRIGGER {};", qualified(&Name::new(stored.schema, trigger)));
            return Err(refuse(plan, detail, fix));
        }
        match &tables[at] {
            Some(table) => existing(plan, table, !checks[at].is_empty(), &mapping).map(Some),
            None if plan.history.is_some() => Ok(None),
            None => mapping.declarations(plan).map(|_| None),
        }
    };
    Ok((0..plans.len()).map(describe).collect())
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
        .fix(format!("GRANT {all} ON {scope}.* TO {account};")))
}

fn check_names(plan: &Plan) -> Result<()> {
    let is_valid = |name: &str| {
        name.chars().count() <= MAX_NAME_CHARS
            && !name.ends_with(' ')
            && name.chars().all(|c| c <= '\u{ffff}')
    };
    if !is_valid(&plan.target.name) {
        return Err(Reason::TargetIncompatible
            .at(&plan.target, "MySQL does not allow this name")
            .fix("Choose another with tables[].target."));
    }
    let mut folded = HashSet::new();
    match plan
        .written()
        .iter()
        .filter(|_| plan.history.is_none())
        .find(|column| !is_valid(&column.name) || !folded.insert(column.name.to_lowercase()))
    {
        None => Ok(()),
        Some(column) => {
            let detail = "MySQL does not allow its name, or takes it for another column's once case is folded";
            Err(plan.incompatible(&column.name, detail, "Leave it out with excludeColumns.".into()))
        }
    }
}

fn existing(
    plan: &Plan,
    table: &Table,
    has_checks: bool,
    mapping: &Mapping,
) -> Result<TargetTable> {
    let alter = format!("ALTER TABLE {}", qualified(&plan.target));
    if table.engine.as_deref() != Some("InnoDB") {
        let detail = "it is not an InnoDB table, so it cannot commit with the checkpoint";
        return Err(refuse(plan, detail.into(), format!("{alter} ENGINE = InnoDB;")));
    }
    if plan.history.is_some() {
        return history::describe(plan, table);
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
    let key_order = (plan
        .is_keyless()
        .then(Vec::new)
        .or_else(|| indexes.clone().find_map(|(.., order)| order.filter(is_key))))
    .ok_or_else(|| plan.unkeyed(format!("{alter} ADD UNIQUE ({});", names(plan.key()))))?;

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
                return Err(refuse(
                    plan,
                    detail,
                    format!("{alter} DROP INDEX {};", identifier(index)),
                ));
            }
        }
    }

    let Columns { held, limits, needed, generated, alterations } =
        Columns::fit(plan, table, (&places, &dropped), &unique_keys, mapping)?;
    Ok(TargetTable {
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

fn refuse(plan: &Plan, detail: String, fix: String) -> Problem {
    Reason::TargetIncompatible.at(plan.target_table(), detail).fix(fix)
}
