//! Where a pipeline announces its [`Links`]: in the comment on a domain of its own.
//!
//! Another pipeline's source user has no privilege on the control tables, and must not run a function
//! that somebody else wrote. Any user can read a comment.

use penstock_crds::Document;

use super::connect::Session;
use super::sql::{literal, qualified};
use crate::model::{Links, Name, Result, digest};

/// Anybody may make such a domain, so it is believed only about the tables that its owner can write.
const ANNOUNCED: &str = "
    SELECT description, ARRAY(
               SELECT at FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS asked (schema, name, at)
               JOIN pg_namespace n ON n.nspname = asked.schema JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = asked.name::name
               WHERE has_table_privilege(typowner, c.oid, 'INSERT'))
    FROM pg_type t JOIN pg_description ON objoid = t.oid AND classoid = 'pg_type'::regclass
    WHERE typname >= '_penstock_links_' AND typname < '_penstock_links`' ORDER BY t.oid";

pub async fn read(session: &Session, tables: &[&Name]) -> Result<Vec<Links>> {
    let (schemas, names): (Vec<&str>, Vec<&str>) =
        tables.iter().map(|table| (&*table.schema, &*table.name)).unzip();
    let rows = session.rows(ANNOUNCED, &[&schemas, &names]).await?;
    let believed = |row: &tokio_postgres::Row| {
        // A later release's format must not stop this pipeline. That release will look for the loop.
        let Links { pipeline, tables: mut all } = Links::decode(row.get(0)).ok()?;
        let writable = row.get::<_, Vec<i64>>(1).into_iter();
        let tables =
            writable.filter_map(|at| all.remove_entry(&tables[at as usize - 1].to_string()));
        Some(Links { pipeline, tables: tables.collect() })
    };
    Ok(rows.iter().filter_map(believed).collect())
}

/// The statements that put `links` in the schema `home`, unless they are there. No tables is no domain.
pub async fn statements(session: &Session, home: &str, links: &Links) -> Result<Vec<String>> {
    let domain =
        qualified(&Name::new(home, format!("_penstock_links_{}", digest(&links.pipeline))));
    let sql = "SELECT obj_description(oid, 'pg_type') FROM pg_type WHERE oid = to_regtype($1)";
    let current: Option<Option<String>> =
        session.rows(sql, &[&domain]).await?.pop().map(|row| row.get(0));
    let text = links.encode();
    let comment = format!("COMMENT ON DOMAIN {domain} IS {}", literal(&text));
    Ok(match (current, links.tables.is_empty()) {
        (None, true) => Vec::new(),
        (Some(_), true) => vec![format!("DROP DOMAIN {domain}")],
        (None, false) => vec![format!("CREATE DOMAIN {domain} AS text"), comment],
        (Some(current), false) => Vec::from_iter((current != Some(text)).then_some(comment)),
    })
}
