//! Decides whether each target table can be fed, or created.

use std::collections::{BTreeSet, HashSet};

use mysql_async::Value;
use penstock_crds::{Problem, Reason};

use super::control;
use super::mapping::{Declaration, Mapping, admission};
use crate::model::{Kind, Limit, Name, Plan, Result, TargetTable, UniqueKey};
use crate::mysql::catalog::{self, Attribute, Table};
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, names, qualified};
use crate::mysql::types::{Type, value_type};

const MAX_NAME_CHARS: usize = 64;

/// Without TRIGGER the catalog hides a table's triggers.
const PRIVILEGES: [&str; 6] = ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "TRIGGER"];

const TRIGGERS: &str = "
    SELECT trigger_name, table_name FROM (
        SELECT trigger_name, event_object_schema AS table_schema, event_object_table AS table_name
        FROM information_schema.triggers) AS named WHERE $tables";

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

    let mut taken = HashSet::new();
    let describe = |(at, plan): (usize, &&Plan)| {
        let stored = session.server.stored(&plan.target);
        [home, &stored.schema]
            .into_iter()
            .try_for_each(|database| check_grants(&grants, database))?;
        if let Some(other) = fed.get(&plan.target.to_string()) {
            return Err(
                Reason::TargetConflict.at(&plan.target, format!("pipeline {other} feeds it"))
            );
        }
        if stored.name.starts_with("_penstock_") || !taken.insert(stored.clone()) {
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
        let declarations = mapping.declarations(plan)?;
        tables[at].as_ref().map(|table| existing(plan, table, &declarations, &mapping)).transpose()
    };
    Ok(plans.iter().enumerate().map(describe).collect())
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
        .replicated()
        .iter()
        .find(|column| !is_valid(&column.name) || !folded.insert(column.name.to_lowercase()))
    {
        None => Ok(()),
        Some(column) => {
            let detail = "MySQL does not allow its name, or takes it for another column's once case is folded";
            Err(incompatible(
                plan,
                &column.name,
                detail,
                "Leave it out with excludeColumns.".into(),
            ))
        }
    }
}

fn existing(
    plan: &Plan,
    table: &Table,
    declarations: &[Declaration],
    mapping: &Mapping,
) -> Result<TargetTable> {
    let alter = alter(plan);
    if table.engine.as_deref() != Some("InnoDB") {
        let detail = "it is not an InnoDB table, so it cannot commit with the checkpoint";
        return Err(refuse(plan, detail.into(), format!("{alter} ENGINE = InnoDB;")));
    }
    let unique_keys = unique_keys(plan, table)?;
    let is_unfilled =
        |column: &&Attribute| !column.optional && position(plan, &column.name).is_none();
    if let Some(Attribute { name, declaration, .. }) = table.columns.iter().find(is_unfilled) {
        let detail = "it is not replicated, but is NOT NULL and has no default";
        let fix = format!("{alter} MODIFY {} {declaration} NULL;", identifier(name));
        return Err(incompatible(plan, name, detail, fix));
    }

    let mut target = TargetTable { storage: table.created.clone(), ..TargetTable::default() };
    for (at, (column, wanted)) in plan.replicated().iter().zip(declarations).enumerate() {
        let Some(found) =
            table.columns.iter().find(|found| position(plan, &found.name) == Some(at))
        else {
            let fix = format!("{alter} ADD {} {wanted};", identifier(&column.name));
            return Err(incompatible(plan, &column.name, "the target lacks it", fix));
        };
        let unique = at < plan.key_width || unique_keys.iter().any(|key| key.columns.contains(&at));
        target.limits.push(check_column(plan, at, found, wanted, unique, mapping)?);
        target.columns.push((value_type(&found.declaration), found.collation.clone()));
        // A patch is an upsert that leaves cells out, so it cannot leave out one that is NOT NULL.
        target.needed.extend((unique || !found.nullable).then_some(at));
    }
    Ok(TargetTable { unique_keys, ..target })
}

/// An upsert takes any unique key for the row's own, so every one of them has to be foreseen.
fn unique_keys(plan: &Plan, table: &Table) -> Result<Vec<UniqueKey>> {
    let (mut keyed, mut others) = (false, Vec::new());
    for (index, parts) in &table.unique_indexes {
        let columns = parts.iter().map(|part| position(plan, part.as_ref()?));
        let Some(columns) = columns.collect::<Option<BTreeSet<usize>>>() else {
            let detail = format!("its unique key {index} is not made of whole, replicated columns");
            let fix = format!("{} DROP INDEX {};", alter(plan), identifier(index));
            return Err(refuse(plan, detail, fix));
        };
        if columns.iter().copied().eq(0..plan.key_width) {
            keyed = true;
        } else {
            others
                .push(UniqueKey { columns: columns.into_iter().collect(), ..UniqueKey::default() });
        }
    }
    if !keyed {
        let fix = format!("{} ADD UNIQUE ({});", alter(plan), names(plan.key()));
        return Err(refuse(plan, "it has no unique key on the source's key columns".into(), fix));
    }
    Ok(others)
}

fn check_column(
    plan: &Plan,
    at: usize,
    found: &Attribute,
    wanted: &Declaration,
    unique: bool,
    mapping: &Mapping,
) -> Result<Vec<Limit>> {
    let (column, exact) = (&plan.carried[at], mapping.exact_collation());
    let null = if found.nullable && at >= plan.key_width { "NULL" } else { "NOT NULL" };
    let modify = |to: &dyn std::fmt::Display| {
        format!("{} MODIFY {} {to} {null};", alter(plan), identifier(&column.name))
    };
    let refuse = |detail: &str, fix| Err(incompatible(plan, &column.name, detail, fix));
    let declared = Type::parse(&found.declaration)
        .map(|held| Declaration { held, collation: found.collation.clone() });
    let keeps_apart = found.collation.is_none()
        || found.collation == column.collation
        || found.collation.as_ref() == Some(&exact)
        || column.kind == Kind::Uuid;

    match declared.as_ref().and_then(|declared| admission(plan, at, declared, unique)) {
        _ if found.generated => refuse(
            "the target generates it",
            "Leave it out with excludeColumns, or make it an ordinary column.".into(),
        ),
        _ if plan.chosen_type(at).is_some() && declared.is_none_or(|d| d.held != wanted.held) => {
            refuse(
                &format!("it is {}, and the spec says {}", found.declaration, wanted.held),
                modify(wanted),
            )
        }
        None => {
            let from = &column.value_type.declaration;
            refuse(
                &format!("{} does not hold every {from} exactly", found.declaration),
                modify(wanted),
            )
        }
        Some(_) if unique && !keeps_apart => refuse(
            "its collation makes distinct values equal",
            modify(&format_args!("{} COLLATE {}", found.declaration, exact.name)),
        ),
        Some(_) if at < plan.key_width && found.nullable => {
            refuse("it is part of the key, and may be NULL", modify(wanted))
        }
        Some(limits) => Ok(limits),
    }
}

/// Column names ignore case.
fn position(plan: &Plan, name: &str) -> Option<usize> {
    plan.replicated().iter().position(|column| column.name.to_lowercase() == name.to_lowercase())
}

fn alter(plan: &Plan) -> String {
    format!("ALTER TABLE {}", qualified(&plan.target))
}

fn refuse(plan: &Plan, detail: String, fix: String) -> Problem {
    Reason::TargetIncompatible.at(format!("target table {}", plan.target), detail).fix(fix)
}

fn incompatible(plan: &Plan, column: &str, detail: &str, fix: String) -> Problem {
    Reason::TargetIncompatible
        .at(format!("column {column} of target table {}", plan.target), detail)
        .fix(fix)
}
