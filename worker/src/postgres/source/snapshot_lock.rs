//! Begins a snapshot in which a table is locked against DDL.
//!
//! The lock has to be at least as old as the snapshot. A rewritten table looks empty to an older snapshot,
//! and a query would find renamed columns by their new names while the snapshot shows the old ones.

use crate::model::SourceTable;
use crate::postgres::connect::{Reply, Session};
use crate::postgres::sql::own_rows;

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// Compares what the snapshot sees in the catalog with two functions that always read its newest state.
const IS_AS_IN_SNAPSHOT: &str = "
    SELECT NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY ($2) AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid))
       AND NOT EXISTS (
           SELECT FROM pg_attribute, pg_identify_object_as_address('pg_class'::regclass, attrelid, attnum)
           WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attname::text IS DISTINCT FROM object_names[3])";

/// Returns `false` if the table was altered between the snapshot and the lock.
pub async fn begin(session: &Session, table: &SourceTable) -> Reply<bool> {
    let name = own_rows(&table.name, table.partitioned);
    if !table.has_only_column_grants {
        session.execute(&format!("{BEGIN}; LOCK {name} IN ACCESS SHARE MODE")).await?;
        return Ok(true);
    }
    // LOCK needs SELECT on the whole table. A query takes the same lock, but only after its snapshot.
    session.execute(&format!("{BEGIN}; SELECT FROM {name} LIMIT 0")).await?;
    let parts = Vec::from_iter(table.parts.iter().map(|part| part.id));
    let rows = session.query(IS_AS_IN_SNAPSHOT, &[&table.id, &parts]).await?;
    Ok(rows.iter().all(|row| row.get(0)))
}
