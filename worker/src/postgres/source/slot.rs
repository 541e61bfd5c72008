//! The replication slot, and whether it can continue from a record.
//!
//! Asked to start before a slot's confirmed position, the server starts at that position and tells
//! only its own log. So a gap has to be looked for: it never shows as an error.

use penstock_crds::Reason;

use super::position::{Lsn, Position};
use super::{Source, publication, retention};
use crate::model::Result;
use crate::postgres::connect::{Params, Replication, Session, Settings};
use crate::postgres::sql::{identifier, literal};

/// Creating a slot waits for every open write transaction, and holds back vacuum meanwhile.
const CREATING: Settings = &[("lock_timeout", "60s"), ("statement_timeout", "0")];

/// The first version whose slots can be kept on a standby.
const FAILS_OVER: i32 = 17_00_00;

pub async fn check_continuity(
    source: &Source,
    slot: &str,
    recorded: &Position,
    horizon: &Position,
) -> Result<()> {
    let (then, now) = (recorded.history, source.history);
    let sql = "SELECT wal_status IS NOT DISTINCT FROM 'lost', confirmed_flush_lsn FROM pg_replication_slots
               WHERE slot_name = $1 AND database = current_database()";
    let (session, name): (_, Params) = (&source.session, &[&slot]);
    let (head, mut found, is_published) = tokio::try_join!(
        session.once("SELECT pg_current_wal_insert_lsn()"),
        session.rows(sql, name),
        publication::exists(session, slot),
    )?;
    let (head, found): (Lsn, _) = (head.get(0), found.pop());
    let (is_lost, confirmed): (bool, Option<Lsn>) =
        found.as_ref().map_or((false, None), |row| (row.get(0), row.get(1)));
    let gap = if then.system != now.system {
        "the source is another cluster than the one that was replicated"
    } else if found.is_none() {
        "it no longer exists"
    } else if is_lost {
        "the source has removed log that it needs"
    } else if confirmed.is_none_or(|confirmed| confirmed > recorded.lsn) {
        "it is past the target's record, so it was advanced or made again, or the target was restored"
    } else if head < recorded.lsn.max(horizon.lsn)
        || !shares_history(source, recorded).await?
        || !shares_history(source, horizon).await?
    {
        "the source was restored or promoted from before the target's record"
    } else if source.given.is_none() && !is_published {
        "its publication was dropped"
    } else {
        return Ok(());
    };
    Err(Reason::PositionLost.at(format!("slot {slot}"), gap))
}

/// Whether the current timeline holds everything up to the recorded position.
async fn shares_history(source: &Source, recorded: &Position) -> Result<bool> {
    let (then, now) = (recorded.history.timeline, source.history.timeline);
    if now <= then {
        return Ok(now == then);
    }
    let mut connection = Replication::open(&source.server, "penstock", &[]).await?;
    let file =
        connection.command(&format!("TIMELINE_HISTORY {now}")).await?.pop().unwrap_or_default();
    let fork = file.lines().find_map(|line| {
        let mut fields = line.split_whitespace();
        (fields.next()?.parse() == Ok(then)).then(|| fields.next()?.parse::<Lsn>().ok())?
    });
    Ok(fork.is_some_and(|fork| fork >= recorded.lsn))
}

pub async fn create(source: &Source, slot: &str) -> Result<Lsn> {
    tracing::info!(slot, "creating the slot, which waits for open write transactions");
    let mut connection = Replication::open(&source.server, slot, CREATING).await?;
    let options = if source.server.version >= FAILS_OVER {
        "(SNAPSHOT 'nothing', FAILOVER)"
    } else {
        "NOEXPORT_SNAPSHOT"
    };
    let command =
        format!("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput {options}", identifier(slot));
    match connection.command(&command).await {
        Ok(values) => {
            let start = values.get(1).and_then(|lsn| lsn.parse().ok());
            start.ok_or_else(|| {
                Reason::UnexpectedError.at(format!("slot {slot}"), "it was made without a position")
            })
        }
        Err(problem) if problem.reason == Reason::Blocked => {
            let oldest = retention::oldest_transaction(&source.session).await?;
            let detail = format!(
                "creating it waits for {}",
                oldest.as_deref().unwrap_or("an open transaction")
            );
            Err(Reason::Blocked.at(format!("slot {slot}"), detail))
        }
        Err(problem) => Err(problem),
    }
}

pub async fn remove(session: &Session, slot: &str) -> Result<bool> {
    // It may be in use there, if this pipeline's target is a clone of another's.
    let sql = "SELECT database FROM pg_replication_slots WHERE slot_name = $1 AND database <> current_database()";
    if let Some(row) = session.rows(sql, &[&slot]).await?.pop() {
        let detail = format!("it belongs to database {} of this server", row.get::<_, &str>(0));
        return Err(Reason::PositionLost.at(format!("slot {slot}"), detail).fix(format!(
            "Connect to that database again, or run this in it: SELECT pg_drop_replication_slot({}); DROP PUBLICATION IF EXISTS {};",
            literal(slot), identifier(slot),
        )));
    }
    let sql = "SELECT pg_drop_replication_slot(slot_name)::text FROM pg_replication_slots WHERE slot_name = $1";
    Ok(!session.rows(sql, &[&slot]).await?.is_empty())
}
