//! Finds, creates and upgrades the control tables.

use penstock_crds::{FormatError, Reason};

use crate::model::{Name, Result};
use crate::postgres::connect::Session;
use crate::postgres::destination::ddl;
use crate::postgres::sql::{identifier, qualified};

/// This table has one row for each pipeline, which is its checkpoint.
pub const PIPELINES: &str = "_penstock_pipelines";
/// This table has one row for each target table, with its cursor.
pub const TABLES: &str = "_penstock_tables";

/// Each statement upgrades the control tables by one version, when a worker takes over a checkpoint of
/// the older version. Other pipelines share the tables, so a statement may only add, and must be safe to
/// run twice. `$control_schema` stands for the control schema.
const MIGRATIONS: &[&str] = &[];
pub const VERSION: i32 = 1 + MIGRATIONS.len() as i32;

/// Returns the quoted name of a control table.
pub fn table(schema: &str, name: &str) -> String {
    qualified(&Name::new(schema, name))
}

fn definitions(schema: &str) -> Vec<String> {
    vec![
        format!(
            r#"CREATE TABLE IF NOT EXISTS {} (
                id text COLLATE "C" PRIMARY KEY, version integer NOT NULL, owner text NOT NULL, term bigint NOT NULL,
                epoch bigint NOT NULL DEFAULT 1, token text NOT NULL, heartbeat bigint NOT NULL DEFAULT 0,
                slot text NOT NULL, commits bigint NOT NULL DEFAULT 0, position text, horizon text, resync text,
                cutover text)"#,
            table(schema, PIPELINES)
        ),
        format!(
            r#"CREATE TABLE IF NOT EXISTS {} (
                target text COLLATE "C" PRIMARY KEY, pipeline text COLLATE "C" NOT NULL, retired boolean NOT NULL,
                cursor text NOT NULL)"#,
            table(schema, TABLES)
        ),
    ]
}

/// Lists the schemas with control tables that this user can read. A checkpoint stays where it was
/// created, even if the spec later names another schema.
pub async fn list(session: &Session) -> Result<Vec<String>> {
    let sql = "SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relname IN ($1, $2) AND relkind = 'r'
                 AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
               GROUP BY 1 HAVING count(*) = 2 ORDER BY 1";
    Ok(session.rows(sql, &[&PIPELINES, &TABLES]).await?.iter().map(|row| row.get(0)).collect())
}

/// Returns the schema that has the pipeline's checkpoint. Fails if a later release wrote the checkpoint.
pub async fn locate(session: &Session, id: &str) -> Result<Option<String>> {
    Ok(locate_with_version(session, id).await?.map(|(schema, _)| schema))
}

async fn locate_with_version(session: &Session, id: &str) -> Result<Option<(String, i32)>> {
    for schema in list(session).await? {
        let sql = format!("SELECT version FROM {} WHERE id = $1", table(&schema, PIPELINES));
        let Some(row) = session.rows(&sql, &[&id]).await?.pop() else { continue };
        let version: i32 = row.get("version");
        if !(1..=VERSION).contains(&version) {
            let object = format!("checkpoint of {id} in {}", Name::new(schema, PIPELINES));
            let error = FormatError::Version { found: version as u32, supported: VERSION as u32 };
            return Err(Reason::StateUnreadable.at(object, error));
        }
        return Ok(Some((schema, version)));
    }
    Ok(None)
}

/// Makes the control tables ready for the pipeline, and returns their schema. That is `preferred`,
/// unless the pipeline already has a checkpoint in another schema.
pub async fn prepare(session: &Session, id: &str, preferred: &str) -> Result<String> {
    let (located, existing) = tokio::try_join!(locate_with_version(session, id), list(session))?;
    let (schema, version) = located.unwrap_or((preferred.into(), VERSION));
    for migration in &MIGRATIONS[version as usize - 1..] {
        ddl::run(session, vec![migration.replace("$control_schema", &identifier(&schema))]).await?;
    }
    if !existing.contains(&schema) {
        let mut statements = Vec::new();
        // CREATE SCHEMA needs a privilege on the database even if the schema exists.
        let sql = "SELECT FROM pg_namespace WHERE nspname = $1";
        if session.rows(sql, &[&schema]).await?.is_empty() {
            statements.push(format!("CREATE SCHEMA IF NOT EXISTS {}", identifier(&schema)));
        }
        statements.extend(definitions(&schema));
        ddl::run(session, statements).await?;
    }
    Ok(schema)
}
