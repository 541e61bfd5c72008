//! Searches the binlog, on a separate connection, for facts that the catalog does not have.

use std::time::Instant;

use penstock_crds::state::TableEdit;

use super::column_changes::ColumnChanges;
use super::column_names::{NamesRequest, TableNames};
use super::dump::Dump;
use super::event::{self, Event};
use super::statement::Statement;
use crate::model::{Name, Plan, Result, random_token};
use crate::mysql::catalog;
use crate::mysql::session::Session;
use crate::mysql::source::connection::Connection;
use crate::mysql::source::position::Position;
use crate::mysql::source::transactions::{TransactionId, TransactionSet};
use crate::mysql::source::{binlog_status, visibility};
use crate::mysql::sql::qualified;

/// The server id is random, so that a search disconnects neither a running worker nor another search.
async fn open(session: Session, from: &TransactionSet) -> Result<Dump> {
    Dump::open(session, Dump::server_id(&random_token()), from).await
}

/// Fails if the file that `from` names is another than the one in which `from` was taken.
pub async fn check_file(session: Session, from: &TransactionSet) -> Result<()> {
    let mut dump = open(session, from).await?;
    // The server sends the file's name, and then the file's description, which the dump checks.
    dump.next().await?;
    dump.next().await.map(drop)
}

/// Returns when the first transaction after `from` committed, or now if there is none before `until`.
pub async fn next_commit(
    session: Session,
    from: &TransactionSet,
    until: &TransactionSet,
) -> Result<Instant> {
    let mut dump = open(session, from).await?;
    let mut read = from.clone();
    while !read.covers(until) {
        let received = dump.next().await?;
        if let Ok(Event::Begin { micros, .. }) = event::parse(&received) {
            return Ok(dump.clock()(micros));
        }
        read.extend_to(received.end.as_ref());
    }
    Ok(Instant::now())
}

/// Returns what ALTER TABLE did to each table after that table's position. The catalog cannot
/// tell a renamed column from a new one, and a rename must not get an excluded column replicated.
pub async fn edits(
    mut session: Session,
    tables: &[(&Plan, Position)],
    from: &Position,
) -> Result<Vec<Vec<TableEdit>>> {
    let head = binlog_status::head(&mut session).await?;
    let mut edits = vec![Vec::new(); tables.len()];
    for_each_statement(session, &from.seen, &head, |transaction, statement| {
        for ((plan, known), edits) in tables.iter().zip(&mut edits) {
            if !known.seen.contains(transaction)
                && let Some(altered) = statement.clauses_for(&plan.source.name)
            {
                edits.extend(super::edits::of(altered, plan));
            }
        }
    })
    .await?;
    Ok(edits)
}

/// Works out the tables' column names at the stream's position, from the catalog and the DDL in between.
/// A table that is altered just while the catalog is read is left out, and will be asked for again.
pub async fn column_names(
    connection: &Connection,
    request: &NamesRequest,
) -> Result<Vec<(Name, TableNames)>> {
    let NamesRequest { tables, read, open } = request;
    let before = visibility::settled(connection).await?;
    let mut session = connection.new_session().await?;
    let in_catalog = catalog::column_names(&mut session, &Vec::from_iter(tables)).await?;
    for (table, _) in tables.iter().zip(&in_catalog).filter(|(_, names)| names.is_empty()) {
        // MariaDB's catalog lacks a table for a moment while it is altered. This waits until that DDL is logged,
        // and fails if the table is really gone.
        let _ = session.execute(&format!("SELECT 1 FROM {} LIMIT 0", qualified(table))).await;
    }
    let after = visibility::settled(connection).await?;

    let mut ahead = vec![Vec::new(); tables.len()];
    for_each_statement(session, read, &after, |transaction, statement| {
        // The stream has passed any DDL of its open transaction, such as a CREATE TABLE ... SELECT.
        if transaction == open {
            return;
        }
        for (table, ahead) in tables.iter().zip(&mut ahead) {
            ahead.extend(
                ColumnChanges::of(statement, table).map(|changes| (transaction.clone(), changes)),
            );
        }
    })
    .await?;

    let mut found = Vec::new();
    for ((table, names), ahead) in tables.iter().zip(in_catalog).zip(ahead) {
        if ahead.iter().all(|(transaction, _)| before.contains(transaction)) {
            found.push((table.clone(), TableNames::new(names, after.clone(), ahead)));
        }
    }
    Ok(found)
}

/// Calls `each` with the statements of the transactions that are in `until` but not in `from`.
async fn for_each_statement(
    session: Session,
    from: &TransactionSet,
    until: &TransactionSet,
    mut each: impl FnMut(&TransactionId, &Statement),
) -> Result<()> {
    if from.covers(until) {
        return Ok(());
    }
    let server = session.server.clone();
    let mut dump = open(session, from).await?;
    let mut read = from.clone();
    let mut current = None;
    // A transaction counts as read from its first event, but its DDL comes only in a later one.
    let mut has_just_begun = false;
    while has_just_begun || !read.covers(until) {
        let received = dump.next().await?;
        // An event that cannot be parsed is skipped: it alters nothing, and a resync must get past it.
        match (event::parse(&received), &current) {
            (Ok(Event::Harmless | Event::Resumed), _) => {}
            (Ok(Event::Begin { id, .. }), _) => {
                read.insert(&id);
                current = Some(id);
                has_just_begun = true;
            }
            (Ok(Event::Query(query)), Some(id)) if !query.is_framing() => {
                each(id, &Statement::new(query, &server));
                has_just_begun = false;
            }
            _ => has_just_begun = false,
        }
        read.extend_to(received.end.as_ref());
    }
    Ok(())
}
