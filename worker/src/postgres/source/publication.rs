//! The pipeline's own publication. It lists whole tables and nothing else: a row filter or a column
//! list in a publication can make the application's updates fail.

use std::collections::BTreeSet;

use super::PUBLISHES_GENERATED;
use crate::model::{Name, Result, SourceTable};
use crate::postgres::connect::{Server, Session};
use crate::postgres::sql::{identifier, join, qualified};

pub struct Member {
    pub table: u32,
    name: Name,
    /// Differs if the table left and came back, or the publication was altered and put right again.
    pub stamp: String,
}

pub async fn members(session: &Session, publication: Option<&str>) -> Result<Vec<Member>> {
    let sql = "SELECT c.oid, nspname, relname, concat_ws(' ', p.oid, p.xmin, member.oid)
               FROM pg_publication p JOIN pg_publication_rel member ON prpubid = p.oid
               JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
               WHERE pubname = $1";
    let member = |row: &tokio_postgres::Row| Member {
        table: row.get(0),
        name: Name { schema: row.get(1), name: row.get(2) },
        stamp: row.get(3),
    };
    Ok(session.rows(sql, &[&publication]).await?.iter().map(member).collect())
}

pub async fn exists(session: &Session, publication: &str) -> Result<bool> {
    Ok(!session
        .rows("SELECT FROM pg_publication WHERE pubname = $1", &[&publication])
        .await?
        .is_empty())
}

/// The lock that this takes on a table blocks no reader and no writer.
pub async fn set_tables(
    server: &Server,
    session: &Session,
    publication: &str,
    tables: &[&SourceTable],
) -> Result<()> {
    let name = identifier(publication);
    let mut statements = Vec::new();
    let (exists, members) =
        tokio::try_join!(exists(session, publication), members(session, Some(publication)))?;
    if !exists {
        let generated = server.version >= PUBLISHES_GENERATED;
        let options = if generated { " WITH (publish_generated_columns = stored)" } else { "" };
        statements.push(format!("CREATE PUBLICATION {name}{options}"));
    }
    let present: BTreeSet<&Name> = members.iter().map(|member| &member.name).collect();
    let wanted: BTreeSet<&Name> = tables.iter().map(|table| &table.name).collect();
    for (verb, tables) in
        [("DROP", present.difference(&wanted)), ("ADD", wanted.difference(&present))]
    {
        statements.extend(tables.map(|table| {
            format!("ALTER PUBLICATION {name} {verb} TABLE ONLY {}", qualified(table))
        }));
    }
    if statements.is_empty() {
        return Ok(());
    }
    write(session, &join(statements, "; ")).await
}

pub async fn remove(session: &Session, publication: &str) -> Result<()> {
    if !exists(session, publication).await? {
        return Ok(());
    }
    write(session, &format!("DROP PUBLICATION {}", identifier(publication))).await
}

async fn write(session: &Session, statements: &str) -> Result<()> {
    session.batch(&format!("SET TRANSACTION READ WRITE; {statements}")).await
}
