//! Runs an alteration of a target table, without holding up the table's readers.

use std::time::Duration;

use penstock_crds::{Problem, Reason};
use tokio::time::sleep;

use crate::model::{Alteration, Name, Result, Side};
use crate::mysql::error::{DUPLICATE_COLUMN, explain, has_code};
use crate::mysql::session::Session;
use crate::mysql::sql::qualified;

const DROP_DEFAULT_TRIES: u32 = 10;
const DROP_DEFAULT_PAUSE: Duration = Duration::from_millis(100);

/// Tries the alteration's attempts in order, for as long as existing values make them fail.
pub async fn run(session: &mut Session, table: &Name, alteration: &Alteration) -> Result<()> {
    // The table's readers queue behind a request for its lock. MySQL cannot wait less than a second.
    let seconds = if session.server.is_mariadb { 0 } else { 1 };
    session.command(&format!("SET lock_wait_timeout = {seconds}")).await?;
    let mut outcome = Ok(());
    for statement in &alteration.attempts {
        let Err(error) = execute(session, table, statement).await else { return Ok(()) };
        let problem = explain(Side::Target, format!("target table {table}"), &error);
        match problem.reason {
            // Another writer of a shared table has just followed the same change.
            _ if has_code(&error, DUPLICATE_COLUMN) => {
                return Err(Reason::CatalogChanged.at(problem.object, problem.detail));
            }
            Reason::TargetRejectedRow => outcome = Err(alteration.refusal(problem)),
            Reason::Blocked => return Err(blocked(session, table).await),
            reason if reason.is_transient() => return Err(problem),
            // The next attempt would empty the column, and then fail in the same way.
            _ => return Err(alteration.refusal(problem)),
        }
    }
    outcome
}

/// Joins the statement that adds a column to the one that takes its default away again.
pub fn then_alter_column(table: &Name) -> String {
    format!("; ALTER TABLE {} ALTER ", qualified(table))
}

/// Each statement commits by itself. So once a column has been added, a lock must not have the attempt repeated.
async fn execute(session: &mut Session, table: &Name, attempt: &str) -> mysql_async::Result<()> {
    let Some((add, clause)) = attempt.rsplit_once(&then_alter_column(table)) else {
        return session.execute(attempt).await;
    };
    session.execute(add).await?;
    let drop_default = format!("ALTER TABLE {} ALTER {clause}", qualified(table));
    for _ in 0..DROP_DEFAULT_TRIES {
        match session.execute(&drop_default).await {
            Err(error) if explain(Side::Target, table, &error).reason == Reason::Blocked => {
                sleep(DROP_DEFAULT_PAUSE).await
            }
            outcome => return outcome,
        }
    }
    tracing::warn!(
        "{table} is locked, so its new column keeps a default. To remove that, run: {drop_default}"
    );
    Ok(())
}

/// Names the blocker if the user may read the performance schema.
async fn blocked(session: &mut Session, table: &Name) -> Problem {
    let sql = "SELECT processlist_id FROM performance_schema.metadata_locks
               JOIN performance_schema.threads ON thread_id = owner_thread_id
               WHERE object_schema = ? AND object_name = ? AND lock_status = 'GRANTED'
               ORDER BY processlist_time DESC LIMIT 1";
    let holders = session.rows::<Option<u64>>(sql, (&table.schema, &table.name)).await;
    let holder = match holders.as_deref() {
        Ok([Some(id)]) => format!("the session with id {id}"),
        _ => "another session".into(),
    };
    Reason::Blocked.at(format!("target table {table}"), format!("{holder} has a lock on the table"))
}
