//! How much log a slot retains, and what holds it back.
//!
//! Decoding has to be able to start again from the first change of the oldest open transaction, in
//! any database. So one forgotten BEGIN retains log however promptly the target confirms.

use crate::engine::Retention;
use crate::model::Result;
use crate::postgres::connect::Session;

const SLOT: &str = "
    SELECT wal_status, confirmed_flush_lsn IS NULL AS creating, safe_wal_size, wait_event,
           (pg_current_wal_lsn() - restart_lsn)::int8 AS retained, (pg_current_wal_lsn() - confirmed_flush_lsn)::int8 AS unread
    FROM pg_replication_slots LEFT JOIN pg_stat_activity ON pid = active_pid
    WHERE slot_name = $1 AND database = current_database()";

/// Any user can see these columns. The statement's text is left out, because it can hold values.
const OLDEST: &str = "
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
    let retained = match (row.get("wal_status"), bytes("retained")) {
        (Some("lost"), _) => return Ok(Retention::Lost),
        (_, Some(retained)) if !row.get::<_, bool>("creating") => retained,
        _ => return oldest_transaction(session).await.map(Retention::Pending),
    };
    let holder = if row.get::<_, Option<&str>>("wait_event") == Some("WaitForStandbyConfirmation") {
        Some("the source holds the stream back for a standby in synchronized_standby_slots".into())
    } else if bytes("unread") < Some(retained / 2) {
        let oldest =
            oldest_transaction(session).await?.map(|oldest| format!("{oldest} holds the log back"));
        oldest.or(Some("the source has yet to release log that the target has".into()))
    } else {
        None
    };
    Ok(Retention::BySize { retained, safe: bytes("safe_wal_size"), holder })
}

async fn oldest_transaction(session: &Session) -> Result<Option<String>> {
    Ok(session.rows(OLDEST, &[]).await?.pop().map(|row| row.get(0)))
}
