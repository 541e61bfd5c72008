//! Checks that the source's binlog can continue from the position in the target's checkpoint.

use mysql_async::Row;
use penstock_crds::Reason;

use super::connection::Connection;
use super::gtid::Gtids;
use super::place::Place;
use super::position::Position;
use super::{binlog, binlog_status};
use crate::model::Result;
use crate::mysql::session::Session;

const OBJECT: &str = "the binlog position";

pub async fn check(connection: &Connection, position: &Position, horizon: &Position) -> Result<()> {
    check_catalog(&mut *connection.session().await, position, horizon).await?;
    // A stream would notice if the files were replaced, so one look for each connection is enough.
    if position.start().anonymous_before.is_some() && !connection.has_checked_file.get() {
        binlog::check_file(connection.new_session().await?, position.start()).await?;
        connection.has_checked_file.set(true);
    }
    Ok(())
}

async fn check_catalog(
    session: &mut Session,
    position: &Position,
    horizon: &Position,
) -> Result<()> {
    match &position.seen.anonymous_before {
        Some(place) => {
            for place in [place].into_iter().chain(&horizon.seen.anonymous_before) {
                check_place(session, place).await?;
            }
        }
        None if !session.server.has_gtids => {
            let detail = "the position is a GTID set, but the source's gtid_mode is not ON";
            return Err(Reason::PositionLost.at(OBJECT, detail));
        }
        None => {}
    }
    if !has_logged(session, &position.seen.gtids).await?
        || !has_logged(session, &horizon.seen.gtids).await?
    {
        if is_replica(session).await? {
            let detail = "the source is a replica, and has not yet applied some transactions that the target already has";
            return Err(Reason::SourceBehind.at(OBJECT, detail));
        }
        let detail = "the source lacks transactions that the target has, so the source is another server, or was restored or promoted";
        return Err(Reason::PositionLost.at(OBJECT, detail));
    }
    if !binlog_status::is_retained(session, position).await? {
        let detail = "the source has purged binlog files that the pipeline still needs";
        return Err(Reason::PositionLost.at(OBJECT, detail));
    }
    Ok(())
}

/// Fails unless this server has written its binlog as far as `place`.
async fn check_place(session: &mut Session, place: &Place) -> Result<()> {
    if place.file.server != session.server.uuid {
        let detail = "the source is another server, and without GTIDs a position holds only on the server that wrote it";
        return Err(Reason::PositionLost.at(OBJECT, detail));
    }
    let files = binlog_status::files(session).await?;
    let is_cut_short =
        files.iter().any(|(name, length)| *name == place.file.name && *length < place.offset);
    if is_cut_short || !binlog_status::end(session).await?.reaches(place) {
        let detail = "the source's binlog lacks transactions that the target has, so the source was restored, or its binlog was reset";
        return Err(Reason::PositionLost.at(OBJECT, detail));
    }
    Ok(())
}

/// Whether the source has logged all of `gtids`.
async fn has_logged(session: &mut Session, gtids: &Gtids) -> Result<bool> {
    let Gtids::Mariadb(domains) = gtids else {
        return Ok(binlog_status::head(session).await?.gtids.covers(gtids));
    };
    if !session.server.is_mariadb {
        return Ok(false);
    }
    // On MariaDB, a higher number from an unrelated server would also cover the position. This variable
    // has the newest GTID of each server, so the server id can be checked too.
    let state: String = session.one("SELECT @@GLOBAL.gtid_binlog_state").await?;
    Ok(domains.iter().all(|(domain, (server, number))| {
        let prefix = format!("{domain}-{server}-");
        let mut newest =
            state.split(',').filter_map(|gtid| gtid.strip_prefix(&prefix)?.parse().ok());
        newest.any(|newest: u64| newest >= *number)
    }))
}

/// Whether the source is a replica that has not been promoted. Such a replica is either applying
/// transactions, or is stopped and read-only.
pub async fn is_replica(session: &mut Session) -> Result<bool> {
    let is_read_only: bool = session.one("SELECT @@GLOBAL.read_only + 0").await?;
    if session.server.is_mariadb {
        let running: Vec<(String, String)> =
            session.query("SHOW GLOBAL STATUS LIKE 'Slaves\\_running'").await?;
        let has_replicated: bool = session.one("SELECT @@GLOBAL.gtid_slave_pos <> ''").await?;
        return Ok(
            running.iter().any(|(_, count)| count != "0") || (has_replicated && is_read_only)
        );
    }
    let (sql, column) = if session.server.version >= (8, 0, 22) {
        ("SHOW REPLICA STATUS", "Replica_SQL_Running")
    } else {
        ("SHOW SLAVE STATUS", "Slave_SQL_Running")
    };
    let channels: Vec<Row> = session.query(sql).await?;
    let is_applying = |channel: &Row| channel.get::<String, _>(column).as_deref() == Some("Yes");
    Ok(channels.iter().any(|channel| is_read_only || is_applying(channel)))
}
