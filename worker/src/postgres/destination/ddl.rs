//! How DDL that creates objects is run.

use crate::model::Result;
use crate::postgres::connect::Session;
use crate::postgres::sql::join;

/// Joins statements into one transaction that takes a lock first, so that two pipelines which need
/// the same schema or control table take turns.
pub fn under_lock(statements: Vec<String>) -> String {
    format!("SELECT pg_advisory_xact_lock(hashtext('penstock')); {}", join(statements, "; "))
}

/// Runs DDL in one transaction.
pub async fn run(session: &Session, statements: Vec<String>) -> Result<()> {
    session.batch(&under_lock(statements)).await
}
