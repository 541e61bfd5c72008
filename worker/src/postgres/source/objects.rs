//! Describes the source tables' schema objects, and lists the code that is never carried with them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use penstock_crds::Reason;

use crate::model::objects::{Meaning, TableSchema};
use crate::model::{CodeObject, Kind, Name, Result, Shape, SourceTable};
use crate::postgres::connect::Session;
use crate::postgres::objects;

// An extension's objects are left out.
const CODE: &str = "
    SELECT kind, kinds, nspname::text, name::text, owner::text FROM (
        SELECT 'view', 'views', relnamespace, relname, NULL::name, 'pg_class'::regclass, oid FROM pg_class WHERE relkind = 'v'
        UNION ALL SELECT 'routine', 'routines', pronamespace, proname, NULL, 'pg_proc'::regclass, oid FROM pg_proc
        UNION ALL SELECT 'trigger', 'triggers', relnamespace, tgname, relname, 'pg_trigger'::regclass, t.oid
                  FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid WHERE NOT tgisinternal
        UNION ALL SELECT 'policy', 'row-level security policies', relnamespace, polname, relname, 'pg_policy'::regclass, p.oid
                  FROM pg_policy p JOIN pg_class c ON c.oid = polrelid
        UNION ALL SELECT 'grant to', 'grants', relnamespace, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(grantee) END,
                         relname, 'pg_class'::regclass, oid
                  FROM pg_class, aclexplode(relacl) WHERE grantee <> relowner AND pg_get_userbyid(nullif(grantee, 0)) IS DISTINCT FROM current_user
    ) AS code (kind, kinds, namespace, name, owner, class, id) JOIN pg_namespace n ON n.oid = namespace
    WHERE nspname = ANY ($1) AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = class AND objid = id AND deptype IN ('e', 'i'))
    GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 3, 5, 4";

/// Each table's latest description, which stands in while another session has the table locked.
#[derive(Default)]
pub struct Descriptions(RefCell<HashMap<u32, Rc<TableSchema>>>);

impl Descriptions {
    pub async fn refresh(
        &self,
        session: &Session,
        tables: &[&SourceTable],
    ) -> Result<Vec<Result<Rc<TableSchema>>>> {
        let mut by_schema = BTreeMap::<&str, Vec<&SourceTable>>::new();
        for table in tables {
            by_schema.entry(&table.name.schema).or_default().push(table);
        }
        let mut groups = Vec::from_iter(by_schema.into_values());
        while let Some(mut group) = groups.pop() {
            match self.read(session, &group).await {
                // Halving the group narrows it down to the locked tables.
                Err(problem) if problem.reason == Reason::Blocked => {
                    if group.len() > 1 {
                        groups.extend([group.split_off(group.len() / 2), group]);
                    }
                }
                outcome => outcome?,
            }
        }
        let latest = |table: &&SourceTable| {
            let known = self.0.borrow().get(&table.id).cloned();
            known.ok_or_else(|| {
                Reason::Blocked.at(
                    format!("source table {}", table.name),
                    "another session has a lock on the table",
                )
            })
        };
        Ok(tables.iter().map(latest).collect())
    }

    /// The tables are all in one schema.
    async fn read(&self, session: &Session, tables: &[&SourceTable]) -> Result<()> {
        let ids = Vec::from_iter(tables.iter().map(|table| table.id));
        let mut schemas = objects::definitions(session, &ids, &tables[0].name.schema).await?;
        for table in tables {
            if let Some(mut schema) = schemas.remove(&table.id) {
                schema.meanings = meanings(table, &schema);
                self.0.borrow_mut().insert(table.id, schema.into());
            }
        }
        Ok(())
    }
}

fn meanings(table: &SourceTable, schema: &TableSchema) -> HashMap<String, Meaning> {
    let mut meanings = HashMap::new();
    for column in &table.columns {
        let is_unique = schema.indexes().any(|(_, index)| {
            index.is_unique && index.whole_columns().is_some_and(|own| own.contains(&&*column.name))
        });
        let meaning = match (&column.value_type.base().shape, column.kind) {
            (Shape::Enum(labels), _) => Meaning::Enum(labels.clone()),
            (_, Kind::Boolean) => Meaning::Boolean,
            (_, Kind::Json) => Meaning::Json,
            (_, Kind::Text { .. } | Kind::Bytes { .. })
                if is_unique || schema.is_in_foreign_key(&column.name) =>
            {
                Meaning::Identifier
            }
            _ => continue,
        };
        meanings.insert(column.name.clone(), meaning);
    }
    meanings
}

pub async fn list_code(session: &Session, schemas: &[&str]) -> Result<Vec<CodeObject>> {
    let mut code = Vec::new();
    for row in session.rows(CODE, &[&schemas]).await? {
        let (kind, schema, name): (&str, &str, &str) =
            (row.get("kind"), row.get("nspname"), row.get("name"));
        let table = row.get::<_, Option<&str>>("owner").map(|table| Name::new(schema, table));
        let label = match &table {
            Some(table) => format!("{kind} {name} on {table}"),
            None => format!("{kind} {}", Name::new(schema, name)),
        };
        code.push(CodeObject { label, kinds: row.get("kinds"), table });
    }
    Ok(code)
}
