//! Manages the pipeline's own publication. It lists only whole tables, because a row filter or a column
//! list in a publication can make the application's updates fail.

use std::collections::BTreeSet;

use penstock_crds::{Problem, Reason};

use crate::model::{Name, Result, Side, SourceTable};
use crate::postgres::connect::{Server, Session};
use crate::postgres::locks;
use crate::postgres::sql::{identifier, join, literal, qualified};
use crate::postgres::version::PUBLISHES_GENERATED;

/// Finds the published tables that the application can no longer update or delete from. Such a table,
/// or one of its partitions, has no replica identity or has one that covers a virtual column.
const UNWRITABLE: &str = "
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

/// The publication's comment starts with this text, followed by the ids of the withdrawn tables.
const WITHDRAWN: &str = "Withdrawn by Penstock:";

/// Each table takes a lock, and a transaction can have only so many.
const TABLES_PER_STATEMENT: usize = 200;
/// An autovacuum gives way to a lock request after one second.
const LOCK_WAIT: &str = "'1200ms'";

/// A table in the publication.
pub struct Member {
    pub table: u32,
    name: Name,
    /// Changes if the table is removed and added again, or if the publication is altered and changed back.
    pub fingerprint: String,
}

pub async fn members(session: &Session, publication: Option<&str>) -> Result<Vec<Member>> {
    let sql = "SELECT c.oid, nspname, relname, concat_ws(' ', p.oid, p.xmin, member.oid)
               FROM pg_publication p JOIN pg_publication_rel member ON prpubid = p.oid
               JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
               WHERE pubname = $1";
    let member = |row: &tokio_postgres::Row| Member {
        table: row.get("oid"),
        name: Name { schema: row.get("nspname"), name: row.get("relname") },
        fingerprint: row.get(3),
    };
    Ok(session.rows(sql, &[&publication]).await?.iter().map(member).collect())
}

pub async fn exists(session: &Session, publication: &str) -> Result<bool> {
    let sql = "SELECT FROM pg_publication WHERE pubname = $1";
    Ok(!session.rows(sql, &[&publication]).await?.is_empty())
}

pub async fn has_exactly(
    session: &Session,
    publication: &str,
    tables: &[&SourceTable],
) -> Result<bool> {
    let members = members(session, Some(publication)).await?;
    let published: BTreeSet<u32> = members.iter().map(|member| member.table).collect();
    let wanted: BTreeSet<u32> = tables.iter().map(|table| table.id).collect();
    Ok(published == wanted)
}

/// Returns a problem if another role owns the publication, as happens when the source's user is changed.
pub async fn ownership_problem(
    server: &Server,
    session: &Session,
    publication: &str,
) -> Result<Option<Problem>> {
    let sql = "SELECT pg_get_userbyid(pubowner) FROM pg_publication WHERE pubname = $1 AND NOT pg_has_role(pubowner, 'USAGE')";
    let Some(row) = session.rows(sql, &[&publication]).await?.pop() else { return Ok(None) };
    let owner = identifier(row.get(0));
    let user = identifier(server.user());
    let detail = format!(
        "the publication belongs to {owner} on the source, so user {user} may not alter or drop it"
    );
    let problem = Reason::MissingPrivilege.at(format!("publication {publication}"), detail);
    let sql = format!("ALTER PUBLICATION {} OWNER TO {user};", identifier(publication));
    Ok(Some(problem.fix_sql(Side::Source, sql)))
}

/// Returns the ids of the tables that [`withdraw_unwritable`] has removed from the publication.
pub async fn withdrawn(session: &Session, publication: Option<&str>) -> Result<Vec<u32>> {
    let sql =
        "SELECT obj_description(oid, 'pg_publication') FROM pg_publication WHERE pubname = $1";
    let comment: Option<String> =
        session.rows(sql, &[&publication]).await?.pop().and_then(|row| row.get(0));
    let ids = comment.as_deref().and_then(|comment| comment.strip_prefix(WITHDRAWN));
    Ok(ids.unwrap_or_default().split_whitespace().filter_map(|id| id.parse().ok()).collect())
}

/// Removes the tables whose writes fail because they are published, and returns their names. A comment
/// records them in the same transaction, so that no worker mistakes the removal for an outside change.
pub async fn withdraw_unwritable(session: &Session, publication: &str) -> Result<Vec<Name>> {
    let unwritable = session.rows(UNWRITABLE, &[&publication]).await?;
    if unwritable.is_empty() {
        return Ok(Vec::new());
    }
    let mut ids = withdrawn(session, Some(publication)).await?;
    ids.extend(unwritable.iter().map(|row| row.get::<_, u32>("member")));
    let tables = Vec::from_iter(
        unwritable.iter().map(|row| Name { schema: row.get("nspname"), name: row.get("relname") }),
    );
    let statements = format!(
        "ALTER PUBLICATION {name} DROP TABLE {}; COMMENT ON PUBLICATION {name} IS {}",
        join(tables.iter().map(|table| format!("ONLY {}", qualified(table))), ", "),
        literal(&format!("{WITHDRAWN} {}", join(ids.iter().map(u32::to_string), " "))),
        name = identifier(publication),
    );
    write(session, &statements).await?;
    Ok(tables)
}

/// Creates or alters the publication so that it has exactly these tables, and returns those that could
/// not be added for now. The lock that this takes on a table blocks neither readers nor writers.
pub async fn set_tables(
    server: &Server,
    session: &Session,
    publication: &str,
    tables: &[&SourceTable],
) -> Result<Vec<(Name, Problem)>> {
    let name = identifier(publication);
    let (exists, members) =
        tokio::try_join!(exists(session, publication), members(session, Some(publication)))?;
    if !exists {
        let generated = server.version >= PUBLISHES_GENERATED;
        let options = if generated { " WITH (publish_generated_columns = stored)" } else { "" };
        write(session, &format!("CREATE PUBLICATION {name}{options}")).await?;
    }
    let present: BTreeSet<&Name> = members.iter().map(|member| &member.name).collect();
    let wanted: BTreeSet<&Name> = tables.iter().map(|table| &table.name).collect();
    if present == wanted {
        return Ok(Vec::new());
    }
    if let Some(problem) = ownership_problem(server, session, publication).await? {
        return Err(problem);
    }
    // A table that cannot be removed now only costs the stream some changes that it ignores.
    alter_members(session, publication, "DROP", present.difference(&wanted).copied()).await?;
    let left_out =
        alter_members(session, publication, "ADD", wanted.difference(&present).copied()).await?;
    if exists {
        // Each withdrawn table is now either due for a resync or no longer wanted.
        write(session, &format!("COMMENT ON PUBLICATION {name} IS NULL")).await?;
    }
    Ok(left_out)
}

/// Adds or drops tables, and returns those that are locked or have just gone.
async fn alter_members(
    session: &Session,
    publication: &str,
    verb: &str,
    tables: impl Iterator<Item = &Name>,
) -> Result<Vec<(Name, Problem)>> {
    let tables = Vec::from_iter(tables);
    let mut groups = Vec::from_iter(tables.chunks(TABLES_PER_STATEMENT));
    let mut left_out = Vec::new();
    while let Some(group) = groups.pop() {
        let names = join(group.iter().map(|table| format!("ONLY {}", qualified(table))), ", ");
        let alter = format!("ALTER PUBLICATION {} {verb} TABLE {names}", identifier(publication));
        let altered =
            write(session, &format!("SET LOCAL lock_timeout = {LOCK_WAIT}; {alter}")).await;
        let Err(problem) = altered else { continue };
        match (problem.reason, group) {
            (Reason::Blocked, [table]) => {
                left_out
                    .push(((*table).clone(), locks::blocked(session, Side::Source, table).await?));
            }
            (Reason::CatalogChanged, [table]) => left_out.push(((*table).clone(), problem)),
            (Reason::Blocked | Reason::CatalogChanged, _) => groups.extend(group.chunks(1)),
            _ => return Err(problem),
        }
    }
    Ok(left_out)
}

pub async fn remove(session: &Session, publication: &str) -> Result<()> {
    if !exists(session, publication).await? {
        return Ok(());
    }
    write(session, &format!("DROP PUBLICATION {}", identifier(publication))).await
}

/// Runs statements in one read-write transaction, because source sessions are read-only by default.
async fn write(session: &Session, statements: &str) -> Result<()> {
    session.batch(&format!("SET TRANSACTION READ WRITE; {statements}")).await
}
