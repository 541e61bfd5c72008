//! Decides whether a table can be published. Publishing one without a usable replica identity
//! would make the application's updates and deletes fail, so every partition is checked first.

use penstock_crds::{Problem, Reason};

use super::given::Given;
use super::{PUBLISHES_GENERATED, Source, publication};
use crate::model::{Column, Name, Part, Problems, Result, Side, SourceTable};
use crate::postgres::catalog::{self, Attribute, Index, Relation, Table};
use crate::postgres::connect::{Server, Session};
use crate::postgres::sql::{identifier, join, qualified};
use crate::postgres::{DIALECT, kinds};

/// A partition is a part of its table, and an extension's tables are its own business.
pub async fn list(session: &Session, schema: Option<&str>) -> Result<Vec<Name>> {
    let sql = "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname = coalesce($1, nspname)
                 AND nspname !~ '^pg_' AND nspname <> 'information_schema' AND NOT EXISTS (
                     SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')";
    let rows = session.rows(sql, &[&schema]).await?;
    Ok(rows.iter().map(|row| Name { schema: row.get(0), name: row.get(1) }).collect())
}

pub async fn describe(
    source: &Source,
    names: &[&Name],
    slot: Option<&str>,
) -> Result<Vec<Result<SourceTable>>> {
    let Source { server, session, .. } = source;
    // A table that is withdrawn in between has to be seen as that, so the members are read first.
    let members = publication::members(session, slot).await?;
    let (withdrawn, tables) =
        tokio::try_join!(publication::withdrawn(session, slot), catalog::tables(session, names))?;
    let given = match &source.given {
        Some(name) => Some(Given::load(session, server.version, name).await?),
        None => None,
    };
    let logs_generated = given
        .as_ref()
        .map_or(server.version >= PUBLISHES_GENERATED, |given| given.has_generated_columns);
    let describe = |(name, table): (&&Name, Option<Table>)| {
        let table =
            table.ok_or_else(|| Reason::TableNotFound.at(name, "the source has no such table"))?;
        let own = members.iter().find(|member| member.table == table.relation.id);
        // Its key is checked first, since publishing a table without one would break its writes.
        let described = source_table(server, &table, logs_generated)?;
        let mut obstacles =
            missing_privileges(&table.relation, server.user(), own.is_some() || given.is_some());
        let capture = match &given {
            Some(given) => obstacles.note(given.capture(&table)),
            None => {
                obstacles.note(check_later_partitions(&table));
                own.map(|member| member.stamp.clone())
            }
        };
        let withdrawn = withdrawn.contains(&table.relation.id);
        Ok(SourceTable { capture, obstacles, withdrawn, ..described })
    };
    Ok(names.iter().zip(tables).map(describe).collect())
}

fn source_table(server: &Server, table: &Table, logs_generated: bool) -> Result<SourceTable> {
    let root = &table.relation;
    if let Some(leaf) = table.leaves().iter().find(|leaf| leaf.kind != b'r' || !leaf.logged) {
        let detail = "it is a view, or a foreign, temporary or unlogged table, so its changes are not logged";
        return Err(Reason::Unsupported
            .at(&leaf.name, detail)
            .fix("Replicate an ordinary, logged table."));
    }
    if root.name.is_reserved() {
        return Err(Reason::Unsupported
            .at(&root.name, "it is one of Penstock's own tables")
            .fix("Remove the entry."));
    }
    let is_logged = |attribute: &Attribute| match attribute.generated {
        0 => true,
        generated => generated == b's' && logs_generated,
    };
    let key = key(table, server.version)?;
    for leaf in table.leaves() {
        check_identity(leaf, key, server.version, is_logged)?;
    }

    let column = |attribute: &Attribute| Column {
        name: attribute.name.clone(),
        id: attribute.number,
        revision: attribute.revision.clone(),
        value_type: attribute.value_type.clone(),
        kind: kinds::kind(&attribute.value_type),
        collation: attribute.collation.clone(),
        nullable: !attribute.never_null,
        logged: table
            .leaves()
            .iter()
            .filter_map(|leaf| leaf.attribute(&attribute.name))
            .all(is_logged),
        generated: attribute.generated != 0,
        obstacle: None,
    };
    let part = |leaf: &Relation| Part {
        id: leaf.id,
        link: leaf.link.clone(),
        logged: leaf.attributes.iter().filter(|a| is_logged(a)).map(|a| a.name.clone()).collect(),
    };
    Ok(SourceTable {
        name: root.name.clone(),
        dialect: DIALECT,
        id: root.id,
        columns: root.attributes.iter().map(column).collect(),
        key: key
            .iter()
            .filter_map(|name| root.attributes.iter().position(|a| a.name == *name))
            .collect(),
        key_index: String::new(),
        obstacles: Problems::default(),
        partial_rows: partial_leaf(table).map(|leaf| {
            let detail = "a history needs whole old rows, and its replica identity is not FULL";
            let problem =
                Reason::NoUsableKey.at(&leaf.name, detail).fix("Remove the history entry.");
            or_whole_rows(problem, table, server.version)
        }),
        uncopyable: None,
        partitioned: table.is_partitioned(),
        parts: table.leaves().iter().map(part).collect(),
        cascades: Vec::new(),
        capture: None,
        withdrawn: false,
        server_version: server.version,
        money_locale: server.money_locale.clone(),
        storage: table.storage(),
        estimated_rows: table.estimated_rows(),
    })
}

/// The columns of its replica identity index or its primary key. If the log has whole rows, any unique
/// index on columns that are never NULL will do, and so will none.
fn key(table: &Table, version: i32) -> Result<&[String]> {
    let relation = &table.relation;
    let nullable = |key: &[String]| {
        key.iter()
            .find(|name| !relation.attribute(name).is_some_and(|found| found.never_null))
            .cloned()
    };
    let is_usable = |index: &&Index| index.key.as_ref().is_some_and(|key| nullable(key).is_none());
    let (name, unique) =
        (qualified(&relation.name), relation.unique_indexes.iter().find(is_usable));
    let refuse = |detail: &str, fix: &str| Reason::NoUsableKey.at(&relation.name, detail).fix(fix);
    let keyless = |detail: &str, fix: &str| Err(or_whole_rows(refuse(detail, fix), table, version));
    match (identity(relation), unique) {
        (Some(Index { key: Some(key), .. }), _) if nullable(key).is_none() => Ok(key),
        _ if partial_leaf(table).is_none() && !table.leaves().is_empty() => {
            Ok(unique.and_then(|index| index.key.as_deref()).unwrap_or_default())
        }
        (Some(Index { key: Some(key), .. }), _) => keyless(
            &format!(
                "key column {} may hold NULL, as its NOT NULL is NOT VALID",
                nullable(key).unwrap_or_default()
            ),
            "Correct those rows, and validate the constraint.",
        ),
        (Some(_), _) => keyless(
            "its primary key is deferrable",
            &format!("Make the primary key of {name} NOT DEFERRABLE."),
        ),
        _ if relation.has_temporal_key => keyless(
            "its primary key is WITHOUT OVERLAPS, and rows cannot be matched by such a key",
            "Leave the table out.",
        ),
        _ if relation.identity == b'i' => {
            Err(reset_identity(relation, "the index of its replica identity is gone"))
        }
        (None, Some(index)) => {
            let detail = "it has no primary key, and its unique index is not its replica identity";
            let sql = format!(
                "ALTER TABLE {name} REPLICA IDENTITY USING INDEX {};",
                identifier(&index.name)
            );
            Err(refuse(detail, "").fix_sql(Side::Source, briefly(&sql)))
        }
        (None, None) => {
            keyless("it has no primary key", "Leave the table out, or ADD PRIMARY KEY to it.")
        }
    }
}

/// Changing a replica identity takes a lock that the application's queries would queue behind.
fn briefly(statements: &str) -> String {
    format!("SET lock_timeout = '1s'; {statements}")
}

fn identity(relation: &Relation) -> Option<&Index> {
    relation.unique_indexes.iter().find(|index| {
        if relation.identity == b'i' { index.replica_identity } else { index.primary }
    })
}

fn partial_leaf(table: &Table) -> Option<&Relation> {
    table.leaves().iter().find(|leaf| leaf.identity != b'f')
}

/// Offers `REPLICA IDENTITY FULL`, unless that would make the table's updates fail once it is published.
fn or_whole_rows(problem: Problem, table: &Table, version: i32) -> Problem {
    let is_virtual =
        |attribute: &Attribute| version >= PUBLISHES_GENERATED && attribute.generated == b'v';
    let mut relations = [&table.relation].into_iter().chain(&table.partitions);
    if relations.any(|one| one.is_partly_published || one.attributes.iter().any(is_virtual)) {
        let fix = format!(
            "{} Do not set REPLICA IDENTITY FULL: with a virtual or unpublished column, that makes the table's updates fail.",
            problem.fix
        );
        return problem.fix(fix);
    }
    let partial = table.leaves().iter().filter(|leaf| leaf.identity != b'f');
    let alter =
        |leaf: &Relation| format!("ALTER TABLE {} REPLICA IDENTITY FULL;", qualified(&leaf.name));
    match join(partial.map(alter), " ") {
        none if none.is_empty() => problem,
        statements => problem.or_sql(Side::Source, briefly(&statements)),
    }
}

fn check_identity(
    leaf: &Relation,
    wanted: &[String],
    version: i32,
    is_logged: impl Fn(&Attribute) -> bool,
) -> Result<()> {
    let unlogged =
        |name: &String| leaf.attribute(name).is_some_and(|attribute| !is_logged(attribute));
    if let Some(name) = wanted.iter().find(|name| unlogged(name)) {
        let detail = format!("key column {name} is generated, and this server does not log it");
        return Err(Reason::NoUsableKey
            .at(&leaf.name, detail)
            .fix("Key the table on ordinary columns."));
    }
    match leaf.identity {
        b'n' => Err(reset_identity(leaf, "its replica identity is NOTHING")),
        b'f' if version >= PUBLISHES_GENERATED && !leaf.attributes.iter().all(is_logged) => {
            let detail = "its replica identity is FULL, which covers a virtual column";
            match leaf.unique_indexes.iter().any(|index| index.primary && index.key.is_some()) {
                true => Err(reset_identity(leaf, detail)),
                false => Err(Reason::NoUsableKey.at(&leaf.name, detail).fix(
                    "Leave the table out, make the column STORED, or give the table a primary key and REPLICA IDENTITY DEFAULT.",
                )),
            }
        }
        b'f' => Ok(()),
        _ if wanted.iter().all(|name| {
            identity(leaf)
                .and_then(|index| index.key.as_ref())
                .is_some_and(|key| key.contains(name))
        }) =>
        {
            Ok(())
        }
        _ => Err(reset_identity(leaf, "its replica identity lacks a part of the key")),
    }
}

/// A new partition is published at once, and inherits no replica identity but the primary key.
fn check_later_partitions(table: &Table) -> Result<()> {
    let has_primary_key =
        table.relation.unique_indexes.iter().any(|index| index.primary && index.key.is_some());
    if has_primary_key || !table.is_partitioned() {
        return Ok(());
    }
    let detail =
        "it has no usable primary key, so publishing it would make updates of a new partition fail";
    let fix = "Add a primary key, list its partitions one by one, or publish it yourself and set source.publication.";
    Err(Reason::NoUsableKey.at(&table.relation.name, detail).fix(fix))
}

fn reset_identity(relation: &Relation, detail: &str) -> Problem {
    let sql = format!("ALTER TABLE {} REPLICA IDENTITY DEFAULT;", qualified(&relation.name));
    let problem = Reason::NoUsableKey.at(&relation.name, detail).fix("Leave the table out.");
    match relation.identity {
        b'f' => problem.or_risky_sql(
            Side::Source,
            "other readers of the log lose its old rows",
            briefly(&sql),
        ),
        _ => problem.fix_sql(Side::Source, briefly(&sql)),
    }
}

fn missing_privileges(table: &Relation, user: &str, is_published: bool) -> Problems {
    let (user, mut problems) = (identifier(user), Problems::default());
    let lacks = |detail: &str| {
        Reason::MissingPrivilege
            .at(format!("source table {}", table.name), format!("user {user} {detail}"))
    };
    if !table.reachable {
        let sql = format!("GRANT USAGE ON SCHEMA {} TO {user};", identifier(&table.name.schema));
        problems.push(lacks("may not use its schema").fix_sql(Side::Source, sql));
    }
    if !table.owned && !is_published {
        let problem = lacks("must own it to publish it").fix(Given::ADVICE);
        let sql = format!("GRANT {} TO {user};", identifier(&table.owner));
        problems.push(if table.owner_is_privileged {
            problem
        } else {
            problem.or_sql(Side::Source, sql)
        });
    } else if !table.readable {
        let sql = format!("GRANT SELECT ON {} TO {user};", qualified(&table.name));
        problems.push(lacks("may not read it").fix_sql(Side::Source, sql));
    }
    if table.row_security {
        let problem = lacks("is subject to its row-level security, which the log ignores");
        let (risk, sql) =
            ("it lifts every policy for this user", format!("ALTER ROLE {user} BYPASSRLS;"));
        problems.push(problem.fix("Leave the table out.").or_risky_sql(Side::Source, risk, sql));
    }
    problems
}
