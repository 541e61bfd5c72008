//! Describes source tables, and checks that each can be copied and has all its changes in the binlog.

use std::collections::HashSet;

use penstock_crds::{Problem, Reason};

use super::binlog_status::Status;
use super::column::{self, unreadable};
use super::foreign_keys::Ancestry;
use crate::model::{Name, Problems, Result, Side, SourceTable};
use crate::mysql::catalog::{self, Table};
use crate::mysql::error::explain;
use crate::mysql::grants::Grants;
use crate::mysql::server::Server;
use crate::mysql::session::Session;
use crate::mysql::sql::{DIALECT, identifier, qualified};

const BLOCKS_WRITES: &str = "writes to the table wait while it is rebuilt";
const REMOVE_ENTRY: &str = "Remove the table's entry from the manifest.";

/// A query about a table's type may miss a table that DDL has locked, which would then count as dropped. So
/// this lists every name, and takes away those that are known not to be tables.
pub async fn list(session: &mut Session, schema: Option<&str>) -> Result<Vec<Name>> {
    let condition = match schema {
        Some(_) => "table_schema = ?",
        None => "table_schema NOT IN ('mysql', 'sys', 'performance_schema')",
    };
    let sql =
        format!("SELECT table_schema, table_name FROM information_schema.tables WHERE {condition}");
    let mut names: Vec<(String, String)> = session.rows(&sql, Vec::from_iter(schema)).await?;
    let sql = format!("{sql} AND table_type NOT IN ('BASE TABLE', 'SYSTEM VERSIONED')");
    let others: HashSet<(String, String)> =
        HashSet::from_iter(session.rows(&sql, Vec::from_iter(schema)).await?);
    names.retain(|name| !others.contains(name));
    Ok(names.into_iter().map(|(schema, name)| Name { schema, name }).collect())
}

/// The facts about the source that are read once for all tables.
struct Facts {
    ancestry: Ancestry,
    server: Server,
    grants: Grants,
    row_image: String,
    binlog: Status,
}

pub async fn describe(session: &mut Session, names: &[&Name]) -> Result<Vec<Result<SourceTable>>> {
    let tables = catalog::tables(session, names).await?;
    let facts = Facts {
        ancestry: Ancestry::load(session, names).await?,
        server: session.server.clone(),
        grants: Grants::read(session).await?,
        row_image: session.one("SELECT @@GLOBAL.binlog_row_image").await?,
        // If this fails, `settings::inspect` reports the cause.
        binlog: Status::read(session).await.unwrap_or_default(),
    };

    let mut described = Vec::new();
    for (&name, table) in names.iter().zip(tables) {
        let Some(table) = table else {
            described.push(Err(explain_missing(session, name, &facts.grants).await));
            continue;
        };
        described.push(source_table(name, &table, &facts));
    }
    Ok(described)
}

/// Finds out why the catalog does not list a table. The catalog hides one that the user has no privilege on.
async fn explain_missing(session: &mut Session, name: &Name, grants: &Grants) -> Problem {
    let probe = session.execute(&format!("SELECT 1 FROM {} LIMIT 0", qualified(name))).await;
    match probe.map_err(|error| explain(Side::Source, name, &error).reason) {
        Err(Reason::MissingPrivilege) => unreadable(name, grants),
        Ok(()) => Reason::CatalogChanged.at(name, "the source table was created a moment ago"),
        Err(Reason::SourceUnavailable) => session.unavailable("the connection was lost"),
        _ => Reason::TableNotFound.at(name, "the source has no such table"),
    }
}

fn source_table(name: &Name, table: &Table, facts: &Facts) -> Result<SourceTable> {
    check_supported(name, table)?;
    if table.columns.is_empty() {
        return Err(unreadable(name, &facts.grants));
    }
    let (key_index, key) = table.choose_key().unwrap_or_default();
    if table.unique_indexes.contains_key("PRIMARY") && key_index != "PRIMARY" {
        let detail = "the source table's primary key has a prefix of a column, or an ENUM or SET label that the catalog prints with a ?";
        return Err(Reason::NoUsableKey
            .at(name, detail)
            .fix("Give the table a primary key of whole, ordinary columns."));
    }
    let cascades = facts.ancestry.cascades(name, &facts.grants)?;
    for cascade in &cascades {
        check_logged(&cascade.parent, &facts.binlog)?;
    }
    check_logged(name, &facts.binlog)?;
    let describe_column = |found| column::describe(name, found, &facts.grants);
    Ok(SourceTable {
        name: name.clone(),
        dialect: DIALECT,
        id: 0,
        columns: table.columns.iter().map(describe_column).collect(),
        key,
        key_index,
        obstacles: Problems::default(),
        partial_rows: check_full_rows(name, facts).err(),
        uncopyable: check_may_lock(name, &facts.grants).err(),
        has_only_column_grants: false,
        partitioned: false,
        parts: Vec::new(),
        cascades,
        capture: Some(String::new()),
        withdrawn: false,
        server_version: 0,
        money_locale: None,
        storage: String::new(),
        estimated_rows: table.estimated_rows,
    })
}

/// Only an ordinary InnoDB table can be replicated.
fn check_supported(name: &Name, table: &Table) -> Result<()> {
    let unsupported = |detail: &str| Reason::Unsupported.at(name, detail);
    if name.is_reserved() {
        return Err(
            unsupported("the source table is one of Penstock's own tables").fix(REMOVE_ENTRY)
        );
    }
    let Some(engine) = &table.engine else {
        return Err(unsupported(
            "this is a view on the source, and the binlog has no changes for a view",
        )
        .fix("Replicate the tables that the view reads."));
    };
    if table.is_versioned {
        let detail = "the source table is system-versioned, so the binlog mixes old row versions with current rows";
        return Err(unsupported(detail).fix(REMOVE_ENTRY));
    }
    if engine != "InnoDB" {
        let detail = format!(
            "the source table uses the {engine} engine, which has no snapshots and no transactions"
        );
        let sql = format!("ALTER TABLE {} ENGINE = InnoDB;", qualified(name));
        return Err(unsupported(&detail).fix("Leave the table out.").or_risky_sql(
            Side::Source,
            BLOCKS_WRITES,
            sql,
        ));
    }
    Ok(())
}

fn check_logged(name: &Name, binlog: &Status) -> Result<()> {
    if binlog.logs(&name.schema) {
        return Ok(());
    }
    Err(Reason::SourceMisconfigured
        .at(name, "the source's binlog_do_db or binlog_ignore_db keeps this table's database out of the binlog")
        .fix("Change that option, and restart the server."))
}

/// This check matters only for a history or a table without a key.
fn check_full_rows(name: &Name, Facts { row_image, server, .. }: &Facts) -> Result<()> {
    if row_image == "FULL" {
        return Ok(());
    }
    let detail = format!(
        "a history, or a table without a key, needs whole old rows, but the source's binlog_row_image is {row_image}"
    );
    let problem = Reason::NoUsableKey.at(name, detail);
    Err(server.fix_by_setting(problem, Side::Source, "binlog_row_image", "FULL"))
}

/// This check matters only for a table without a key.
fn check_may_lock(name: &Name, grants: &Grants) -> Result<()> {
    if grants.include("LOCK TABLES", Some(&name.schema)) {
        return Ok(());
    }
    let sql = format!("GRANT LOCK TABLES ON {}.* TO {};", identifier(&name.schema), grants.account);
    Err(Reason::NoUsableKey
        .at(name, "the source table has no key, so copying it needs a brief table lock, but the user lacks LOCK TABLES")
        .fix_sql(Side::Source, sql))
}
