//! A read-only connection to a history table.

use std::time::Duration;

use penstock_crds::Reason;
use tokio::time::sleep;

use super::grants::Grants;
use super::session::Session;
use super::sql::qualified;
use super::url::Url;
use crate::config::Endpoint;
use crate::connector;
use crate::model::changelog::{LogPosition, LogRow, PageSize};
use crate::model::{Name, Result, Side};

const STAMP: &str = "COALESCE(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', committed_at), 0)";
/// MySQL has no notifications. A reader looks after each of these pauses, in milliseconds.
const PAUSES: [u64; 8] = [5, 10, 20, 40, 80, 160, 250, 250];

pub struct HistoryReader {
    session: Session,
    table: Name,
    cursors: Name,
}

impl HistoryReader {
    /// Returns whether the table exists. The server does not tell that to a user who may not read it.
    async fn check_grant(&mut self, table: &Name) -> Result<bool> {
        match self.session.execute(&format!("SELECT 1 FROM {} LIMIT 0", qualified(table))).await {
            Ok(()) => Ok(true),
            Err(mysql_async::Error::Server(error)) if matches!(error.code, 1049 | 1146) => {
                Ok(false)
            }
            Err(mysql_async::Error::Server(error)) if matches!(error.code, 1044 | 1142) => {
                let user = Grants::read(&mut self.session).await?.account;
                Err(Reason::MissingPrivilege
                    .at(
                        format!("target table {table}"),
                        format!("user {user} may not read it, or it does not exist"),
                    )
                    .fix_sql(
                        Side::Target,
                        format!("GRANT SELECT ON {} TO {user};", qualified(table)),
                    ))
            }
            Err(error) => Err(super::error::explain(Side::Target, table, &error)),
        }
    }
}

impl connector::HistoryReader for HistoryReader {
    async fn open(endpoint: &Endpoint, schema: Option<&str>, name: &str) -> Result<Option<Self>> {
        let url = Url::parse(endpoint)?;
        let mut session = Session::open(&url).await?;
        session
            .command("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            .await?;
        let table = session.server.stored(&Name::new(schema.unwrap_or(&url.database), name));
        let cursors = Name::new(&url.database, "_penstock_tables");
        let mut reader = Self { session, table: table.clone(), cursors: cursors.clone() };
        let exists = reader.check_grant(&table).await? && reader.check_grant(&cursors).await?;
        Ok(exists.then_some(reader))
    }

    fn name(&self) -> &Name {
        &self.table
    }

    async fn begin(&mut self) -> Result<()> {
        self.session.command("START TRANSACTION WITH CONSISTENT SNAPSHOT").await
    }

    async fn end(&mut self) -> Result<()> {
        self.session.command("ROLLBACK").await
    }

    async fn cursors(&mut self) -> Result<Vec<(String, String)>> {
        let sql = format!(
            "SELECT target, `cursor` FROM {} WHERE NOT retired AND INSTR(target, ?) = 1",
            qualified(&self.cursors)
        );
        self.session.rows(&sql, (format!("{} ", self.table),)).await
    }

    /// The driver reads a whole result at once, so the rows' sizes are read first.
    async fn rows(&mut self, after: i64, size: PageSize) -> Result<Vec<LogRow>> {
        let table = qualified(&self.table);
        let sql = format!(
            "SELECT seq, COALESCE(LENGTH(record), 0) + COALESCE(LENGTH(changes), 0) FROM {table} WHERE seq > ? ORDER BY seq LIMIT ?"
        );
        let sizes: Vec<(i64, usize)> = self.session.rows(&sql, (after, size.rows)).await?;
        let mut bytes = 0;
        let last = sizes.iter().find(|(_, length)| {
            bytes += length;
            bytes >= size.bytes
        });
        let Some((last, _)) = last.or(sizes.last()) else { return Ok(Vec::new()) };
        let sql = format!(
            "SELECT seq, {STAMP}, COALESCE(action, ''), COALESCE(source_table, ''), `key`, record, changes FROM {table} WHERE seq > ? AND seq <= ? ORDER BY seq"
        );
        let row = |(seq, stamp, action, table, key, record, changes)| LogRow {
            position: LogPosition { seq, stamp },
            action,
            table,
            key,
            record,
            changes,
        };
        Ok(self.session.rows(&sql, (after, last)).await?.into_iter().map(row).collect())
    }

    async fn last_up_to(&mut self, seq: i64) -> Result<Option<LogPosition>> {
        let sql = format!(
            "SELECT seq, {STAMP} FROM {} WHERE seq <= ? ORDER BY seq DESC LIMIT 1",
            qualified(&self.table)
        );
        Ok(self
            .session
            .rows(&sql, (seq,))
            .await?
            .pop()
            .map(|(seq, stamp)| LogPosition { seq, stamp }))
    }

    async fn age_after(&mut self, seq: i64) -> Result<Option<Duration>> {
        let sql = format!(
            "SELECT COALESCE(TIMESTAMPDIFF(MICROSECOND, committed_at, NOW(6)), 0) FROM {} WHERE seq > ? ORDER BY seq LIMIT 1",
            qualified(&self.table)
        );
        let age: Option<i64> = self.session.rows(&sql, (seq,)).await?.pop();
        Ok(age.map(|micros| Duration::from_micros(micros.max(0) as u64)))
    }

    async fn wait(&mut self, seq: i64) -> Result<()> {
        for pause in PAUSES {
            sleep(Duration::from_millis(pause)).await;
            if self.age_after(seq).await?.is_some() {
                break;
            }
        }
        Ok(())
    }
}
