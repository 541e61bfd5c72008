//! Reads the log beside the stream, for what only it can tell.

use std::time::Instant;

use super::event::{self, Event};
use super::statement::Statement;
use super::{Dump, clauses};
use crate::model::{Name, Renames, Result, random_token};
use crate::mysql::session::Session;
use crate::mysql::source::gtid::Gtids;
use crate::mysql::source::log;
use crate::mysql::source::position::Position;

/// It must not evict a running worker's reader, or another search.
async fn open(session: Session, from: &Gtids) -> Result<Dump> {
    Dump::open(session, Dump::server_id(&random_token()), from).await
}

/// When the first transaction after `from` committed. There has to be one.
pub async fn next_commit(session: Session, from: &Gtids) -> Result<Instant> {
    let mut dump = open(session, from).await?;
    loop {
        if let Ok(Event::Begin { micros, .. }) = event::parse(&dump.next().await?) {
            return Ok(dump.clock()(micros));
        }
    }
}

/// The catalog cannot tell a renamed column from a new one, and an excluded column must not come
/// into the selection that way.
pub async fn renames(
    mut session: Session,
    tables: &[(&Name, Position)],
    from: &Position,
) -> Result<Vec<Renames>> {
    let (head, server) = (log::head(&mut session).await?, session.server.clone());
    let (mut renames, mut read) = (vec![Renames::default(); tables.len()], from.seen.clone());
    if read.covers(&head) {
        return Ok(renames);
    }
    let mut dump = open(session, &read).await?;
    let mut current = None;
    loop {
        // An event that the stream would stop at renames nothing, and a resync has to get past it.
        match (event::parse(&dump.next().await?), &current) {
            (Ok(Event::Harmless | Event::Resumed), _) => continue,
            (Ok(Event::Begin { gtid, .. }), _) => {
                read.insert(current.insert(gtid));
                continue;
            }
            (Ok(Event::Query(query)), Some(gtid)) => {
                let statement = Statement::new(query, &server);
                for ((table, known), renames) in tables.iter().zip(&mut renames) {
                    if let Some(altered) =
                        statement.clauses_for(table).filter(|_| !known.seen.contains(gtid))
                    {
                        renames.push(&clauses::renames(altered));
                    }
                }
            }
            _ => {}
        }
        if read.covers(&head) {
            return Ok(renames);
        }
    }
}
