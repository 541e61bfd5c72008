//! Finds the session that keeps the pipeline from locking a table.

use penstock_crds::{Problem, Reason};

use super::connect::Session;
use super::sql::qualified;
use crate::model::{Name, Result, Side};

pub struct Holder {
    /// A prepared transaction has no process.
    process: Option<i32>,
    pub is_autovacuum: bool,
}

/// Returns the holder of a lock on the table or one of its partitions, preferring the strongest lock
/// and then the oldest transaction.
pub async fn holder(session: &Session, table: &Name) -> Result<Option<Holder>> {
    let sql = "WITH RECURSIVE tree (id) AS (
                   SELECT to_regclass($1)::oid UNION ALL SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = id)
               SELECT pid, pid IS NOT NULL AND usesysid IS NULL FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
               WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
                 AND relation IN (TABLE tree) AND granted AND pid IS DISTINCT FROM pg_backend_pid()
               ORDER BY mode IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock'), xact_start, pid LIMIT 1";
    let row = session.rows(sql, &[&qualified(table)]).await?.pop();
    Ok(row.map(|row| Holder { process: row.get(0), is_autovacuum: row.get(1) }))
}

/// The problem to report after a request for the table's lock has timed out.
pub async fn blocked(session: &Session, side: Side, table: &Name) -> Result<Problem> {
    let holder = match holder(session, table).await? {
        Some(Holder { process: Some(pid), .. }) => format!("the session with pid {pid}"),
        Some(Holder { process: None, .. }) => "a prepared transaction".into(),
        None => "another session".into(),
    };
    Ok(Reason::Blocked
        .at(format!("{side} table {table}"), format!("{holder} has a lock on the table")))
}
