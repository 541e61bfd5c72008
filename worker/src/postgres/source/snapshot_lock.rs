//! Begins a snapshot in which a table is locked against DDL.
//!
//! The lock has to be at least as old as the snapshot. A rewritten table looks empty to an older snapshot,
//! and a query would find renamed columns by their new names while the snapshot shows the old ones.

use crate::model::SourceTable;
use crate::postgres::connect::{Reply, Session};
use crate::postgres::sql::{join, own_rows};

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// Compares what the snapshot sees in the catalog with two functions that always read its newest state.
const IS_AS_IN_SNAPSHOT: &str = "
    SELECT NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY ($2) AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid))
       AND NOT EXISTS (
           SELECT FROM pg_attribute, pg_identify_object_as_address('pg_class'::regclass, attrelid, attnum)
           WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attname::text IS DISTINCT FROM object_names[3])";

/// Returns `false` if one of the tables was altered between the snapshot and the lock.
pub async fn begin(session: &Session, tables: &[&SourceTable]) -> Reply<bool> {
    let name = |table: &SourceTable| own_rows(&table.name, table.partitioned);
    // LOCK needs SELECT on the whole table. A query takes the same lock, but only after its snapshot.
    let (queried, locked): (Vec<&SourceTable>, _) =
        tables.iter().partition(|table| table.has_only_column_grants);
    let locks = locked.iter().map(|table| format!("LOCK {} IN ACCESS SHARE MODE", name(table)));
    let queries = queried.iter().map(|table| format!("SELECT FROM {} LIMIT 0", name(table)));
    session.execute(&format!("{BEGIN}; {}", join(locks.chain(queries), "; "))).await?;
    for table in queried {
        let parts = Vec::from_iter(table.parts.iter().map(|part| part.id));
        let rows = session.query(IS_AS_IN_SNAPSHOT, &[&table.id, &parts]).await?;
        if !rows.iter().all(|row| row.get(0)) {
            return Ok(false);
        }
    }
    Ok(true)
}
