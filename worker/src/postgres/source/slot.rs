//! Creates, finds and drops the pipeline's replication slot.

use penstock_crds::Reason;

use super::position::Lsn;
use crate::model::Result;
use crate::postgres::connect::{Replication, Server, Session, Settings};
use crate::postgres::sql::{identifier, literal};
use crate::postgres::version::FAILOVER_SLOTS;

/// Creating a slot waits for the open write transactions, and then for those that began meanwhile. A
/// retry would start both waits again, so there is no timeout. No other session queues behind the waits.
const CREATING: Settings = &[("lock_timeout", "0"), ("statement_timeout", "0")];

pub async fn is_active(session: &Session, slot: &str) -> Result<bool> {
    let sql = "SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active";
    Ok(!session.rows(sql, &[&slot]).await?.is_empty())
}

/// Creates the slot, and returns the position from which it streams.
pub async fn create(server: &Server, slot: &str) -> Result<Lsn> {
    tracing::info!(
        slot,
        "creating the replication slot, which waits for the source's open write transactions"
    );
    let mut connection = Replication::open(server, slot, CREATING).await?;
    let options = if server.version >= FAILOVER_SLOTS {
        "(SNAPSHOT 'nothing', FAILOVER)"
    } else {
        "NOEXPORT_SNAPSHOT"
    };
    let command =
        format!("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput {options}", identifier(slot));
    let start = connection.command(&command).await?.get(1).and_then(|lsn| lsn.parse().ok());
    start.ok_or_else(|| {
        Reason::UnexpectedError.at(
            format!("slot {slot}"),
            "the source created the replication slot but returned no start position",
        )
    })
}

/// Fails if a slot of this name belongs to another database. Such a slot is never dropped: if this
/// pipeline's target is a clone of another pipeline's, that pipeline may still be using the slot.
pub async fn check_database(session: &Session, slot: &str) -> Result<()> {
    let sql = "SELECT database FROM pg_replication_slots WHERE slot_name = $1 AND database <> current_database()";
    if let Some(row) = session.rows(sql, &[&slot]).await?.pop() {
        let detail = format!(
            "the replication slot belongs to database {} on the source server",
            row.get::<_, &str>(0)
        );
        return Err(Reason::PositionLost.at(format!("slot {slot}"), detail).fix(format!(
            "Point the source URL at that database again, or run this in that database: SELECT pg_drop_replication_slot({}); DROP PUBLICATION IF EXISTS {};",
            literal(slot), identifier(slot),
        )));
    }
    Ok(())
}

/// Drops the slot, and returns whether it existed.
pub async fn remove(session: &Session, slot: &str) -> Result<bool> {
    check_database(session, slot).await?;
    let sql = "SELECT pg_drop_replication_slot(slot_name)::text FROM pg_replication_slots WHERE slot_name = $1";
    Ok(!session.rows(sql, &[&slot]).await?.is_empty())
}
