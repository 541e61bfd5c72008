//! Lists the tables and sequences in source databases, so that the planner can report what is left out.

use std::collections::HashSet;

use penstock_crds::Reason;

use crate::model::{Inventory, Name, Relation, RelationKind, Result};
use crate::mysql::grants::Grants;
use crate::mysql::sequences;
use crate::mysql::session::Session;
use crate::mysql::sql::identifier;

pub async fn list(session: &mut Session, label: &str, databases: &[&str]) -> Result<Inventory> {
    let grants = Grants::read(session).await?;
    let mut inventory = Inventory::default();
    let sql = "SELECT table_schema, table_name, table_type = 'SEQUENCE' FROM information_schema.tables
               WHERE table_schema = ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED', 'SEQUENCE') ORDER BY 2";
    for &database in databases {
        for (schema, name, is_sequence) in session.rows(sql, (database,)).await? {
            let kind = if is_sequence { RelationKind::LooseSequence } else { RelationKind::Table };
            inventory.relations.push(Relation {
                name: Name { schema, name },
                kind,
                parents: Vec::new(),
            });
        }
        let stored = session.server.stored(&Name::new(database, "")).schema;
        if !grants.include("SELECT", Some(&stored)) {
            let grant =
                format!("GRANT SELECT ON {}.* TO {};", identifier(database), grants.account);
            inventory.partly_hidden.push((database.into(), grant));
        }
    }
    // If the server ignores case in names, `Shop` and `shop` list the same tables.
    let mut seen = HashSet::new();
    inventory.relations.retain(|relation| seen.insert(relation.name.clone()));
    remove_used_sequences(session, &mut inventory.relations).await?;

    let step: u64 = session.one("SELECT @@GLOBAL.auto_increment_increment").await?;
    if step != 1 {
        let detail = format!(
            "auto_increment_increment is {step}, and a cutover does not copy that step to the target's id generators"
        );
        inventory.migration_warnings.push(Reason::GeneratorLeftOut.at(label, detail));
    }
    Ok(inventory)
}

/// A sequence that a column's default uses belongs to that column, so it is not listed by itself.
async fn remove_used_sequences(session: &mut Session, relations: &mut Vec<Relation>) -> Result<()> {
    if !relations.iter().any(|relation| relation.kind == RelationKind::LooseSequence) {
        return Ok(());
    }
    let names = Vec::from_iter(relations.iter().map(|relation| &relation.name));
    let defaults = sequences::computed_defaults(session, &names).await?.concat();
    let used: HashSet<Name> =
        defaults.iter().filter_map(|default| Some(default.nextval_call()?.sequence)).collect();
    relations.retain(|relation| !used.contains(&relation.name));
    Ok(())
}
