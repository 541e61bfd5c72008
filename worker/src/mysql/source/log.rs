//! What the server says of its binary log: where it ends, what snapshots see, and what is gone.

use std::time::Duration;

use mysql_async::Row;
use penstock_crds::Reason;
use tokio::time::{Instant, sleep};

use super::Link;
use super::gtid::Gtids;
use super::position::Position;
use crate::model::Result;
use crate::mysql::session::Session;

const PATIENCE: Duration = Duration::from_secs(60);

fn set(session: &Session, text: Option<String>) -> Result<Gtids> {
    let set = text.and_then(|text| Gtids::parse(&text, session.server.is_mariadb));
    set.ok_or_else(|| session.unavailable("it gave no GTID set that can be read"))
}

pub async fn head(session: &mut Session) -> Result<Gtids> {
    // MariaDB's gtid_current_pos can name a transaction that is not in the log.
    let variable = if session.server.is_mariadb { "gtid_binlog_pos" } else { "gtid_executed" };
    let text = session.one(&format!("SELECT @@GLOBAL.{variable}")).await?;
    set(session, text)
}

/// The newest file, its length, and the databases that are logged or ignored.
pub async fn status(session: &mut Session) -> Result<(String, u64, String, String)> {
    let renamed = !session.server.is_mariadb && session.connection.server_version() >= (8, 2, 0);
    let row: Row =
        session.one(if renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }).await?;
    let text = |at| row.get(at).unwrap_or_default();
    Ok((text(0), row.get(1).unwrap_or_default(), text(2), text(3)))
}

async fn purged(session: &mut Session) -> Result<Gtids> {
    let text = if session.server.is_mariadb {
        let files: Vec<Row> = session.query("SHOW BINARY LOGS").await?;
        let oldest = files.first().and_then(|file| file.get::<String, _>(0));
        session.rows("SELECT BINLOG_GTID_POS(?, 4)", (oldest,)).await?.pop().flatten()
    } else {
        session.one("SELECT @@GLOBAL.gtid_purged").await?
    };
    set(session, text)
}

pub async fn is_kept(session: &mut Session, position: &Position) -> Result<bool> {
    Ok(position.start().covers(&purged(session).await?))
}

/// Any MariaDB server with a higher number would cover a position, so its servers are looked up too.
async fn has_logged(session: &mut Session, gtids: &Gtids) -> Result<bool> {
    let Gtids::Mariadb(domains) = gtids else { return Ok(head(session).await?.covers(gtids)) };
    if !session.server.is_mariadb {
        return Ok(false);
    }
    let state: String = session.one("SELECT @@GLOBAL.gtid_binlog_state").await?;
    Ok(domains.iter().all(|(domain, (server, number))| {
        let prefix = format!("{domain}-{server}-");
        let mut newest =
            state.split(',').filter_map(|gtid| gtid.strip_prefix(&prefix)?.parse().ok());
        newest.any(|newest: u64| newest >= *number)
    }))
}

/// Whether it is a replica that has not been promoted: it is applying, or is stopped and read-only.
async fn is_following(session: &mut Session) -> Result<bool> {
    let is_read_only: bool = session.one("SELECT @@GLOBAL.read_only + 0").await?;
    if session.server.is_mariadb {
        let running: Vec<(String, String)> =
            session.query("SHOW GLOBAL STATUS LIKE 'Slaves\\_running'").await?;
        let has_followed: bool = session.one("SELECT @@GLOBAL.gtid_slave_pos <> ''").await?;
        return Ok(running.iter().any(|(_, count)| count != "0") || has_followed && is_read_only);
    }
    let renamed = session.connection.server_version() >= (8, 0, 22);
    let (sql, column) = match renamed {
        true => ("SHOW REPLICA STATUS", "Replica_SQL_Running"),
        false => ("SHOW SLAVE STATUS", "Slave_SQL_Running"),
    };
    let channels: Vec<Row> = session.query(sql).await?;
    Ok(channels
        .iter()
        .any(|channel| is_read_only || channel.get::<String, _>(column).as_deref() == Some("Yes")))
}

pub async fn check_continuity(
    session: &mut Session,
    position: &Position,
    horizon: &Position,
) -> Result<()> {
    let gap = if !has_logged(session, &position.seen).await?
        || !has_logged(session, &horizon.seen).await?
    {
        if is_following(session).await? {
            let detail =
                "the source is a replica, and has yet to apply transactions that the target has";
            return Err(Reason::SourceBehind.at("the binary log position", detail));
        }
        "the source lacks transactions that the target has, so it is another server, or was restored or promoted"
    } else if !is_kept(session, position).await? {
        "the source has purged log that it needs"
    } else {
        return Ok(());
    };
    Err(Reason::PositionLost.at("the binary log position", gap))
}

/// Transactions that every new snapshot sees.
///
/// A commit reaches the log, and so the stream, before other sessions can see it. MySQL counts it as
/// executed only then. MariaDB counts it at once, and tells apart what is visible only by offset.
pub async fn visible(link: &Link) -> Result<Gtids> {
    let head = head(&mut *link.session().await).await?;
    if link.server.is_mariadb {
        let (file, length, ..) = status(&mut *link.session().await).await?;
        await_commit(async || {
            let sql = "SHOW SESSION STATUS LIKE 'binlog\\_snapshot\\_%'";
            let seen: Vec<(String, String)> = link.session().await.query(sql).await?;
            let [(_, seen_file), (_, offset)] = &seen[..] else { return Ok(false) };
            let seen = (seen_file.len(), seen_file, offset.parse().unwrap_or(0));
            Ok(seen >= (file.len(), &file, length))
        })
        .await?;
    }
    Ok(head)
}

/// Asks until the answer is yes.
pub async fn await_commit(mut is_visible: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_visible().await? {
        if started.elapsed() > PATIENCE {
            let detail =
                "it is logged but not yet visible, as when it waits for a semi-synchronous replica";
            return Err(Reason::Blocked.at("a source transaction", detail));
        }
        sleep(started.elapsed().min(Duration::from_millis(400)) / 4).await;
    }
    Ok(())
}

/// The ids of the prepared XA transactions, as the log writes them.
pub async fn prepared(link: &Link) -> Result<Vec<String>> {
    let rows: Vec<(i64, usize, usize, Vec<u8>)> = link.session().await.query("XA RECOVER").await?;
    let id = |(format, length, _, data): (i64, usize, usize, Vec<u8>)| {
        let (global, branch) = data.split_at(length.min(data.len()));
        format!("X'{}',X'{}',{format}", hex::encode(global), hex::encode(branch))
    };
    Ok(rows.into_iter().map(id).collect())
}

/// The rows of a transaction that is prepared now are behind the stream, so the copy has to see them.
pub async fn outwait_prepared(link: &Link) -> Result<()> {
    let mut waiting = prepared(link).await?;
    for attempt in 1u64.. {
        let Some(id) = waiting.first() else { break };
        if attempt % 100 == 10 {
            tracing::warn!("sweeps wait for the prepared XA transaction {id}");
        }
        sleep(Duration::from_millis(20 * attempt.min(25))).await;
        let now = prepared(link).await?;
        waiting.retain(|id| now.contains(id));
    }
    Ok(())
}
