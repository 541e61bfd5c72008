//! Reads a table that has a history's columns, which a change log has too.

use std::pin::pin;
use std::time::Duration;

use futures::{Stream, TryStreamExt};
use tokio_postgres::types::ToSql;

use crate::model::changelog::{LogPosition, LogRow, PageSize};
use crate::model::{Name, Result};
use crate::postgres::connect::{Session, Settings};
use crate::postgres::sql::qualified;

pub const SETTINGS: Settings = &[
    ("application_name", "penstock reader"),
    ("default_transaction_read_only", "on"),
    ("lock_timeout", "2s"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "60s"),
    ("max_parallel_workers_per_gather", "0"),
];

pub const STAMP: &str = "(extract(epoch FROM committed_at) * 1000000)::bigint";

pub async fn stream<'s>(
    session: &'s Session,
    sql: &str,
    params: &[&(dyn ToSql + Sync)],
) -> Result<impl Stream<Item = Result<tokio_postgres::Row>> + use<'s>> {
    let rows = session
        .stream(sql, params.iter().copied())
        .await
        .map_err(|error| session.failure(&error))?;
    Ok(rows.map_err(|error| session.failure(&error)))
}

pub async fn rows(
    session: &Session,
    table: &Name,
    after: i64,
    size: PageSize,
) -> Result<Vec<LogRow>> {
    let sql = format!(
        "SELECT seq, coalesce({STAMP}, 0), coalesce(action, ''), coalesce(source_table, ''), key::text, record::text, changes::text
         FROM {} WHERE seq > $1 ORDER BY seq LIMIT $2",
        qualified(table)
    );
    let mut found = pin!(stream(session, &sql, &[&after, &size.rows]).await?);
    let (mut rows, mut bytes) = (Vec::new(), 0);
    while let Some(row) = found.try_next().await? {
        // The surplus is read too, or the statement would keep its snapshot until the next one.
        if bytes >= size.bytes {
            continue;
        }
        let row = LogRow {
            position: LogPosition { seq: row.get(0), stamp: row.get(1) },
            action: row.get(2),
            table: row.get(3),
            key: row.get(4),
            record: row.get(5),
            changes: row.get(6),
        };
        bytes += row.weight();
        rows.push(row);
    }
    Ok(rows)
}

pub async fn age_after(session: &Session, table: &Name, seq: i64) -> Result<Option<Duration>> {
    let sql = format!(
        "SELECT coalesce(extract(epoch FROM now() - committed_at), 0)::float8 FROM {} WHERE seq > $1 ORDER BY seq LIMIT 1",
        qualified(table)
    );
    let row = session.rows(&sql, &[&seq]).await?.pop();
    Ok(row.map(|row| Duration::try_from_secs_f64(row.get(0)).unwrap_or_default()))
}
