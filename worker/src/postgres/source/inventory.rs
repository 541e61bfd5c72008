//! All that the database holds, and how its tables get their ids.

use crate::model::{Generator, Inventory, Listed, Method, Name, Plan, Result, Role};
use crate::postgres::connect::Session;
use crate::postgres::sequences::{self, ColumnDefault};

// An extension's objects are its own business, unless they hold rows of another table.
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
    let listed = |row: &tokio_postgres::Row| {
        let texts = |at| row.get::<_, Option<Vec<String>>>(at).unwrap_or_default();
        Listed {
            name: Name { schema: row.get(0), name: row.get(1) },
            role: match row.get::<_, i8>(2) as u8 {
                _ if row.get(3) => Role::Partition,
                b'r' | b'p' => Role::Table,
                b'S' => Role::LooseSequence,
                _ => Role::Derived,
            },
            parents: texts(4)
                .into_iter()
                .zip(texts(5))
                .map(|(schema, name)| Name { schema, name })
                .collect(),
        }
    };
    Ok(Inventory {
        relations: relations.iter().map(listed).collect(),
        is_one_database: true,
        large_objects: large_objects
            .get::<_, bool>(0)
            .then(|| Name::new("pg_catalog", "pg_largeobject")),
        ..Inventory::default()
    })
}

pub async fn generators(session: &Session, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
    let defaults =
        sequences::defaults(session, &Vec::from_iter(plans.iter().map(|plan| plan.source.id)))
            .await?;
    let generator =
        |plan: &Plan, ColumnDefault { column, method, sequence, calls, .. }: &ColumnDefault| {
            let at = plan.position(column)?;
            let makes_ids = match method {
                Method::Expression(text) if sequence.is_none() => {
                    *calls && plan.may_generate_ids(at, text)
                }
                _ => true,
            };
            makes_ids.then(|| Generator { at, method: method.clone(), sequence: sequence.clone() })
        };
    let of_plan = |plan: &&Plan| {
        let own = defaults.iter().filter(|default| default.table == plan.source.id);
        own.filter_map(|default| generator(plan, default)).collect()
    };
    Ok(plans.iter().map(of_plan).collect())
}
