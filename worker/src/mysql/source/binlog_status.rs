//! Asks the source where its binlog ends, and which transactions it has purged.

use mysql_async::Row;
use penstock_crds::Reason;

use super::gtid::Gtids;
use super::place::Place;
use super::position::Position;
use super::transactions::TransactionSet;
use crate::model::Result;
use crate::mysql::session::Session;

/// The result of `SHOW BINARY LOG STATUS`.
#[derive(Default)]
pub struct Status {
    pub newest_file: String,
    pub file_length: u64,
    /// These two options are lists with commas.
    binlog_do_db: String,
    binlog_ignore_db: String,
}

impl Status {
    pub async fn read(session: &mut Session) -> Result<Self> {
        let has_new_syntax = !session.server.is_mariadb && session.server.version >= (8, 2, 0);
        let sql = if has_new_syntax { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        let row: Row = session.one(sql).await?;
        Ok(Self {
            newest_file: row.get(0).unwrap_or_default(),
            file_length: row.get(1).unwrap_or_default(),
            binlog_do_db: row.get(2).unwrap_or_default(),
            binlog_ignore_db: row.get(3).unwrap_or_default(),
        })
    }

    pub fn filters_databases(&self) -> bool {
        !self.binlog_do_db.is_empty() || !self.binlog_ignore_db.is_empty()
    }

    /// Whether changes in `database` are written to the binlog.
    pub fn logs(&self, database: &str) -> bool {
        let is_in = |list: &str| list.split(',').any(|listed| listed == database);
        !is_in(&self.binlog_ignore_db)
            && (self.binlog_do_db.is_empty() || is_in(&self.binlog_do_db))
    }
}

/// Returns every transaction that the source has logged so far.
pub async fn head(session: &mut Session) -> Result<TransactionSet> {
    if !session.server.has_gtids {
        let end = end(session).await?;
        return with_gtids(session, end).await;
    }
    // MariaDB's gtid_current_pos will not do, because it can name a transaction that is not in the binlog.
    let variable = if session.server.is_mariadb { "gtid_binlog_pos" } else { "gtid_executed" };
    let text = session.one(&format!("SELECT @@GLOBAL.{variable}")).await?;
    Ok(TransactionSet { gtids: parse_set(session, text)?, anonymous_before: None })
}

/// Returns the end of the newest file.
pub async fn end(session: &mut Session) -> Result<Place> {
    let Status { newest_file, file_length, .. } = Status::read(session).await?;
    Place::new(&session.server.uuid, &newest_file, None, file_length)
        .ok_or_else(|| session.unavailable("the server did not name its newest binlog file"))
}

/// Returns the anonymous transactions before `end`, together with all that have a GTID.
pub async fn with_gtids(session: &mut Session, end: Place) -> Result<TransactionSet> {
    let sql = "SELECT @@GLOBAL.gtid_mode = 'ON', @@GLOBAL.gtid_executed";
    let (has_gtids, text): (bool, _) = session.one(sql).await?;
    if has_gtids {
        // The worker connects again, and then moves its position over to GTIDs.
        return Err(Reason::CatalogChanged.at("the source", "GTIDs were turned on"));
    }
    Ok(TransactionSet { gtids: parse_set(session, text)?, anonymous_before: Some(end) })
}

/// Returns the name and the length of each binlog file, oldest first.
pub async fn files(session: &mut Session) -> Result<Vec<(String, u64)>> {
    let rows: Vec<Row> = session.query("SHOW BINARY LOGS").await?;
    Ok(rows.iter().filter_map(|row| row.get(0).zip(row.get(1))).collect())
}

/// Whether the binlog still has every transaction after `position`.
pub async fn is_retained(session: &mut Session, position: &Position) -> Result<bool> {
    let TransactionSet { gtids, anonymous_before } = position.start();
    match anonymous_before {
        Some(place) => Ok(place.file.server == session.server.uuid
            && files(session).await?.iter().any(|(name, _)| *name == place.file.name)),
        None => Ok(gtids.covers(&purged(session).await?)),
    }
}

async fn purged(session: &mut Session) -> Result<Gtids> {
    let text = if session.server.is_mariadb {
        // MariaDB has no variable for this, so ask for the position at the start of the oldest file.
        let oldest = files(session).await?.into_iter().next().map(|(name, _)| name);
        session.rows("SELECT BINLOG_GTID_POS(?, 4)", (oldest,)).await?.pop().flatten()
    } else {
        session.one("SELECT @@GLOBAL.gtid_purged").await?
    };
    parse_set(session, text)
}

fn parse_set(session: &Session, text: Option<String>) -> Result<Gtids> {
    let set = text.and_then(|text| Gtids::parse(&text, session.server.is_mariadb));
    set.ok_or_else(|| session.unavailable("the server did not return a readable GTID set"))
}
