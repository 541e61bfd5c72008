//! Decides whether each target table can be fed, or created.

use std::collections::{BTreeSet, HashMap};

use penstock_crds::Reason;

use super::columns::Columns;
use super::create::Inventory;
use super::fit::{Fit, has_binary_form, is_scalar};
use super::{Target, control, history};
use crate::model::{Name, Plan, Result, TargetTable, UniqueKey};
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

pub async fn describe(
    target: &Target,
    plans: &[&Plan],
    home: &str,
) -> Result<Vec<Result<Option<TargetTable>>>> {
    let session = &target.session;
    let find_tables = async {
        let home = control::locate(session, &target.id).await?.unwrap_or(home.into());
        let control_names =
            [control::PIPELINES, control::TABLES].map(|name| Name::new(&home, name));
        let names: Vec<&Name> =
            plans.iter().map(|plan| &plan.target).chain(&control_names).collect();
        Ok((catalog::tables(session, &names).await?, home))
    };
    let ((mut tables, home), inventory, fed) = tokio::try_join!(
        find_tables,
        Inventory::load(target, plans),
        control::fed_by_others(session, &target.id)
    )?;
    let control_tables = tables.split_off(plans.len());

    let record_id = control_tables[0].as_ref().map(|table| table.relation.id);

    let control_access = control_tables.iter().try_for_each(|table| match table {
        Some(table) => check_privileges(&table.relation, target),
        None => inventory.creating_in(&home).map(drop),
    });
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
        control_access.clone()?;
        if let Some(other) = fed.get(&plan.target.to_string()) {
            return Err(plan.fed_by(other));
        }
        if plan.target.is_reserved() {
            return Err(Reason::TargetConflict
                .at(&plan.target, "names that start with _penstock_ are reserved"));
        }
        match table {
            Some(table) => {
                existing(target, plan, &table, record_id, &definitions, &inventory).map(Some)
            }
            None => inventory.statements(plan).map(|_| None),
        }
    };
    Ok(plans.iter().zip(tables).map(describe).collect())
}

fn existing(
    target: &Target,
    plan: &Plan,
    table: &Table,
    record_id: Option<u32>,
    definitions: &HashMap<u32, &tokio_postgres::Row>,
    inventory: &Inventory,
) -> Result<TargetTable> {
    let relation = &table.relation;
    let name = qualified(&relation.name);
    if table.leaves().iter().any(|leaf| leaf.kind != b'r' || !leaf.logged) {
        let detail =
            "it is a view, or a foreign or unlogged table, so it cannot commit with the checkpoint";
        return Err(Reason::TargetIncompatible
            .at(&plan.target, detail)
            .fix("Replace it with an ordinary, logged table."));
    }
    if let Some(rule) = relation.rule.as_deref().map(identifier) {
        let problem = Reason::TargetIncompatible
            .at(&plan.target, format!("rule {rule} could redirect or drop writes"));
        return Err(problem.fix(format!("DROP RULE {rule} ON {name};")));
    }
    check_privileges(relation, target)?;
    if !target.replica && table.leaves().iter().any(|leaf| leaf.triggers) {
        let user = identifier(target.server.user());
        let fix = match target.server.version {
            15_00_00.. => format!("GRANT SET ON PARAMETER session_replication_role TO {user};"),
            _ => format!("ALTER ROLE {user} SET session_replication_role = replica;"),
        };
        let detail = format!("it has foreign keys or triggers, which user {user} may not turn off");
        return Err(Reason::MissingPrivilege.at(plan.target_table(), detail).fix(fix));
    }

    let (id, storage, partitioned) = (relation.id, table.storage(), table.is_partitioned());
    if plan.history.is_some() {
        return Ok(TargetTable {
            id,
            record_id,
            storage,
            partitioned,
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
    let columns = Columns::fit(plan, relation, (&places, &dropped), inventory)?;
    let key_order = (plan
        .is_keyless()
        .then(Vec::new)
        .or_else(|| relation.unique_indexes.iter().find_map(key_order)))
    .ok_or_else(|| {
        plan.unkeyed(format!("ALTER TABLE {name} ADD UNIQUE ({});", names(plan.key())))
    })?;
    // A row with a NULL in its key could be neither matched nor pruned.
    let key =
        columns.held[..plan.key_width].iter().filter_map(|column| relation.attribute(&column.name));
    if let Some(found) = key.into_iter().find(|found| !found.not_null) {
        let fix =
            format!("ALTER TABLE {name} ALTER COLUMN {} SET NOT NULL;", identifier(&found.name));
        return Err(plan.incompatible(&found.name, "it is part of the key, and may be NULL", fix));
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
    Ok(TargetTable {
        id,
        record_id,
        storage,
        partitioned,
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
        unique_keys,
        takes_native: columns.worst == Fit::Same
            && plan.source.columns.iter().all(|column| has_binary_form(&column.value_type))
            // A hash is of text, which only these are in binary too.
            && plan.hashed().all(|column| ["text", "varchar", "bpchar"].contains(&&*column.value_type.base().name.name))
            && plan.carried.iter().all(|column| is_scalar(&column.value_type)),
    })
}

fn check_privileges(table: &Relation, target: &Target) -> Result<()> {
    let user = identifier(target.server.user());
    let (detail, fix) = if !table.reachable {
        (
            "may not use its schema",
            format!("GRANT USAGE ON SCHEMA {} TO {user};", identifier(&table.name.schema)),
        )
    } else if !(table.readable && table.writable) {
        (
            "may not read and write it",
            format!(
                "GRANT SELECT, INSERT, UPDATE, DELETE ON {} TO {user};",
                qualified(&table.name)
            ),
        )
    } else if table.row_security {
        ("is subject to its row-level security", format!("ALTER ROLE {user} BYPASSRLS;"))
    } else {
        return Ok(());
    };
    Err(Reason::MissingPrivilege
        .at(format!("target table {}", table.name), format!("user {user} {detail}"))
        .fix(fix))
}
