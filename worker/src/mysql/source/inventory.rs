//! All that some databases hold, and how their tables get their ids.

use std::collections::HashSet;

use penstock_crds::Reason;

use crate::model::{Generator, Inventory, Listed, Method, Name, Plan, Result, Role, Sequence};
use crate::mysql::catalog;
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::sql::identifier;

pub async fn list(session: &mut Session, label: &str, databases: &[&str]) -> Result<Inventory> {
    let (grants, mut inventory) = (Grants::read(session).await?, Inventory::default());
    let sql = "SELECT table_schema, table_name, table_type = 'SEQUENCE' FROM information_schema.tables
               WHERE table_schema = ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED', 'SEQUENCE') ORDER BY 2";
    for &database in databases {
        for (schema, name, is_sequence) in session.rows(sql, (database,)).await? {
            let role = if is_sequence { Role::LooseSequence } else { Role::Table };
            inventory.relations.push(Listed {
                name: Name { schema, name },
                role,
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
    // With a server that folds names, two spellings of one database list the same tables.
    let mut seen = HashSet::new();
    inventory.relations.retain(|listed| seen.insert(listed.name.clone()));

    if inventory.relations.iter().any(|listed| listed.role == Role::LooseSequence) {
        let names = Vec::from_iter(inventory.relations.iter().map(|listed| &listed.name));
        let defaults = catalog::computed_defaults(session, &names).await?.concat();
        let used: HashSet<Name> = defaults
            .iter()
            .filter_map(|(_, default)| Some(catalog::drawn_sequence(default)?.0))
            .collect();
        inventory.relations.retain(|listed| !used.contains(&listed.name));
    }
    let step: u64 = session.one("SELECT @@GLOBAL.auto_increment_increment").await?;
    if step != 1 {
        let detail = format!(
            "auto_increment_increment is {step}, and a cutover does not give the target's ids such steps"
        );
        inventory.migration_warnings.push(Reason::GeneratorLeftOut.at(label, detail));
    }
    Ok(inventory)
}

pub async fn generators(session: &mut Session, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
    let names = Vec::from_iter(plans.iter().map(|plan| &plan.source.name));
    let columns = catalog::columns(session, &names).await?;
    let defaults = catalog::computed_defaults(session, &names).await?;
    let mut all = Vec::new();
    for ((plan, columns), defaults) in plans.iter().zip(columns).zip(defaults) {
        let counter = columns.iter().find(|column| column.is_counter);
        let mut generators = Vec::from_iter(counter.and_then(|column| {
            let name = plan.source.name.clone();
            let sequence = Sequence {
                name,
                is_shared: false,
                increment: 1,
                min: 1,
                max: u64::MAX.into(),
                cycles: false,
            };
            Some(Generator {
                at: plan.position(&column.name)?,
                method: Method::NextValue,
                sequence: Some(sequence),
            })
        }));
        for (column, default) in defaults {
            let Some(at) = plan.position(&column).filter(|at| plan.may_generate_ids(*at, &default))
            else {
                continue;
            };
            let (mut method, mut sequence) = (Method::Expression(default.clone()), None);
            if let Some((name, is_plain)) = catalog::drawn_sequence(&default) {
                match catalog::sequence(session, &name).await {
                    Ok((found, _)) => sequence = Some(found),
                    // It is then named as a default that is left out.
                    Err(problem) if problem.reason == Reason::MissingPrivilege => {}
                    Err(problem) => return Err(problem),
                }
                if is_plain && sequence.is_some() {
                    method = Method::NextValue;
                }
            }
            generators.push(Generator { at, method, sequence });
        }
        all.push(generators);
    }
    Ok(all)
}

pub async fn next_value(session: &mut Session, sequence: &Sequence) -> Result<i128> {
    match sequence.is_shared {
        true => Ok(catalog::sequence(session, &sequence.name).await?.1),
        false => catalog::auto_increment(session, &sequence.name).await,
    }
}
