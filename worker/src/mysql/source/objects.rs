//! Describes the source tables' schema objects, and lists the code that is never carried with them.

use std::rc::Rc;

use penstock_crds::Reason;

use super::column::unreadable;
use crate::model::objects::{Collation, Detail, Meaning, ObjectKind, SchemaObject, TableSchema};
use crate::model::{CodeObject, Column, Name, Result, SourceTable};
use crate::mysql::definition::show_create;
use crate::mysql::grants::Grants;
use crate::mysql::objects;
use crate::mysql::sequences::{self, ComputedDefault};
use crate::mysql::session::Session;
use crate::mysql::sql::identifier;
use crate::mysql::types::Type;

const CODE: &str = "
    SELECT 'view', table_name, NULL FROM information_schema.tables WHERE table_schema = ? AND table_type = 'VIEW'
    UNION ALL SELECT 'routine', routine_name, NULL FROM information_schema.routines WHERE routine_schema = ?
    UNION ALL SELECT 'event', event_name, NULL FROM information_schema.events WHERE event_schema = ?
    UNION ALL SELECT 'trigger', trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_schema = ?
    ORDER BY 1, 2";

pub async fn describe(
    session: &mut Session,
    table: &SourceTable,
) -> Result<Result<Rc<TableSchema>>> {
    let text = match show_create(session, &table.name).await {
        // A user who may read only some columns is not shown the table's definition.
        Err(problem) if problem.reason == Reason::MissingPrivilege => {
            return Ok(Err(unreadable(&table.name, &Grants::read(session).await?)));
        }
        text => text?,
    };
    let mut schema = objects::parse(&table.name, &text, session.server.is_mariadb);
    for object in &mut schema.objects {
        find_sequence(session, object).await?;
    }
    for column in &table.columns {
        if let Some(meaning) = meaning(column, &schema) {
            schema.meanings.insert(column.name.clone(), meaning);
        }
        schema.objects.extend(insensitive_collation(column));
    }
    Ok(Ok(schema.into()))
}

/// A default of MariaDB may draw from a sequence.
async fn find_sequence(session: &mut Session, object: &mut SchemaObject) -> Result<()> {
    let computed = ComputedDefault { column: object.name.clone(), expression: object.text.clone() };
    let (Detail::Default(default), Some(call)) = (&mut object.detail, computed.nextval_call())
    else {
        return Ok(());
    };
    match sequences::read(session, &call.sequence).await {
        Ok((sequence, _)) => {
            default.sequences.push(sequence);
            default.is_next_value = call.is_whole_default;
        }
        Err(problem) if problem.reason == Reason::MissingPrivilege => {}
        Err(problem) => return Err(problem),
    }
    Ok(())
}

fn meaning(column: &Column, schema: &TableSchema) -> Option<Meaning> {
    let declaration = column.value_type.declaration.as_str();
    let declared = Type::parse(declaration)?;
    let json_check = format!("CHECK (json_valid({}))", identifier(&column.name));
    let options = schema.find(ObjectKind::Options, &column.name);
    if matches!(declaration, "tinyint(1)" | "bit(1)") {
        Some(Meaning::Boolean)
    } else if declared.name == "enum" && !declared.may_have_garbled_labels() {
        Some(Meaning::Enum(declared.labels))
    } else if declared.name == "json"
        || options.is_some_and(|options| options.text.contains(&json_check))
    {
        Some(Meaning::Json)
    } else {
        None
    }
}

fn insensitive_collation(column: &Column) -> Option<SchemaObject> {
    let name = column.collation.clone().filter(|collation| collation.name.ends_with("_ci"))?;
    let ignores_accents = !name.name.ends_with("_as_ci");
    let text = name.name.clone();
    let collation = Collation { name, ignores_case: true, ignores_accents };
    Some(SchemaObject::of_column(&column.name, Detail::Collation(collation), text))
}

pub async fn list_code(session: &mut Session, databases: &[&str]) -> Result<Vec<CodeObject>> {
    let grants = Grants::read(session).await?;
    let mut code = Vec::new();
    for &database in databases {
        let rows: Vec<(String, String, Option<String>)> =
            session.rows(CODE, vec![database; 4]).await?;
        for (kind, name, table) in rows {
            let table = table.map(|table| Name::new(database, table));
            let label = format!("{kind} {}", Name::new(database, name));
            code.push(CodeObject { label, kinds: format!("{kind}s"), table });
        }
        let sees_triggers = grants.include("TRIGGER", Some(database));
        let kinds = if sees_triggers {
            "grants"
        } else {
            "grants, and any triggers, routines and events that the source's user may not see,"
        };
        code.push(CodeObject {
            label: format!("database {database}"),
            kinds: kinds.into(),
            table: None,
        });
    }
    Ok(code)
}
