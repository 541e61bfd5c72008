//! Renders a source table's defaults, indexes and constraints as PostgreSQL's DDL, and runs that DDL.

mod attributes;
mod constraints;
mod indexes;
mod renderer;
mod session;

use std::collections::HashSet;

pub use renderer::Renderer;
pub use session::{DdlSession, search_path};

use super::connection::Target;
use super::create;
use super::inventory::Inventory;
use crate::model::objects::{Existing, Translation};
use crate::model::{Name, Plan, Result};
use crate::postgres::connect::Session;
use crate::postgres::sql::qualified;
use crate::postgres::{catalog, objects};

pub async fn translate(target: &Target, plans: &[&Plan]) -> Result<Vec<Translation>> {
    let session = &target.session;
    let names = Vec::from_iter(plans.iter().map(|plan| &plan.target));
    let (mut inventory, tables) =
        tokio::try_join!(Inventory::load(target, plans), catalog::tables(session, &names))?;
    inventory.note_types_in_use(plans, &tables);
    let ids = Vec::from_iter(tables.iter().flatten().map(|table| table.relation.id));
    let observed = objects::list(session, &ids).await?;
    let with_triggers = tables_with_update_triggers(session, &ids).await?;

    let mut translations = Vec::new();
    for (plan, table) in plans.iter().zip(&tables) {
        let relation = table.as_ref().map(|table| &table.relation);
        let renderer = Renderer {
            plans,
            table: relation,
            observed: relation.and_then(|relation| observed.get(&relation.id)),
            has_update_trigger: relation
                .is_some_and(|relation| with_triggers.contains(&relation.id)),
            ..Renderer::new(plan, &inventory)
        };
        let existing = renderer.observed.iter().flat_map(|schema| &schema.objects);
        let existing = existing.map(|object| Existing {
            removal: Vec::from_iter(renderer.removal(object)),
            object: object.clone(),
        });
        let drop_index = |name: String| {
            format!("DROP INDEX IF EXISTS {}", qualified(&Name::new(&plan.target.schema, name)))
        };
        translations.push(Translation {
            prelude: plan.is_complete.then(|| format!("SET {}", search_path(&plan.target))),
            create: match table {
                None => create::table_statements(plan, &inventory, create::KeyTiming::AtOnce)
                    .unwrap_or_default(),
                Some(_) => Vec::new(),
            },
            existing: existing.collect(),
            drop_lookup_indexes: plan
                .lookup_indexes()
                .into_iter()
                .map(|index| drop_index(index.name))
                .collect(),
            ..renderer.translate()
        });
    }
    Ok(translations)
}

async fn tables_with_update_triggers(session: &Session, tables: &[u32]) -> Result<HashSet<u32>> {
    // The bits of `tgtype` are those for FOR EACH ROW, BEFORE and UPDATE.
    let sql = "SELECT tgrelid FROM pg_trigger WHERE tgrelid = ANY ($1) AND tgtype & 19 = 19";
    Ok(session.rows(sql, &[&tables]).await?.iter().map(|row| row.get(0)).collect())
}

pub async fn referring_keys(
    session: &Session,
    parents: &[&Name],
) -> Result<Vec<Vec<(String, Name)>>> {
    let sql = "SELECT conname::text, n.nspname::text, c.relname::text, pn.nspname::text AS parent_schema, p.relname::text AS parent
               FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
               JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
               WHERE contype = 'f' AND conparentid = 0 AND p.relname = ANY ($1) ORDER BY 2, 3, 1";
    let bare = Vec::from_iter(parents.iter().map(|name| name.name.as_str()));
    let mut keys = vec![Vec::new(); parents.len()];
    for row in session.rows(sql, &[&bare]).await? {
        let parent = Name { schema: row.get("parent_schema"), name: row.get("parent") };
        if let Some(index) = parents.iter().position(|name| **name == parent) {
            keys[index].push((
                row.get("conname"),
                Name { schema: row.get("nspname"), name: row.get("relname") },
            ));
        }
    }
    Ok(keys)
}
