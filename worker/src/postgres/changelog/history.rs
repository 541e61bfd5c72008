//! A read-only connection to a history table.

use std::time::Duration;

use penstock_crds::Reason;
use tokio::time::timeout;

use super::grants::check_grant;
use super::records::CHANNEL;
use super::table::{self, SETTINGS, STAMP};
use crate::config::Endpoint;
use crate::connector;
use crate::model::changelog::{LogPosition, LogRow, PageSize};
use crate::model::{Name, Result};
use crate::postgres::connect::{Server, Session};
use crate::postgres::sql::{join, qualified};

const CURSORS: &str = "_penstock_tables";
const MAX_WAIT: Duration = Duration::from_secs(1);

pub struct HistoryReader {
    session: Session,
    server: Server,
    table: Name,
}

/// The tables of this name, in any schema or in the given one.
async fn find(session: &Session, schema: Option<&str>, name: &str) -> Result<Vec<Name>> {
    let sql = "SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relname = $2 AND relkind IN ('r', 'p') AND (nspname = $1) IS NOT FALSE ORDER BY 1";
    let rows = session.rows(sql, &[&schema, &name]).await?;
    Ok(rows.iter().map(|row| Name::new(row.get::<_, String>(0), name)).collect())
}

impl connector::HistoryReader for HistoryReader {
    async fn open(endpoint: &Endpoint, schema: Option<&str>, name: &str) -> Result<Option<Self>> {
        let (server, session) = Server::find(endpoint, SETTINGS).await?;
        let mut found = find(&session, schema, name).await?;
        if found.len() > 1 {
            let detail = format!("the name fits {}", join(found.iter().map(Name::to_string), ", "));
            return Err(Reason::InvalidSpec
                .at(format!("log {name}"), detail)
                .fix("Write it as schema.name."));
        }
        let Some(table) = found.pop() else { return Ok(None) };
        check_grant(&session, server.user(), &table).await?;
        session.batch(&format!("LISTEN {CHANNEL}")).await?;
        Ok(Some(Self { session, server, table }))
    }

    fn name(&self) -> &Name {
        &self.table
    }

    async fn begin(&mut self) -> Result<()> {
        self.session.batch("BEGIN ISOLATION LEVEL REPEATABLE READ").await
    }

    async fn end(&mut self) -> Result<()> {
        self.session.batch("ROLLBACK").await
    }

    /// The pipeline's control tables may be in any schema. Those of other pipelines need not be readable.
    async fn cursors(&mut self) -> Result<Vec<(String, String)>> {
        let Self { session, server, table } = self;
        let (mut cursors, mut refusal) = (Vec::new(), None);
        for control in find(session, None, CURSORS).await? {
            if let Err(problem) = check_grant(session, server.user(), &control).await {
                refusal = refusal.filter(|_| control.schema != table.schema).or(Some(problem));
                continue;
            }
            let sql = format!(
                "SELECT target, cursor FROM {} WHERE NOT retired AND starts_with(target, $1 || ' ')",
                qualified(&control)
            );
            let rows = session.rows(&sql, &[&table.to_string()]).await?;
            cursors.extend(rows.iter().map(|row| (row.get(0), row.get(1))));
        }
        refusal.filter(|_| cursors.is_empty()).map_or(Ok(cursors), Err)
    }

    async fn rows(&mut self, after: i64, size: PageSize) -> Result<Vec<LogRow>> {
        table::rows(&self.session, &self.table, after, size).await
    }

    async fn last_up_to(&mut self, seq: i64) -> Result<Option<LogPosition>> {
        let sql = format!(
            "SELECT seq, coalesce({STAMP}, 0) FROM {} WHERE seq <= $1 ORDER BY seq DESC LIMIT 1",
            qualified(&self.table)
        );
        let row = self.session.rows(&sql, &[&seq]).await?.pop();
        Ok(row.map(|row| LogPosition { seq: row.get(0), stamp: row.get(1) }))
    }

    async fn age_after(&mut self, seq: i64) -> Result<Option<Duration>> {
        table::age_after(&self.session, &self.table, seq).await
    }

    async fn wait(&mut self, _: i64) -> Result<()> {
        let _ = timeout(MAX_WAIT, self.session.notified()).await;
        Ok(())
    }
}
