//! The replication slot, and whether it can continue from a record.
//!
//! Asked to start before a slot's confirmed position, the server starts at that position and tells
//! only its own log. So a gap has to be looked for: it never shows as an error.

use penstock_crds::{Problem, Reason};

use super::position::{Lsn, Position};
use super::{Source, publication, settings};
use crate::model::Result;
use crate::postgres::connect::{Params, Replication, Session, Settings};
use crate::postgres::sql::{identifier, literal};

/// Creating a slot waits for the open write transactions, and then for those that began meanwhile. A
/// new attempt would start both waits again, so there is no limit. Nothing queues behind these waits.
const CREATING: Settings = &[("lock_timeout", "0"), ("statement_timeout", "0")];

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

pub async fn is_active(session: &Session, slot: &str) -> Result<bool> {
    let sql = "SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active";
    Ok(!session.rows(sql, &[&slot]).await?.is_empty())
}

/// Why the pipeline would get no WAL sender, unless it has one.
pub async fn try_sender(source: &Source, slot: Option<&str>) -> Result<Option<Problem>> {
    if is_active(&source.session, slot.unwrap_or_default()).await? {
        return Ok(None);
    }
    let Err(refusal) = Replication::open(&source.server, "penstock", &[]).await else {
        return Ok(None);
    };
    // A wrong setting or a missing privilege is among the findings on the server, with a better fix.
    Ok(settings::inspect(source, slot).await?.problems.is_empty().then_some(refusal))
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
    let start = connection.command(&command).await?.get(1).and_then(|lsn| lsn.parse().ok());
    start.ok_or_else(|| {
        Reason::UnexpectedError.at(format!("slot {slot}"), "it was made without a position")
    })
}

/// A slot of another database is never dropped. It may be in use there, if this pipeline's target is
/// a clone of another's.
pub async fn check_database(session: &Session, slot: &str) -> Result<()> {
    let sql = "SELECT database FROM pg_replication_slots WHERE slot_name = $1 AND database <> current_database()";
    if let Some(row) = session.rows(sql, &[&slot]).await?.pop() {
        let detail = format!("it belongs to database {} of this server", row.get::<_, &str>(0));
        return Err(Reason::PositionLost.at(format!("slot {slot}"), detail).fix(format!(
            "Connect to that database again, or run this in it: SELECT pg_drop_replication_slot({}); DROP PUBLICATION IF EXISTS {};",
            literal(slot), identifier(slot),
        )));
    }
    Ok(())
}

pub async fn remove(session: &Session, slot: &str) -> Result<bool> {
    check_database(session, slot).await?;
    let sql = "SELECT pg_drop_replication_slot(slot_name)::text FROM pg_replication_slots WHERE slot_name = $1";
    Ok(!session.rows(sql, &[&slot]).await?.is_empty())
}
