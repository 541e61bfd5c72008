//! Renders a source table's defaults, indexes and constraints as MySQL's DDL, and runs that DDL.

mod attributes;
mod constraints;
mod indexes;
mod renderer;
mod session;

use std::collections::BTreeSet;

pub use renderer::Renderer;
pub use session::DdlSession;

use super::history_shape;
use super::mapping::Mapping;
use crate::model::objects::{Existing, Names, ObjectKind, Translation};
use crate::model::{Checked, Name, Plan, Result};
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, qualified};
use crate::mysql::{catalog, definition, objects};

/// The names of foreign keys and checks have to be unique in their database.
pub async fn constraint_names(session: &mut Session, plans: &[&Plan]) -> Result<Names> {
    let sql = "SELECT constraint_name, table_name FROM information_schema.table_constraints
               WHERE table_schema = ? AND constraint_type IN ('CHECK', 'FOREIGN KEY')";
    let with_objects = plans.iter().filter(|plan| plan.schema.is_some());
    let mut taken = Vec::new();
    for database in BTreeSet::from_iter(with_objects.map(|plan| &plan.target.schema)) {
        for (name, table) in session.rows::<(String, String)>(sql, (database,)).await? {
            // The server may store a table's name in lower case.
            let own = plans.iter().find(|plan| session.server.stored(&plan.target).name == table);
            taken.push((
                Name::new(database, name),
                own.map_or(table, |plan| plan.target.name.clone()),
            ));
        }
    }
    Ok(Names::new(taken))
}

pub fn create_table(plan: &Plan, mapping: &Mapping, names: &Names) -> Checked<String> {
    if plan.is_history() {
        return Ok(history_shape::create(plan));
    }
    Ok(Renderer::new(plan, mapping, names)?.create_table())
}

pub async fn translate(session: &mut Session, plans: &[&Plan]) -> Result<Vec<Translation>> {
    let mapping = Mapping::load(session).await?;
    let names = constraint_names(session, plans).await?;
    let grants = Grants::read(session).await?;
    let is_mariadb = session.server.is_mariadb;
    let tables =
        catalog::columns(session, &Vec::from_iter(plans.iter().map(|plan| &plan.target))).await?;

    let mut translations = Vec::new();
    for (plan, columns) in plans.iter().zip(tables) {
        let create = create_table(plan, &mapping, &names).ok().filter(|_| columns.is_empty());
        let mut translation = Translation::default();
        if let (Some(_), Ok(mut renderer)) = (&plan.schema, Renderer::new(plan, &mapping, &names)) {
            let mut observed = Vec::new();
            if !columns.is_empty() {
                let text = definition::show_create(session, &plan.target).await?;
                renderer.observe(&columns, definition::parse(&text, is_mariadb));
                observed = objects::parse(&plan.target, &text, is_mariadb).objects;
            }
            renderer.plans = plans;
            renderer.may_refer =
                is_mariadb || grants.include("REFERENCES", Some(&plan.target.schema));
            translation = renderer.translate();
            for object in observed {
                if object.kind() == ObjectKind::Index
                    && plan.lookup_indexes().iter().any(|index| index.name == object.name)
                {
                    let drop = format!(
                        "ALTER TABLE {} DROP INDEX {}",
                        qualified(&plan.target),
                        identifier(&object.name)
                    );
                    translation.drop_lookup_indexes.push(drop);
                }
                translation.existing.push(Existing { removal: renderer.removal(&object), object });
            }
        }
        translations.push(Translation { create: Vec::from_iter(create), ..translation });
    }
    Ok(translations)
}

pub async fn referring_keys(
    session: &mut Session,
    parents: &[&Name],
) -> Result<Vec<Vec<(String, Name)>>> {
    let sql = "SELECT DISTINCT constraint_name, table_schema, table_name FROM information_schema.key_column_usage
               WHERE table_schema = ? AND referenced_table_schema = ? AND referenced_table_name = ? ORDER BY 3, 1";
    let mut keys = Vec::new();
    for Name { schema, name } in parents {
        let rows = session.rows(sql, (schema, schema, name)).await?;
        keys.push(
            rows.into_iter().map(|(key, schema, name)| (key, Name { schema, name })).collect(),
        );
    }
    Ok(keys)
}
