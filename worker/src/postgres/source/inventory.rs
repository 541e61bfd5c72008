//! Lists everything in the source database that holds data, and the id generators of its tables.

use crate::model::{Generator, Inventory, Method, Name, Plan, Relation, RelationKind, Result};
use crate::postgres::connect::Session;
use crate::postgres::sequences::{self, ColumnDefault};

// An extension's objects are left out, unless they hold rows of another table.
const RELATIONS: &str = "
    SELECT nspname, relname, relkind, relispartition, parent.schemas, parent.names
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN (
        SELECT inhrelid, array_agg(nspname::text) AS schemas, array_agg(relname::text) AS names
        FROM pg_inherits JOIN pg_class p ON p.oid = inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace GROUP BY 1
    ) AS parent ON inhrelid = c.oid
    WHERE relkind IN ('r', 'p', 'm', 'f', 'S') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
      AND (inhrelid IS NOT NULL OR NOT EXISTS (
          SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype IN ('e', 'i') AND objsubid = 0))
      AND (relkind <> 'S' OR NOT EXISTS (
          SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid
             AND classid IN ('pg_attrdef'::regclass, 'pg_type'::regclass)))
    ORDER BY 1, 2";

pub async fn list(session: &Session) -> Result<Inventory> {
    let (relations, large_objects) = tokio::try_join!(
        session.rows(RELATIONS, &[]),
        session.row("SELECT EXISTS (SELECT FROM pg_largeobject_metadata)", &[]),
    )?;
    let has_large_objects: bool = large_objects.get(0);
    Ok(Inventory {
        relations: relations.iter().map(listed).collect(),
        is_one_database: true,
        large_objects: has_large_objects.then(|| Name::new("pg_catalog", "pg_largeobject")),
        ..Inventory::default()
    })
}

fn listed(row: &tokio_postgres::Row) -> Relation {
    let kind = if row.get("relispartition") {
        RelationKind::Partition
    } else {
        match row.get::<_, i8>("relkind") as u8 {
            b'r' | b'p' => RelationKind::Table,
            b'S' => RelationKind::LooseSequence,
            _ => RelationKind::Derived,
        }
    };
    let texts = |column| row.get::<_, Option<Vec<String>>>(column).unwrap_or_default();
    let parents = texts("schemas").into_iter().zip(texts("names"));
    Relation {
        name: Name { schema: row.get("nspname"), name: row.get("relname") },
        kind,
        parents: parents.map(|(schema, name)| Name { schema, name }).collect(),
    }
}

/// Returns, for each plan, the id generators of its replicated columns.
pub async fn generators(session: &Session, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
    let tables: Vec<u32> = plans.iter().map(|plan| plan.source.id).collect();
    let defaults = sequences::defaults(session, &tables).await?;
    let mut generators = Vec::new();
    for plan in plans {
        let own = defaults.iter().filter(|default| default.table == plan.source.id);
        generators.push(own.filter_map(|default| generator(plan, default)).collect());
    }
    Ok(generators)
}

fn generator(plan: &Plan, default: &ColumnDefault) -> Option<Generator> {
    let ColumnDefault { column, method, sequence, calls, .. } = default;
    let position = plan.source_position(column)?;
    let makes_ids = match method {
        Method::Expression(text) if sequence.is_none() => {
            *calls && plan.may_generate_ids(position, text)
        }
        _ => true,
    };
    makes_ids.then(|| Generator {
        column: position,
        method: method.clone(),
        sequence: sequence.clone(),
    })
}
