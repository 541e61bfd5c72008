//! Asks the source where its binlog ends, and which transactions it has purged.

use mysql_async::Row;

use super::gtid::Gtids;
use super::position::Position;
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
        let has_new_syntax =
            !session.server.is_mariadb && session.connection.server_version() >= (8, 2, 0);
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
pub async fn head(session: &mut Session) -> Result<Gtids> {
    // MariaDB's gtid_current_pos will not do, because it can name a transaction that is not in the binlog.
    let variable = if session.server.is_mariadb { "gtid_binlog_pos" } else { "gtid_executed" };
    let text = session.one(&format!("SELECT @@GLOBAL.{variable}")).await?;
    parse_set(session, text)
}

/// Whether the binlog still has every transaction after `position`.
pub async fn is_retained(session: &mut Session, position: &Position) -> Result<bool> {
    Ok(position.start().covers(&purged(session).await?))
}

async fn purged(session: &mut Session) -> Result<Gtids> {
    let text = if session.server.is_mariadb {
        // MariaDB has no variable for this, so ask for the position at the start of the oldest file.
        let files: Vec<Row> = session.query("SHOW BINARY LOGS").await?;
        let oldest = files.first().and_then(|file| file.get::<String, _>(0));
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
