//! Measures how much WAL the replication slot retains, and finds out why.
//!
//! Logical decoding must be able to restart from the first change of the oldest open transaction, in
//! any database. So one forgotten BEGIN retains WAL, however promptly the target confirms changes.

use crate::connector::Retention;
use crate::model::Result;
use crate::postgres::connect::Session;

// PostgreSQL 12 lacks the columns that are read through JSON.
const SLOT: &str = "
    SELECT to_jsonb(slot) ->> 'wal_status' AS wal_status, (to_jsonb(slot) ->> 'safe_wal_size')::int8 AS safe_wal_size,
           confirmed_flush_lsn IS NULL AS creating, wait_event,
           (pg_current_wal_lsn() - restart_lsn)::int8 AS retained, (pg_current_wal_lsn() - confirmed_flush_lsn)::int8 AS unread
    FROM pg_replication_slots slot LEFT JOIN pg_stat_activity ON pid = active_pid
    WHERE slot_name = $1 AND database = current_database()";

/// Describes the oldest open transaction from columns that any user can see. The statement's text is
/// left out, because it can contain row values.
const OLDEST_TRANSACTION: &str = "
    SELECT name FROM (
        SELECT backend_xid, format('the open transaction %s (pid %s, user %I, database %I, application %L)',
                                   backend_xid, pid, coalesce(usename, '?'), coalesce(datname, '?'), application_name)
        FROM pg_stat_activity WHERE backend_xid IS NOT NULL
        UNION ALL
        SELECT transaction, format('the prepared transaction %L (user %I, database %I)', gid, coalesce(owner, '?'), database)
        FROM pg_prepared_xacts
    ) AS open (id, name) ORDER BY age(id) DESC LIMIT 1";

pub async fn measure(session: &Session, slot: &str, was_created: bool) -> Result<Retention> {
    let Some(row) = session.rows(SLOT, &[&slot]).await?.pop() else {
        return Ok(if was_created { Retention::Missing } else { Retention::Pending(None) });
    };
    let bytes = |name| row.get::<_, Option<i64>>(name).map(|bytes| bytes.max(0) as u64);
    if row.get::<_, Option<&str>>("wal_status") == Some("lost") {
        return Ok(Retention::Lost);
    }
    let is_being_created: bool = row.get("creating");
    let retained = match bytes("retained") {
        Some(retained) if !is_being_created => retained,
        _ => return Ok(Retention::Pending(oldest_transaction(session).await?)),
    };

    let awaits_standby =
        row.get::<_, Option<&str>>("wait_event") == Some("WaitForStandbyConfirmation");
    let is_mostly_confirmed = bytes("unread") < Some(retained / 2);
    let holder = if awaits_standby {
        Some("the source is delaying the stream for a standby in synchronized_standby_slots".into())
    } else if is_mostly_confirmed {
        Some(match oldest_transaction(session).await? {
            Some(oldest) => format!("{oldest} keeps the source from releasing WAL"),
            None => {
                "the source has not yet released WAL that the target has already applied".into()
            }
        })
    } else {
        None
    };
    Ok(Retention::BySize { retained, safe: bytes("safe_wal_size"), holder })
}

async fn oldest_transaction(session: &Session) -> Result<Option<String>> {
    Ok(session.rows(OLDEST_TRANSACTION, &[]).await?.pop().map(|row| row.get(0)))
}
