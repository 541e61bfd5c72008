//! Checks that the replication slot can continue from the checkpoint without missing a change.
//!
//! If a client asks to start before a slot's confirmed position, the server starts at the confirmed
//! position and says so only in its own log. A lost position raises no error, so it has to be looked for.

use penstock_crds::Reason;

use super::connection::Connection;
use super::position::{Lsn, Position};
use super::publication;
use crate::model::Result;
use crate::postgres::connect::{Params, Replication};

/// `checkpoint` is where the stream has to resume. `horizon` is the newest position at which rows
/// were copied to the target.
pub async fn check(
    source: &Connection,
    slot: &str,
    checkpoint: &Position,
    horizon: &Position,
) -> Result<()> {
    if !source.server.is_logical() {
        // The server may refuse the questions below, and `settings` reports the cause.
        return Ok(());
    }
    let sql = "SELECT to_jsonb(slot) ->> 'wal_status' IS NOT DISTINCT FROM 'lost', confirmed_flush_lsn FROM pg_replication_slots slot
               WHERE slot_name = $1 AND database = current_database()";
    let params: Params = &[&slot];
    let (wal_end, slots, has_own_publication) = tokio::try_join!(
        source.session.once("SELECT pg_current_wal_insert_lsn()"),
        source.session.rows(sql, params),
        publication::exists(&source.session, slot),
    )?;
    let wal_end: Lsn = wal_end.get(0);
    let lost = |detail| Err(Reason::PositionLost.at(format!("slot {slot}"), detail));

    if checkpoint.timeline.system != source.timeline.system {
        return lost(
            "the source is a different cluster from the one that the pipeline was replicating",
        );
    }
    let Some(row) = slots.last() else {
        return lost("the replication slot no longer exists on the source");
    };
    let is_invalidated: bool = row.get(0);
    if is_invalidated {
        return lost("the source has removed WAL that the replication slot needs");
    }
    let confirmed: Option<Lsn> = row.get("confirmed_flush_lsn");
    if confirmed.is_none_or(|confirmed| confirmed > checkpoint.lsn) {
        return lost(
            "the replication slot is past the target's checkpoint, so the slot was advanced or recreated, or the target was restored",
        );
    }
    if wal_end < checkpoint.lsn.max(horizon.lsn)
        || !timeline_contains(source, checkpoint).await?
        || !timeline_contains(source, horizon).await?
    {
        return lost(
            "the source was restored or promoted from a point before the target's checkpoint",
        );
    }
    if source.external_publication.is_none() && !has_own_publication {
        return lost("the pipeline's publication was dropped on the source");
    }
    Ok(())
}

/// Returns whether the source's current timeline includes all the WAL up to `position`.
async fn timeline_contains(source: &Connection, position: &Position) -> Result<bool> {
    let saved = position.timeline.id;
    let current = source.timeline.id;
    if current <= saved {
        return Ok(current == saved);
    }
    let mut connection = Replication::open(&source.server, "penstock", &[]).await?;
    let file =
        connection.command(&format!("TIMELINE_HISTORY {current}")).await?.pop().unwrap_or_default();
    let fork = file.lines().find_map(|line| fork_point(line, saved));
    Ok(fork.is_some_and(|fork| fork >= position.lsn))
}

/// Each line of a timeline history file names an ancestor timeline, and the LSN at which it was left.
fn fork_point(line: &str, timeline: u32) -> Option<Lsn> {
    let mut fields = line.split_whitespace();
    if fields.next()?.parse() != Ok(timeline) {
        return None;
    }
    fields.next()?.parse().ok()
}
