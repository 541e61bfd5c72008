//! The replication slot, and whether it can continue from a record.
//!
//! Asked to start before a slot's confirmed position, the server starts at that position and tells
//! only its own log. So a gap has to be looked for: it never shows as an error.

use penstock_crds::Reason;
use penstock_crds::state::SlotHealth;

use super::position::{Lsn, Position};
use super::{Source, publication};
use crate::model::Result;
use crate::postgres::connect::{Replication, Session, Settings};
use crate::postgres::sql::{identifier, join};

/// Creating a slot waits for every open write transaction, and holds back vacuum meanwhile.
const CREATING: Settings = &[("lock_timeout", "60s"), ("statement_timeout", "0")];

async fn look_up(session: &Session, slot: &str) -> Result<(SlotHealth, Option<Lsn>)> {
    let sql = "SELECT wal_status, confirmed_flush_lsn FROM pg_replication_slots
               WHERE slot_name = $1 AND database = current_database()";
    let Some(row) = session.rows(sql, &[&slot]).await?.pop() else {
        return Ok((SlotHealth::Missing, None));
    };
    let health = match row.get(0) {
        Some("reserved" | "extended") => SlotHealth::Healthy,
        Some("unreserved") => SlotHealth::AtRisk,
        Some("lost") => SlotHealth::Lost,
        _ => SlotHealth::Unknown,
    };
    Ok((health, row.get(1)))
}

pub async fn health(session: &Session, slot: &str) -> Result<SlotHealth> {
    Ok(look_up(session, slot).await?.0)
}

pub async fn check_continuity(
    source: &Source,
    slot: &str,
    recorded: &Position,
    horizon: &Position,
) -> Result<()> {
    let (then, now) = (recorded.history, source.history);
    let head: Lsn = source.session.row("SELECT pg_current_wal_insert_lsn()", &[]).await?.get(0);
    let (health, confirmed) = look_up(&source.session, slot).await?;
    let gap = if then.system != now.system {
        "the source is another cluster than the one that was replicated"
    } else if health == SlotHealth::Missing {
        "it no longer exists"
    } else if health == SlotHealth::Lost {
        "the source has removed log that it needs"
    } else if confirmed.is_none_or(|confirmed| confirmed > recorded.lsn) {
        "it is past the target's record, so it was advanced or made again, or the target was restored"
    } else if head < recorded.lsn.max(horizon.lsn)
        || !shares_history(source, recorded).await?
        || !shares_history(source, horizon).await?
    {
        "the source was restored or promoted from before the target's record"
    } else if !publication::exists(&source.session, slot).await? {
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
    let command =
        format!("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput NOEXPORT_SNAPSHOT", identifier(slot));
    match connection.command(&command).await {
        Ok(values) => {
            let start = values.get(1).and_then(|lsn| lsn.parse().ok());
            start.ok_or_else(|| {
                Reason::UnexpectedError.at(format!("slot {slot}"), "it was made without a position")
            })
        }
        Err(problem) if problem.reason == Reason::Blocked => {
            let sql = "SELECT pid FROM pg_stat_activity WHERE backend_xid IS NOT NULL ORDER BY age(backend_xid) DESC LIMIT 1";
            let oldest = source.session.rows(sql, &[]).await?;
            let holder = join(
                oldest.iter().map(|row| format!(", such as that of pid {}", row.get::<_, i32>(0))),
                "",
            );
            Err(Reason::Blocked.at(
                format!("slot {slot}"),
                format!("creating it waits for an open or prepared transaction{holder}"),
            ))
        }
        Err(problem) => Err(problem),
    }
}

pub async fn remove(session: &Session, slot: &str) -> Result<bool> {
    let sql = "SELECT pg_drop_replication_slot(slot_name)::text FROM pg_replication_slots
               WHERE slot_name = $1 AND database = current_database()";
    Ok(!session.rows(sql, &[&slot]).await?.is_empty())
}
