//! Decides whether a table's rows can be copied, and whether the log carries all its changes.

use penstock_crds::{Problem, Reason};

use super::binlog::Charset;
use super::foreign_keys::Ancestry;
use super::log;
use crate::model::{Column, Kind, Name, Problems, Result, Side, SourceTable};
use crate::mysql::DIALECT;
use crate::mysql::catalog::{self, Attribute, Table};
use crate::mysql::error::explain;
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, qualified};
use crate::mysql::types::{Type, value_type};

const BLOCKS_WRITES: &str = "writes to the table wait while it is rebuilt";

pub async fn list(session: &mut Session, schema: Option<&str>) -> Result<Vec<Name>> {
    let condition = match schema {
        Some(_) => "table_schema = ?",
        None => "table_schema NOT IN ('mysql', 'sys', 'performance_schema')",
    };
    let sql = format!(
        "SELECT table_schema, table_name FROM information_schema.tables
         WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') AND {condition}"
    );
    let rows = session.rows(&sql, Vec::from_iter(schema)).await?;
    Ok(rows.into_iter().map(|(schema, name)| Name { schema, name }).collect())
}

pub async fn describe(session: &mut Session, names: &[&Name]) -> Result<Vec<Result<SourceTable>>> {
    let (tables, ancestry) =
        (catalog::tables(session, names).await?, Ancestry::load(session, names).await?);
    let (charsets, grants) = (Charset::supported(session).await?, Grants::read(session).await?);
    let image: String = session.one("SELECT @@GLOBAL.binlog_row_image").await?;
    // If this fails, the findings on the server say why.
    let (_, _, logged, ignored) = log::status(session).await.unwrap_or_default();
    let check_logged = |name: &Name| {
        let lists = |databases: &str| databases.split(',').any(|database| database == name.schema);
        match lists(&ignored) || !logged.is_empty() && !lists(&logged) {
            false => Ok(()),
            true => Err(Reason::SourceMisconfigured
                .at(name, "binlog_do_db or binlog_ignore_db keeps its database out of the log")
                .fix("Change that option, and restart the server.")),
        }
    };

    let mut described = Vec::new();
    for (&name, table) in names.iter().zip(tables) {
        described.push(match table {
            None => Err(absence(session, name, &grants).await),
            Some(mut table) => {
                let is_unsupported = |column: &Attribute| {
                    column
                        .collation
                        .as_ref()
                        .is_some_and(|collation| !charsets.contains(&collation.schema))
                };
                if table.columns.iter().any(is_unsupported) && table.engine.is_some() {
                    // It only improves a fix, and a user with privileges on single columns is refused it.
                    let _ = table.load_definitions(session, name).await;
                }
                source_table(name, table, &charsets, &grants, &image).and_then(|table| {
                    let cascades = ancestry.cascades(name, &grants)?;
                    cascades
                        .iter()
                        .map(|cascade| &cascade.parent)
                        .chain([name])
                        .try_for_each(check_logged)?;
                    Ok(SourceTable { cascades, ..table })
                })
            }
        });
    }
    Ok(described)
}

/// The catalog hides a table that the user has no privilege on.
async fn absence(session: &mut Session, name: &Name, grants: &Grants) -> Problem {
    let probe = session.execute(&format!("SELECT 1 FROM {} LIMIT 0", qualified(name))).await;
    match probe.map_err(|error| explain(Side::Source, name, &error).reason) {
        Err(Reason::MissingPrivilege) => unreadable(name, grants),
        Ok(()) => Reason::CatalogChanged.at(name, "it was made a moment ago"),
        Err(Reason::SourceUnavailable) => session.unavailable("the connection was lost"),
        _ => Reason::TableNotFound.at(name, "the source has no such table"),
    }
}

fn unreadable(name: &Name, Grants { account, .. }: &Grants) -> Problem {
    Reason::MissingPrivilege
        .at(
            format!("source table {name}"),
            format!("user {account} may not read it, if database {} has such a table", name.schema),
        )
        .fix_sql(Side::Source, format!("GRANT SELECT ON {} TO {account};", qualified(name)))
}

fn source_table(
    name: &Name,
    table: Table,
    charsets: &[String],
    grants: &Grants,
    image: &str,
) -> Result<SourceTable> {
    let alter = format!("ALTER TABLE {}", qualified(name));
    let refuse = |reason: Reason, detail: &str, fix: String| Err(reason.at(name, detail).fix(fix));
    match table.engine.as_deref() {
        _ if name.is_reserved() => {
            return refuse(
                Reason::Unsupported,
                "it is one of Penstock's own tables",
                "Remove the entry.".into(),
            );
        }
        Some(_) if table.is_versioned => {
            let detail = "it is system-versioned, so the log carries its history as rows";
            return refuse(Reason::Unsupported, detail, "Remove the entry.".into());
        }
        Some("InnoDB") => {}
        Some(engine) => {
            let detail =
                format!("it is a {engine} table, so it has no snapshots and no transactions");
            let problem = Reason::Unsupported.at(name, detail).fix("Leave the table out.");
            return Err(problem.or_risky_sql(
                Side::Source,
                BLOCKS_WRITES,
                format!("{alter} ENGINE = InnoDB;"),
            ));
        }
        None => {
            let detail = "it is a view, so its changes are not logged";
            return refuse(Reason::Unsupported, detail, "Replicate the tables beneath it.".into());
        }
    }
    if table.columns.is_empty() {
        return Err(unreadable(name, grants));
    }
    let is_usable = |column: &Attribute| {
        !Type::parse(&column.declaration).is_some_and(|t| t.has_doubtful_labels())
    };
    let position = |part: &Option<String>| {
        table
            .columns
            .iter()
            .position(|column| Some(&column.name) == part.as_ref() && is_usable(column))
    };
    // A minimal row image has only the key that InnoDB chose, so that one comes first.
    let usable = table.unique_indexes.iter().filter_map(|(index, parts)| {
        Some((index, Option::<Vec<usize>>::from_iter(parts.iter().map(position))?))
    });
    let is_never_null =
        |(_, key): &(_, Vec<usize>)| key.iter().all(|&at| !table.columns[at].nullable);
    let rank = |(index, key): &(&String, Vec<usize>)| {
        (
            *index != "PRIMARY",
            !(0..table.columns.len()).all(|at| table.columns[at].is_primary == key.contains(&at)),
        )
    };
    let (key_index, key) = usable
        .filter(is_never_null)
        .min_by_key(rank)
        .map(|(index, key)| (index.clone(), key))
        .unwrap_or_default();
    if table.unique_indexes.contains_key("PRIMARY") && key_index != "PRIMARY" {
        let detail =
            "its primary key has a prefix of a column, or a label that the catalog prints with a ?";
        return refuse(
            Reason::NoUsableKey,
            detail,
            "Key the table on whole, ordinary columns.".into(),
        );
    }
    let partial_rows = (image != "FULL").then(|| {
        let detail = format!("a history, or a table without a key, needs whole old rows, and binlog_row_image is {image}");
        Reason::NoUsableKey.at(name, detail).fix_sql(Side::Source, "SET GLOBAL binlog_row_image = FULL; -- and in the option file, to outlast a restart")
    });
    let uncopyable = (!grants.include("LOCK TABLES", Some(&name.schema))).then(|| {
        let sql = format!("GRANT LOCK TABLES ON {}.* TO {};", identifier(&name.schema), grants.account);
        Reason::NoUsableKey.at(name, "it has no key, and copying it without one takes a brief lock that the user may not take")
            .fix("Leave the table out, or ADD PRIMARY KEY to it.")
            .or_sql(Side::Source, sql)
    });
    Ok(SourceTable {
        name: name.clone(),
        dialect: DIALECT,
        id: 0,
        columns: table.columns.iter().map(|found| column(name, found, charsets, grants)).collect(),
        key,
        key_index,
        obstacles: Problems::default(),
        partial_rows,
        uncopyable,
        partitioned: false,
        parts: Vec::new(),
        cascades: Vec::new(),
        capture: Some(String::new()),
        withdrawn: false,
        server_version: 0,
        money_locale: None,
        storage: String::new(),
        estimated_rows: table.estimated_rows,
    })
}

fn column(table: &Name, found: &Attribute, charsets: &[String], grants: &Grants) -> Column {
    let Attribute { name, declaration, collation, .. } = found;
    let unsupported = |detail| Reason::Unsupported.at(format!("column {name} of {table}"), detail);
    let kind = Type::parse(declaration).map(|parsed| parsed.kind);
    let obstacle = match collation.as_ref().map(|collation| &collation.schema) {
        _ if !found.readable => Some(unreadable(table, grants)),
        _ if kind.is_none() => Some(
            unsupported(format!("Penstock cannot read {declaration} from the log"))
                .fix("Leave it out with excludeColumns, or change its type."),
        ),
        Some(charset) if !charsets.contains(charset) => {
            let problem = unsupported(format!("its character set, {charset}, is not supported"))
                .fix("Leave it out with excludeColumns.");
            Some(match found.definition.as_ref().zip(Type::parse(declaration)) {
                Some((definition, held)) => {
                    let converted = format!("{declaration} CHARACTER SET utf8mb4");
                    let definition = definition.changed(Some((&held, &converted)), found.nullable);
                    let sql = format!(
                        "ALTER TABLE {} MODIFY {} {definition};",
                        qualified(table),
                        identifier(name)
                    );
                    problem.or_risky_sql(Side::Source, BLOCKS_WRITES, sql)
                }
                None => problem,
            })
        }
        _ => None,
    };
    Column {
        name: name.clone(),
        id: 0,
        revision: String::new(),
        value_type: value_type(declaration),
        kind: kind.unwrap_or(Kind::Bytes { max: None }),
        collation: collation.clone(),
        nullable: found.nullable,
        // A minimal row image may leave out a virtual column that changed.
        logged: !found.is_virtual,
        generated: found.generated,
        obstacle,
    }
}
