//! Decides whether each target table can be fed, or created.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use penstock_crds::{Problem, Reason};

use super::control;
use super::mapping::{Existing, declarations, exact_collation, is_text};
use crate::model::{Kind, Name, Plan, Result, Shape, TargetTable, UniqueKey, ValueType};
use crate::mysql::session::{Server, Session};
use crate::mysql::sql::{identifier, names, qualified};
use crate::mysql::url::Url;

const MAX_NAME_CHARS: usize = 64;

/// Without TRIGGER the catalog hides a table's triggers.
const PRIVILEGES: [&str; 6] = ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "TRIGGER"];

#[derive(Default)]
struct Table {
    engine: Option<String>,
    created: Option<String>,
    trigger: Option<String>,
    columns: Vec<Existing>,
    /// By name. A part is `None` if it is an expression or a prefix.
    unique_indexes: BTreeMap<String, Vec<Option<String>>>,
}

pub async fn describe(
    session: &mut Session,
    url: &Url,
    id: &str,
    plans: &[&Plan],
) -> Result<Vec<Result<Option<TargetTable>>>> {
    let server = session.server.clone();
    let grants: Vec<String> = session.rows("SHOW GRANTS", ()).await?;
    let fed = control::fed_by_others(session, id).await?;
    let mut databases = HashMap::new();
    for schema in BTreeSet::from_iter(plans.iter().map(|plan| &plan.target.schema)) {
        databases.insert(schema, read_database(session, schema).await?);
    }

    let mut stored_names = HashSet::new();
    let describe = |plan: &&Plan| {
        let Name { schema, name } = &plan.target;
        [&url.database, schema]
            .into_iter()
            .try_for_each(|database| check_grants(&grants, database, &url.user))?;
        let stored = if server.folds_table_names { name.to_lowercase() } else { name.clone() };
        if let Some(other) = fed.get(&plan.target.to_string()) {
            return Err(
                Reason::TargetConflict.at(&plan.target, format!("pipeline {other} feeds it"))
            );
        }
        if stored.starts_with("_penstock_")
            || !stored_names.insert((schema.clone(), stored.clone()))
        {
            return Err(Reason::TargetConflict.at(
                &plan.target,
                "its name is reserved, or is another table's once case is folded",
            ));
        }
        check_names(plan)?;
        let tables = databases[schema].as_ref().ok_or_else(|| {
            Reason::TargetIncompatible
                .at(format!("target database {schema}"), "it does not exist")
                .fix(format!("CREATE DATABASE {};", identifier(schema)))
        })?;
        tables.get(&stored).map(|table| existing(plan, table, &server)).transpose()
    };
    Ok(plans.iter().map(describe).collect())
}

async fn read_database(
    session: &mut Session,
    schema: &str,
) -> Result<Option<HashMap<String, Table>>> {
    if session
        .rows::<u8>("SELECT 1 FROM information_schema.schemata WHERE schema_name = ?", (schema,))
        .await?
        .is_empty()
    {
        return Ok(None);
    }
    let mut tables: HashMap<String, Table> = HashMap::new();
    let folds = session.server.folds_table_names;
    let stored = |name: String| if folds { name.to_lowercase() } else { name };

    let sql = "SELECT table_name, engine, CAST(create_time AS CHAR) FROM information_schema.tables WHERE table_schema = ?";
    for (name, engine, created) in session.rows(sql, (schema,)).await? {
        tables.insert(stored(name), Table { engine, created, ..Table::default() });
    }
    let sql = "SELECT table_name, column_name, data_type, column_type, CAST(COALESCE(character_maximum_length, numeric_precision, 0) AS UNSIGNED),
                      CAST(COALESCE(numeric_scale, datetime_precision, 0) AS UNSIGNED), collation_name, is_nullable = 'YES',
                      column_default IS NOT NULL OR extra LIKE '%auto_increment%', COALESCE(generation_expression, '') <> ''
               FROM information_schema.columns WHERE table_schema = ?";
    for (
        table,
        name,
        data_type,
        declaration,
        size,
        scale,
        collation,
        nullable,
        filled,
        generated,
    ) in session.rows(sql, (schema,)).await?
    {
        let optional = nullable || filled || generated;
        let column = Existing {
            name,
            data_type,
            declaration,
            size,
            scale,
            collation,
            nullable,
            optional,
            generated,
        };
        tables.entry(stored(table)).or_default().columns.push(column);
    }
    let sql = "SELECT table_name, index_name, IF(sub_part IS NULL, column_name, NULL) FROM information_schema.statistics
               WHERE table_schema = ? AND non_unique = 0 ORDER BY seq_in_index";
    for (table, index, column) in session.rows(sql, (schema,)).await? {
        tables
            .entry(stored(table))
            .or_default()
            .unique_indexes
            .entry(index)
            .or_default()
            .push(column);
    }
    let sql = "SELECT event_object_table, trigger_name FROM information_schema.triggers WHERE event_object_schema = ?";
    for (table, trigger) in session.rows(sql, (schema,)).await? {
        tables.entry(stored(table)).or_default().trigger = trigger;
    }
    Ok(Some(tables))
}

/// `SHOW GRANTS` is the one view that includes what the user's roles give.
fn check_grants(grants: &[String], database: &str, user: &str) -> Result<()> {
    let scope = format!("{}.*", identifier(database));
    let granted: HashSet<&str> = (grants.iter())
        .filter_map(|grant| grant.strip_prefix("GRANT ")?.split_once(" ON "))
        .filter(|(_, on)| on.starts_with("*.*") || on.replace('\\', "").starts_with(&scope))
        .flat_map(|(privileges, _)| privileges.split(", "))
        .collect();
    match PRIVILEGES
        .iter()
        .find(|privilege| !granted.contains(**privilege) && !granted.contains("ALL PRIVILEGES"))
    {
        None => Ok(()),
        Some(privilege) => Err(Reason::MissingPrivilege
            .at(
                format!("target database {database}"),
                format!("user {user} lacks {privilege} on it"),
            )
            .fix(format!("GRANT {} ON {scope} TO {};", PRIVILEGES.join(", "), identifier(user)))),
    }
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

fn existing(plan: &Plan, table: &Table, server: &Server) -> Result<TargetTable> {
    let alter = format!("ALTER TABLE {}", qualified(&plan.target));
    let refuse = |detail: String, fix: String| {
        Err(Reason::TargetIncompatible.at(format!("target table {}", plan.target), detail).fix(fix))
    };
    if table.engine.as_deref() != Some("InnoDB") {
        return refuse(
            "it is not an InnoDB table, so it cannot commit with the checkpoint".into(),
            format!("{alter} ENGINE = InnoDB;"),
        );
    }
    if let Some(trigger) = &table.trigger {
        let fix = format!("DROP TRIGGER {};", qualified(&Name::new(&plan.target.schema, trigger)));
        return refuse(
            format!("it has the trigger {trigger}, which a session cannot turn off"),
            fix,
        );
    }

    // An upsert takes any unique key for the row's own, so every one of them has to be foreseen.
    let position = |name: &String| {
        plan.replicated()
            .iter()
            .position(|column| column.name.to_lowercase() == name.to_lowercase())
    };
    let (mut keyed, mut unique_keys) = (false, Vec::new());
    for (index, parts) in &table.unique_indexes {
        let Some(columns) =
            parts.iter().map(|part| position(part.as_ref()?)).collect::<Option<BTreeSet<usize>>>()
        else {
            return refuse(
                format!("its unique key {index} is not made of whole, replicated columns"),
                format!("{alter} DROP INDEX {};", identifier(index)),
            );
        };
        if columns.iter().copied().eq(0..plan.key_width) {
            keyed = true;
        } else {
            unique_keys
                .push(UniqueKey { columns: columns.into_iter().collect(), ..UniqueKey::default() });
        }
    }
    if !keyed {
        return refuse(
            "it has no unique key on the source's key columns".into(),
            format!("{alter} ADD UNIQUE ({});", names(plan.key())),
        );
    }
    if let Some(extra) =
        table.columns.iter().find(|column| !column.optional && position(&column.name).is_none())
    {
        let fix = format!("{alter} MODIFY {} {} NULL;", identifier(&extra.name), extra.declaration);
        return Err(incompatible(
            plan,
            &extra.name,
            "it is not replicated, but is NOT NULL and has no default",
            fix,
        ));
    }

    let (mut columns, mut needed) = (Vec::new(), Vec::new());
    for (at, (column, mapped)) in plan.replicated().iter().zip(declarations(plan)).enumerate() {
        let unique = at < plan.key_width || unique_keys.iter().any(|key| key.columns.contains(&at));
        let (name, exact) = (identifier(&column.name), exact_collation(server));
        let refuse = |detail: &str, fix| Err(incompatible(plan, &column.name, detail, fix));
        let Some(found) = table.columns.iter().find(|found| position(&found.name) == Some(at))
        else {
            return refuse("the target lacks it", format!("{alter} ADD {name} {mapped};"));
        };
        if found.generated {
            return refuse(
                "the target generates it",
                "Leave it out with excludeColumns, or make it an ordinary column.".into(),
            );
        } else if !found.holds(column.kind, unique) {
            let charset = if mapped.starts_with("VARCHAR") || mapped == "LONGTEXT" {
                format!(" COLLATE {exact}")
            } else {
                String::new()
            };
            let detail = format!(
                "{} does not hold every {} exactly",
                found.declaration, column.value_type.declaration
            );
            return refuse(&detail, format!("{alter} MODIFY {name} {mapped}{charset};"));
        } else if unique
            && is_text(&found.data_type)
            && column.kind != Kind::Uuid
            && found.collation.as_deref() != Some(exact)
        {
            return refuse(
                "its collation makes distinct values equal",
                format!("{alter} MODIFY {name} {} COLLATE {exact};", found.declaration),
            );
        }
        // A patch is an upsert that leaves cells out, so it cannot leave out one that is NOT NULL.
        needed.extend((unique || !found.nullable).then_some(at));
        let (name, modifier) =
            (Name::new("", &found.data_type), found.size.try_into().unwrap_or(-1));
        let shape = Shape::Base { portable: false };
        columns.push((
            ValueType { id: 0, name, modifier, declaration: found.declaration.clone(), shape },
            None,
        ));
    }
    let storage = table.created.clone().unwrap_or_default();
    Ok(TargetTable { storage, columns, unique_keys, needed, ..TargetTable::default() })
}

fn incompatible(plan: &Plan, column: &str, detail: &str, fix: String) -> Problem {
    Reason::TargetIncompatible
        .at(format!("column {column} of target table {}", plan.target), detail)
        .fix(fix)
}
