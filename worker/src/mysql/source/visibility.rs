//! Finds out which logged transactions a new snapshot sees, and waits for the others.
//!
//! A commit reaches the binlog, and so the stream, before other sessions can see it. A prepared XA
//! transaction can be in the binlog for a long time before it commits.

use std::time::Duration;

use mysql_async::Error;
use mysql_async::prelude::Queryable;
use penstock_crds::Reason;
use tokio::time::{Instant, sleep};

use super::binlog_status::{self, Status};
use super::connection::Connection;
use super::place::Place;
use super::transactions::TransactionSet;
use crate::model::{Result, Side};
use crate::mysql::error::{XA_REFUSED, explain};
use crate::mysql::session::Session;

const VISIBILITY_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns transactions that every new snapshot sees.
///
/// MySQL counts a transaction as executed only once it is visible. MariaDB counts it at once, and
/// reports what is visible only as a file and an offset, so this waits for that offset to catch up.
pub async fn visible(connection: &Connection) -> Result<TransactionSet> {
    if !connection.server.has_gtids {
        let end = binlog_status::end(&mut *connection.session().await).await?;
        wait_for_commits(connection, &end).await?;
        return binlog_status::with_gtids(&mut *connection.session().await, end).await;
    }
    let head = binlog_status::head(&mut *connection.session().await).await?;
    if connection.server.is_mariadb {
        let end = Status::read(&mut *connection.session().await).await?;
        poll_until(async || snapshots_reach(connection, &end).await).await?;
    }
    Ok(head)
}

/// Like [`visible`], but first waits for every transaction that is in the binlog by now.
pub async fn settled(connection: &Connection) -> Result<TransactionSet> {
    if connection.server.has_gtids && !connection.server.is_mariadb {
        let end = binlog_status::end(&mut *connection.session().await).await?;
        wait_for_commits(connection, &end).await?;
    }
    visible(connection).await
}

/// Waits until the transactions before `end` are visible, on a MySQL server.
///
/// Without GTIDs, the server tells only how many logged transactions are not visible yet, and on a busy server that
/// is seldom zero. But transactions become visible in the order of the binlog. So it is enough that the
/// number is no greater than that of the transactions after `end`. Each time that the file is seen to have
/// grown, there is at least one more of those.
async fn wait_for_commits(connection: &Connection, end: &Place) -> Result<()> {
    let mut last_end = end.clone();
    let mut later_transactions = 0;
    poll_until(async || {
        loop {
            let session = &mut *connection.session().await;
            let Commits { invisible, are_ordered } = Commits::read(session).await?;
            if invisible <= later_transactions {
                return Ok(true);
            }
            let earlier_end = std::mem::replace(&mut last_end, binlog_status::end(session).await?);
            let has_grown =
                last_end.file == earlier_end.file && last_end.offset > earlier_end.offset;
            if !has_grown || !are_ordered {
                return Ok(false);
            }
            later_transactions += 1;
        }
    })
    .await
}

struct Commits {
    /// The transactions that are logged and not yet visible. On a replica, those being applied count too.
    invisible: usize,
    are_ordered: bool,
}

impl Commits {
    async fn read(session: &mut Session) -> Result<Self> {
        // The count is global, but SHOW GLOBAL STATUS would also add up the counters of every session.
        let sql = "SHOW SESSION STATUS LIKE 'Ongoing\\_anonymous\\_transaction\\_count'";
        let (_, anonymous): (String, usize) = session.one(sql).await?;
        let sql = "SELECT @@GLOBAL.gtid_owned, @@GLOBAL.binlog_order_commits + 0";
        let (owned, are_ordered): (String, bool) = session.one(sql).await?;
        // Each GTID is followed by a # and the thread that is committing it.
        Ok(Self { invisible: anonymous + owned.matches('#').count(), are_ordered })
    }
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

/// Returns the ids of the prepared XA transactions, in the form that the binlog uses. Returns `None` if the
/// user lacks XA_RECOVER_ADMIN.
pub async fn prepared_ids(connection: &Connection) -> Result<Option<Vec<String>>> {
    let session = &mut *connection.session().await;
    let listed = session.thread.watch(session.connection.query("XA RECOVER")).await;
    let rows: Vec<(i64, usize, usize, Vec<u8>)> = match listed {
        Err(Error::Server(error)) if error.code == XA_REFUSED => return Ok(None),
        listed => listed.map_err(|error| explain(Side::Source, &connection.url.label, &error))?,
    };
    let mut ids = Vec::new();
    for (format, global_length, _, data) in rows {
        let (global, branch) = data.split_at(global_length.min(data.len()));
        ids.push(format!("X'{}',X'{}',{format}", hex::encode(global), hex::encode(branch)));
    }
    Ok(Some(ids))
}

/// Waits until snapshots see all that the stream has read. It skipped the tables that it did not have yet.
pub async fn wait_for_streamed(connection: &Connection) -> Result<()> {
    let Some(streamed) = connection.streamed.borrow().clone() else { return Ok(()) };
    poll_until(async || Ok(visible(connection).await?.covers(&streamed))).await
}

/// Waits until the XA transactions that are prepared now have ended. Their rows come before the
/// stream's starting position, so only the copy can pick them up. If the user may not list them, the
/// decoder has the table resynced when one of them commits.
pub async fn wait_for_prepared(connection: &Connection) -> Result<()> {
    let mut waiting = prepared_ids(connection).await?.unwrap_or_default();
    for attempt in 1u64.. {
        let Some(id) = waiting.first() else { break };
        if attempt % 100 == 10 {
            tracing::warn!(
                "copying waits for the prepared XA transaction {id} on the source to commit or roll back"
            );
        }
        sleep(Duration::from_millis(20 * attempt.min(25))).await;
        let still_prepared = prepared_ids(connection).await?.unwrap_or_default();
        waiting.retain(|id| still_prepared.contains(id));
    }
    Ok(())
}
