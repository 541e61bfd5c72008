//! Finds out which logged transactions a new snapshot sees, and waits for the others.
//!
//! A commit reaches the binlog, and so the stream, before other sessions can see it. A prepared XA
//! transaction can be in the binlog for a long time before it commits.

use std::time::Duration;

use penstock_crds::Reason;
use tokio::time::{Instant, sleep};

use super::binlog_status::{self, Status};
use super::connection::Connection;
use super::gtid::Gtids;
use crate::model::Result;

const VISIBILITY_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns transactions that every new snapshot sees.
///
/// MySQL counts a transaction as executed only once it is visible. MariaDB counts it at once, and
/// reports what is visible only as a file and an offset, so this waits for that offset to catch up.
pub async fn visible(connection: &Connection) -> Result<Gtids> {
    let head = binlog_status::head(&mut *connection.session().await).await?;
    if connection.server.is_mariadb {
        let end = Status::read(&mut *connection.session().await).await?;
        poll_until(async || snapshots_reach(connection, &end).await).await?;
    }
    Ok(head)
}

async fn snapshots_reach(connection: &Connection, end: &Status) -> Result<bool> {
    let sql = "SHOW SESSION STATUS LIKE 'binlog\\_snapshot\\_%'";
    let variables: Vec<(String, String)> = connection.session().await.query(sql).await?;
    let [(_, file), (_, offset)] = &variables[..] else { return Ok(false) };
    // A file's name ends in its number, so a longer name is a later file.
    let reached = (file.len(), file, offset.parse().unwrap_or(0));
    Ok(reached >= (end.newest_file.len(), &end.newest_file, end.file_length))
}

/// Calls `is_visible`, at growing intervals, until it returns true or the timeout passes.
pub async fn poll_until(mut is_visible: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_visible().await? {
        if started.elapsed() > VISIBILITY_TIMEOUT {
            let detail = "the transaction is in the binlog but not yet visible to other sessions, as happens while it waits for a semi-synchronous replica";
            return Err(Reason::Blocked.at("a source transaction", detail));
        }
        sleep(started.elapsed().min(Duration::from_millis(400)) / 4).await;
    }
    Ok(())
}

/// Returns the ids of the prepared XA transactions, in the form that the binlog uses.
pub async fn prepared_ids(connection: &Connection) -> Result<Vec<String>> {
    let rows: Vec<(i64, usize, usize, Vec<u8>)> =
        connection.session().await.query("XA RECOVER").await?;
    let mut ids = Vec::new();
    for (format, global_length, _, data) in rows {
        let (global, branch) = data.split_at(global_length.min(data.len()));
        ids.push(format!("X'{}',X'{}',{format}", hex::encode(global), hex::encode(branch)));
    }
    Ok(ids)
}

/// Waits until snapshots see all that the stream has read. It skipped the tables that it did not have yet.
pub async fn wait_for_streamed(connection: &Connection) -> Result<()> {
    let Some(streamed) = connection.streamed.borrow().clone() else { return Ok(()) };
    poll_until(async || Ok(visible(connection).await?.covers(&streamed))).await
}

/// Waits until the XA transactions that are prepared now have ended. Their rows come before the
/// stream's starting position, so only the copy can pick them up.
pub async fn wait_for_prepared(connection: &Connection) -> Result<()> {
    let mut waiting = prepared_ids(connection).await?;
    for attempt in 1u64.. {
        let Some(id) = waiting.first() else { break };
        if attempt % 100 == 10 {
            tracing::warn!(
                "copying waits for the prepared XA transaction {id} on the source to commit or roll back"
            );
        }
        sleep(Duration::from_millis(20 * attempt.min(25))).await;
        let still_prepared = prepared_ids(connection).await?;
        waiting.retain(|id| still_prepared.contains(id));
    }
    Ok(())
}
