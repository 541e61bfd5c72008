//! Searches the binlog, on a separate connection, for facts that the catalog does not have.

use std::time::Instant;

use penstock_crds::state::TableEdit;

use super::dump::Dump;
use super::event::{self, Event};
use super::statement::Statement;
use crate::model::{Plan, Result, random_token};
use crate::mysql::session::Session;
use crate::mysql::source::binlog_status;
use crate::mysql::source::gtid::Gtids;
use crate::mysql::source::position::Position;

/// The server id is random, so that a search disconnects neither a running worker nor another search.
async fn open(session: Session, from: &Gtids) -> Result<Dump> {
    Dump::open(session, Dump::server_id(&random_token()), from).await
}

/// Returns when the first transaction after `from` committed. Such a transaction must exist.
pub async fn next_commit(session: Session, from: &Gtids) -> Result<Instant> {
    let mut dump = open(session, from).await?;
    loop {
        if let Ok(Event::Begin { micros, .. }) = event::parse(&dump.next().await?) {
            return Ok(dump.clock()(micros));
        }
    }
}

/// Returns what ALTER TABLE did to each table after that table's position. The catalog cannot
/// tell a renamed column from a new one, and a rename must not get an excluded column replicated.
pub async fn edits(
    mut session: Session,
    tables: &[(&Plan, Position)],
    from: &Position,
) -> Result<Vec<Vec<TableEdit>>> {
    let head = binlog_status::head(&mut session).await?;
    let server = session.server.clone();
    let mut edits = vec![Vec::new(); tables.len()];
    let mut read = from.seen.clone();
    if read.covers(&head) {
        return Ok(edits);
    }
    let mut dump = open(session, &read).await?;
    let mut current = None;
    loop {
        // An event that cannot be parsed is skipped: it renames nothing, and a resync must get past it.
        match (event::parse(&dump.next().await?), &current) {
            (Ok(Event::Harmless | Event::Resumed), _) => continue,
            (Ok(Event::Begin { gtid, .. }), _) => {
                read.insert(&gtid);
                current = Some(gtid);
                continue;
            }
            (Ok(Event::Query(query)), Some(gtid)) => {
                let statement = Statement::new(query, &server);
                for ((plan, known), edits) in tables.iter().zip(&mut edits) {
                    if !known.seen.contains(gtid)
                        && let Some(altered) = statement.clauses_for(&plan.source.name)
                    {
                        edits.extend(super::edits::of(altered, plan));
                    }
                }
            }
            _ => {}
        }
        if read.covers(&head) {
            return Ok(edits);
        }
    }
}
