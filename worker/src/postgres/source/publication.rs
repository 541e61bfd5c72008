//! The pipeline's own publication. It lists whole tables and nothing else: a row filter or a column
//! list in a publication can make the application's updates fail.

use std::collections::BTreeSet;

use penstock_crds::{Problem, Reason};

use super::PUBLISHES_GENERATED;
use crate::model::{Name, Result, Side, SourceTable};
use crate::postgres::connect::{Server, Session};
use crate::postgres::sql::{identifier, join, literal, qualified};

/// The members that the server refuses to update or delete from, because they or a partition of theirs
/// have no replica identity, or have one that covers a virtual column.
const HARMED: &str = "
    WITH RECURSIVE tree (member, id) AS (
        SELECT prrelid, prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
        WHERE pubname = $1 AND pg_has_role(pubowner, 'USAGE')
        UNION ALL
        SELECT member, inhrelid FROM tree JOIN pg_inherits ON inhparent = id JOIN pg_class c ON c.oid = inhrelid AND relispartition
    )
    SELECT DISTINCT member, nspname, root.relname
    FROM tree JOIN pg_class c ON c.oid = id JOIN pg_class root ON root.oid = member JOIN pg_namespace n ON n.oid = root.relnamespace
    WHERE c.relkind = 'r' AND CASE c.relreplident
        WHEN 'f' THEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND attgenerated = 'v' AND NOT attisdropped)
        WHEN 'n' THEN true
        ELSE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = id AND indisvalid AND indimmediate
                            AND CASE c.relreplident WHEN 'd' THEN indisprimary ELSE indisreplident END)
    END";

/// Starts the publication's comment, which goes on with the ids of the tables that were withdrawn.
const WITHDRAWN: &str = "Withdrawn by Penstock:";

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

pub async fn has_exactly(
    session: &Session,
    publication: &str,
    tables: &[&SourceTable],
) -> Result<bool> {
    let members = members(session, Some(publication)).await?;
    Ok(BTreeSet::from_iter(members.iter().map(|member| member.table))
        == BTreeSet::from_iter(tables.iter().map(|table| table.id)))
}

/// The problem if the user may not alter or drop it, as after the source's user was changed.
pub async fn foreign_owner(
    server: &Server,
    session: &Session,
    publication: &str,
) -> Result<Option<Problem>> {
    let sql = "SELECT pg_get_userbyid(pubowner) FROM pg_publication WHERE pubname = $1 AND NOT pg_has_role(pubowner, 'USAGE')";
    let user = identifier(server.user());
    Ok(session.rows(sql, &[&publication]).await?.pop().map(|row| {
        let detail = format!(
            "it belongs to {}, so user {user} may not alter or drop it",
            identifier(row.get(0))
        );
        let sql = format!("ALTER PUBLICATION {} OWNER TO {user};", identifier(publication));
        Reason::MissingPrivilege
            .at(format!("publication {publication}"), detail)
            .fix_sql(Side::Source, sql)
    }))
}

/// The ids of the tables that [`withdraw_harmed`] has taken out.
pub async fn withdrawn(session: &Session, publication: Option<&str>) -> Result<Vec<u32>> {
    let sql =
        "SELECT obj_description(oid, 'pg_publication') FROM pg_publication WHERE pubname = $1";
    let comment: Option<String> =
        session.rows(sql, &[&publication]).await?.pop().and_then(|row| row.get(0));
    let ids = comment.as_deref().and_then(|comment| comment.strip_prefix(WITHDRAWN));
    Ok(ids.unwrap_or_default().split_whitespace().filter_map(|id| id.parse().ok()).collect())
}

/// The comment commits with the change, so that no worker takes it for somebody else's tampering.
pub async fn withdraw_harmed(session: &Session, publication: &str) -> Result<Vec<Name>> {
    let harmed = session.rows(HARMED, &[&publication]).await?;
    if harmed.is_empty() {
        return Ok(Vec::new());
    }
    let mut ids = withdrawn(session, Some(publication)).await?;
    ids.extend(harmed.iter().map(|row| row.get::<_, u32>(0)));
    let tables =
        Vec::from_iter(harmed.iter().map(|row| Name { schema: row.get(1), name: row.get(2) }));
    let statements = format!(
        "ALTER PUBLICATION {name} DROP TABLE {}; COMMENT ON PUBLICATION {name} IS {}",
        join(tables.iter().map(|table| format!("ONLY {}", qualified(table))), ", "),
        literal(&format!("{WITHDRAWN} {}", join(ids.iter().map(u32::to_string), " "))),
        name = identifier(publication),
    );
    write(session, &statements).await.map(|()| tables)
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
    if exists {
        foreign_owner(server, session, publication).await?.map_or(Ok(()), Err)?;
        // Each withdrawn table is now either published again or no longer wanted.
        statements.push(format!("COMMENT ON PUBLICATION {name} IS NULL"));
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
