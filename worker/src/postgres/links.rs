//! Stores and reads each pipeline's [`Links`], which other pipelines use to detect a replication loop.
//!
//! The links are kept in the comment on a domain. Another pipeline's source user has no privilege on the
//! control tables, and must not run a function that another user wrote, but any user can read a comment.

use penstock_crds::Document;

use super::connect::Session;
use super::sql::{literal, qualified};
use crate::model::{Links, Name, Result, digest};

/// Returns each domain's comment, and which of the listed tables the domain's owner can write. Any user
/// may create such a domain, so its comment is trusted only about those tables.
const ANNOUNCED: &str = "
    SELECT description, ARRAY(
               SELECT at FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS asked (schema, name, at)
               JOIN pg_namespace n ON n.nspname = asked.schema JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = asked.name::name
               WHERE has_table_privilege(typowner, c.oid, 'INSERT'))
    FROM pg_type t JOIN pg_description ON objoid = t.oid AND classoid = 'pg_type'::regclass
    WHERE typname >= '_penstock_links_' AND typname < '_penstock_links`' ORDER BY t.oid";

/// Returns what the pipelines that write to these tables have announced about them.
pub async fn read(session: &Session, tables: &[&Name]) -> Result<Vec<Links>> {
    let (schemas, names): (Vec<&str>, Vec<&str>) =
        tables.iter().map(|table| (&*table.schema, &*table.name)).unzip();
    let rows = session.rows(ANNOUNCED, &[&schemas, &names]).await?;
    let mut trusted = Vec::new();
    for row in rows {
        // A later release's format must not stop this pipeline. That release will look for the loop itself.
        let Ok(mut links) = Links::decode(row.get("description")) else { continue };
        let writable: Vec<i64> = row.get(1);
        let writable = writable.into_iter().map(|number| tables[number as usize - 1].to_string());
        links.tables = writable.filter_map(|table| links.tables.remove_entry(&table)).collect();
        trusted.push(links);
    }
    Ok(trusted)
}

/// Returns the statements that bring the pipeline's domain in `control_schema` up to date. A pipeline
/// without tables has no domain.
pub async fn statements(
    session: &Session,
    control_schema: &str,
    links: &Links,
) -> Result<Vec<String>> {
    let domain = qualified(&Name::new(
        control_schema,
        format!("_penstock_links_{}", digest(&links.pipeline)),
    ));
    let sql = "SELECT obj_description(oid, 'pg_type') FROM pg_type WHERE oid = to_regtype($1)";
    let domain_row = session.rows(sql, &[&domain]).await?.pop();
    let text = links.encode();
    let comment = format!("COMMENT ON DOMAIN {domain} IS {}", literal(&text));
    Ok(match domain_row {
        None if links.tables.is_empty() => Vec::new(),
        None => vec![format!("CREATE DOMAIN {domain} AS text"), comment],
        Some(_) if links.tables.is_empty() => vec![format!("DROP DOMAIN {domain}")],
        Some(row) if row.get::<_, Option<&str>>(0) == Some(&text) => Vec::new(),
        Some(_) => vec![comment],
    })
}
