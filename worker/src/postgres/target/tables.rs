//! Decides whether each target table can be fed, or created.

use std::collections::{BTreeSet, HashMap};

use penstock_crds::Reason;

use super::columns::Columns;
use super::fit::{Fit, has_binary_form, is_scalar};
use super::inventory::Inventory;
use super::{Target, control, history};
use crate::model::{Checked, Limit, Name, Plan, Problems, Result, Side, TargetTable, UniqueKey};
use crate::postgres::DIALECT;
use crate::postgres::catalog::{self, Index, Relation, Table};
use crate::postgres::sql::{identifier, names, qualified};

/// An index's expressions with their collations, its predicate, and every column that it reads.
const UNIQUE_KEYS: &str = "
    SELECT indexrelid, pg_get_expr(indpred, indrelid) AS predicate,
           coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::bool, false) AS nulls_collide,
           ARRAY(SELECT concat('(', pg_get_indexdef(indexrelid, at, false), ')',
                               ' COLLATE ' || nullif(indcollation[at - 1], 0)::regcollation::text)
                 FROM generate_series(1, indnkeyatts) AS at) AS expressions,
           ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND (
                     attnum = ANY (indkey[0:indnkeyatts - 1]) OR attnum IN (
                         SELECT refobjsubid FROM pg_depend
                         WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid))) AS columns
    FROM pg_index i WHERE indexrelid = ANY ($1)";

/// The first version with infinite intervals. Older ones read their binary form as 178 million years.
const INFINITE_INTERVALS: i32 = 17_00_00;

pub async fn describe(
    target: &Target,
    plans: &[&Plan],
    home: &str,
) -> Result<Vec<Checked<Option<TargetTable>>>> {
    let session = &target.session;
    let find_tables = async {
        let home = control::locate(session, &target.id).await?.unwrap_or(home.into());
        let control_names =
            [control::PIPELINES, control::TABLES].map(|name| Name::new(&home, name));
        let names: Vec<&Name> =
            plans.iter().map(|plan| &plan.target).chain(&control_names).collect();
        Ok((catalog::tables(session, &names).await?, home))
    };
    let ((mut tables, home), mut inventory, fed) = tokio::try_join!(
        find_tables,
        Inventory::load(target, plans),
        control::fed_by_others(session, &target.id)
    )?;
    let control_tables = tables.split_off(plans.len());
    inventory.learn(plans, &tables);

    let record_id = control_tables[0].as_ref().map(|table| table.relation.id);

    let mut control_access = Problems::default();
    for table in &control_tables {
        match table {
            Some(table) => control_access.extend(missing_privileges(&table.relation, target)),
            None => control_access.extend(inventory.creating_in(&home).err()),
        }
    }
    let indexes = tables.iter().flatten().map(|table| &table.relation.unique_indexes);
    let indexes: Vec<u32> =
        indexes.filter(|all| all.len() > 1).flatten().map(|index| index.id).collect();
    let definitions = if indexes.is_empty() {
        Vec::new()
    } else {
        session.rows(UNIQUE_KEYS, &[&indexes]).await?
    };
    let definitions = definitions.iter().map(|row| (row.get(0), row)).collect();

    let describe = |(plan, table): (&&Plan, Option<Table>)| {
        if let Some(other) = fed.get(&plan.target.to_string()) {
            return Err(plan.fed_by(other).into());
        }
        if plan.target.is_reserved() {
            let detail = "names that start with _penstock_ are reserved";
            return Err(Reason::TargetConflict.at(&plan.target, detail).into());
        }
        let mut problems = control_access.clone();
        let found = match table {
            Some(table) => {
                problems.extend(obstacles(target, plan, &table));
                problems.note(existing(target, plan, &table, record_id, &definitions, &inventory))
            }
            None => problems.note(inventory.statements(plan)).and(None),
        };
        problems.or(found)
    };
    Ok(plans.iter().zip(tables).map(describe).collect())
}

/// What keeps the table from being written, whatever its columns are.
fn obstacles(target: &Target, plan: &Plan, table: &Table) -> Problems {
    let mut problems = missing_privileges(&table.relation, target);
    if let Some(rule) = table.relation.rule.as_deref().filter(|_| table.relation.kind != b'v') {
        let (rule, name) = (identifier(rule), qualified(&plan.target));
        let problem = Reason::TargetIncompatible
            .at(&plan.target, format!("rule {rule} could redirect or drop writes"))
            .fix("Choose another target table with tables[].target.");
        problems.push(problem.or_risky_sql(
            Side::Target,
            "the rule is then gone",
            format!("DROP RULE {rule} ON {name};"),
        ));
    }
    if !target.replica && table.leaves().iter().any(|leaf| leaf.triggers) {
        let user = identifier(target.server.user());
        let detail = format!("it has foreign keys or triggers, which user {user} may not turn off");
        let problem = Reason::MissingPrivilege.at(plan.target_table(), detail);
        problems.push(match target.server.version {
            15_00_00.. => problem.fix_sql(
                Side::Target,
                format!("GRANT SET ON PARAMETER session_replication_role TO {user};"),
            ),
            _ => problem.fix("Add them only after the cutover.").or_risky_sql(
                Side::Target,
                "they are then off in all of this user's sessions",
                format!("ALTER ROLE {user} SET session_replication_role = replica;"),
            ),
        });
    }
    problems
}

fn existing(
    target: &Target,
    plan: &Plan,
    table: &Table,
    record_id: Option<u32>,
    definitions: &HashMap<u32, &tokio_postgres::Row>,
    inventory: &Inventory,
) -> Checked<TargetTable> {
    let relation = &table.relation;
    let name = qualified(&relation.name);
    if table.leaves().iter().any(|leaf| leaf.kind != b'r' || !leaf.logged) {
        let detail =
            "it is a view, or a foreign or unlogged table, so it cannot commit with the checkpoint";
        return Err(Reason::TargetIncompatible
            .at(&plan.target, detail)
            .fix("Replace it with an ordinary, logged table.")
            .into());
    }

    let (id, storage, partitioned) = (relation.id, table.storage(), table.is_partitioned());
    let partitions = table.partitions.iter().filter_map(|one| Some((one.id, one.file?))).collect();
    if plan.history.is_some() {
        return Ok(TargetTable {
            id,
            record_id,
            storage,
            partitioned,
            partitions,
            ..history::describe(plan, relation)?
        });
    }

    let (places, dropped) = plan.places(|name| relation.attribute(name).map(|found| &*found.name));
    let position = |name: &str| {
        places.iter().position(|place| place.as_ref().is_some_and(|place| place.name == name))
    };
    let key_order = |index: &Index| {
        let order: Vec<usize> =
            index.key.as_ref()?.iter().map(|name| position(name)).collect::<Option<_>>()?;
        BTreeSet::from_iter(order.iter().copied())
            .into_iter()
            .eq(0..plan.key_width)
            .then_some(order)
    };
    let others = relation
        .unique_indexes
        .iter()
        .filter(|index| !plan.is_keyless() && key_order(index).is_none());
    let mut problems = Problems::default();
    let columns = problems.note(Columns::fit(plan, relation, (&places, &dropped), inventory));
    let key_order = plan
        .is_keyless()
        .then(Vec::new)
        .or_else(|| relation.unique_indexes.iter().find_map(key_order));
    if key_order.is_none() {
        problems
            .push(plan.unkeyed(format!("ALTER TABLE {name} ADD UNIQUE ({});", names(plan.key()))));
    }
    // A row with a NULL in its key could be neither matched nor pruned.
    let key = places[..plan.key_width]
        .iter()
        .flatten()
        .filter_map(|place| relation.attribute(place.name));
    for found in key.filter(|found| !found.not_null) {
        let sql =
            format!("ALTER TABLE {name} ALTER COLUMN {} SET NOT NULL;", identifier(&found.name));
        let problem = plan.incompatible(&found.name, "it is part of the key, and may be NULL");
        problems.push(problem.fix_sql(Side::Target, sql));
    }
    let (Some(mut columns), Some(key_order)) = (columns, key_order) else { return Err(problems) };
    let needed = columns.alterations.iter().filter(|change| !change.optional && !change.keeps_rows);
    let statements = Vec::from_iter(needed.map(|change| format!("{};", change.attempts[0])));
    if !relation.owned && !statements.is_empty() {
        let detail = format!(
            "it has to be altered, and user {} does not own it",
            identifier(target.server.user())
        );
        let problem = Reason::TargetIncompatible
            .at(plan.target_table(), detail)
            .fix("Make the user its owner.");
        problems.push(problem.or_sql(Side::Target, statements.join(" ")));
    }

    let infinite = [plan.source.server_version, target.server.version]
        .map(|version| version >= INFINITE_INTERVALS);
    let intervals_differ = plan.source.dialect == DIALECT
        && infinite[0] != infinite[1]
        && columns.held.iter().any(|column| column.value_type.contains("interval"));
    if intervals_differ && infinite[0] {
        for (column, limits) in columns.held.iter().zip(&mut columns.limits) {
            limits.extend(
                (column.value_type.base().name.name == "interval").then_some(Limit::NotInfinity),
            );
        }
    }
    // A key with a column of the target's own cannot be foreseen. If it is violated, that stalls.
    let unique_key = |row: &tokio_postgres::Row| {
        Some(UniqueKey {
            columns: row
                .get::<_, Vec<&str>>("columns")
                .into_iter()
                .map(position)
                .collect::<Option<_>>()?,
            expressions: row.get("expressions"),
            predicate: row.get("predicate"),
            nulls_collide: row.get("nulls_collide"),
        })
    };
    let unique_keys: Vec<UniqueKey> =
        others.filter_map(|index| unique_key(definitions.get(&index.id)?)).collect();
    problems.or(TargetTable {
        id,
        record_id,
        storage,
        partitioned,
        partitions,
        has_parent: relation.has_parent,
        estimated_rows: table.estimated_rows(),
        alterations: columns.alterations,
        columns: columns.held,
        key_order,
        adopted: plan.adopted(&places),
        limits: if columns.limits.iter().all(Vec::is_empty) { Vec::new() } else { columns.limits },
        needed: unique_keys
            .iter()
            .flat_map(|key| &key.columns)
            .chain(&columns.fixed)
            .copied()
            .collect(),
        generated: columns.generated,
        fixed: columns.fixed,
        defaulted: columns.defaulted,
        auto_increment: None,
        unique_keys,
        takes_native: columns.worst == Fit::Same
            && !intervals_differ
            && plan.source.columns.iter().all(|column| has_binary_form(&column.value_type))
            // A hash is of text, which only these are in binary too.
            && plan.hashed().all(|column| ["text", "varchar", "bpchar"].contains(&&*column.value_type.base().name.name))
            && plan.carried.iter().all(|column| is_scalar(&column.value_type)),
    })
}

fn missing_privileges(table: &Relation, target: &Target) -> Problems {
    let (user, mut problems) = (identifier(target.server.user()), Problems::default());
    let lacks = |detail: &str| {
        Reason::MissingPrivilege
            .at(format!("target table {}", table.name), format!("user {user} {detail}"))
    };
    if !table.reachable {
        let sql = format!("GRANT USAGE ON SCHEMA {} TO {user};", identifier(&table.name.schema));
        problems.push(lacks("may not use its schema").fix_sql(Side::Target, sql));
    }
    if !(table.readable && table.writable) {
        let sql = format!(
            "GRANT SELECT, INSERT, UPDATE, DELETE ON {} TO {user};",
            qualified(&table.name)
        );
        problems.push(lacks("may not read and write it").fix_sql(Side::Target, sql));
    }
    if table.row_security {
        let problem =
            lacks("is subject to its row-level security").fix("Choose another target table.");
        let sql = format!("ALTER ROLE {user} BYPASSRLS;");
        problems.push(problem.or_risky_sql(
            Side::Target,
            "it lifts every policy for this user",
            sql,
        ));
    }
    problems
}
