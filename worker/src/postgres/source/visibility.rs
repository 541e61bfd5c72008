//! Log order is not visibility order.
//!
//! A commit reaches the log, and so the stream, before other sessions can see it; with a
//! synchronous standby, long before. A chunk read in between would undo the streamed change.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use penstock_crds::Reason;
use tokio::time::{Instant, sleep};

use super::position::Lsn;
use crate::model::{Result, SourceTable};
use crate::postgres::connect::Session;

const PATIENCE: Duration = Duration::from_secs(60);

/// An older snapshot is not used, so that the 32-bit ids it is compared with cannot have wrapped.
const SNAPSHOT_LIFE: Duration = Duration::from_secs(5);

pub struct Visibility {
    session: Rc<Session>,
    latest: Option<(Snapshot, Instant)>,
}

pub struct Snapshot {
    /// The first id that had not finished, nor had any after it.
    horizon: u32,
    running: HashSet<u32>,
}

impl Snapshot {
    /// From `xmin:xmax:running`, as the server prints one.
    pub fn parse(text: &str) -> Option<Self> {
        let short = |id: &str| id.parse::<u64>().ok().map(|id| id as u32);
        let (horizon, running) = text.split_once(':')?.1.split_once(':')?;
        Some(Self {
            horizon: short(horizon)?,
            running: running.split_terminator(',').map(short).collect::<Option<_>>()?,
        })
    }

    pub fn sees(&self, transaction: u32) -> bool {
        (transaction.wrapping_sub(self.horizon) as i32) < 0 && !self.running.contains(&transaction)
    }
}

impl Visibility {
    pub fn new(session: Rc<Session>) -> Self {
        Self { session, latest: None }
    }

    /// Returns once new snapshots see these committed transactions. A backlog costs no query.
    pub async fn wait_for(&mut self, mut transactions: Vec<u32>) -> Result<()> {
        let started = Instant::now();
        for attempt in 0u32.. {
            if let Some((snapshot, _)) =
                self.latest.as_ref().filter(|(_, at)| at.elapsed() < SNAPSHOT_LIFE)
            {
                transactions.retain(|&transaction| !snapshot.sees(transaction));
            }
            let Some(unseen) = transactions.first() else { break };
            if started.elapsed() > PATIENCE {
                let detail = "it is committed but not yet visible, as when it waits for a synchronous standby";
                return Err(Reason::Blocked.at(format!("source transaction {unseen}"), detail));
            }
            if attempt > 1 {
                sleep(Duration::from_millis(attempt.min(100).into())).await;
            }
            self.latest = Some((self.snapshot().await?, Instant::now()));
        }
        Ok(())
    }

    async fn snapshot(&self) -> Result<Snapshot> {
        let text = current_snapshot(&self.session).await?;
        Snapshot::parse(&text)
            .ok_or_else(|| Reason::UnexpectedError.at("the source's snapshot", "it does not parse"))
    }
}

pub async fn current_snapshot(session: &Session) -> Result<String> {
    Ok(session.row("SELECT pg_current_snapshot()::text", &[]).await?.get(0))
}

/// Returns the end of the log, and has the server flush past it soon: taking a transaction id makes
/// the statement write a commit record.
pub async fn nudge(session: &Session) -> Result<Lsn> {
    Ok(session.once("SELECT pg_current_wal_insert_lsn(), pg_current_xact_id()::text").await?.get(0))
}

/// The other way round, an asynchronous commit is visible before it is on disk. A row from one must
/// not reach the target while a crash could still undo it.
pub async fn await_flush(session: &Session, lsn: Lsn) -> Result<()> {
    for attempt in 0..PATIENCE.as_millis() / 5 {
        if session.row("SELECT pg_current_wal_flush_lsn() >= $1", &[&lsn]).await?.get(0) {
            return Ok(());
        }
        if attempt == 0 {
            nudge(session).await?;
        }
        sleep(Duration::from_millis(5)).await;
    }
    Err(Reason::SourceUnavailable.at("the source", "it is not flushing its log"))
}

/// Waits for the transactions that are writing these tables now. What they wrote before a table was
/// published is never streamed, so the copy has to see it.
pub async fn outwait_writers(session: &Session, tables: &[&SourceTable]) -> Result<()> {
    // A transaction that is prepared meanwhile loses its session, and may change its name with it.
    let sql = "SELECT virtualtransaction, pid, relation::regclass::text FROM pg_locks
               WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
                 AND relation = ANY ($1) AND granted AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
                 AND ($2::text[] IS NULL OR virtualtransaction = ANY ($2) OR pid IS NULL)";
    let parts: Vec<u32> =
        tables.iter().flat_map(|table| &table.parts).map(|part| part.id).collect();
    let mut writers = None::<Vec<String>>;
    for attempt in 1u64.. {
        let rows = session.rows(sql, &[&parts, &writers]).await?;
        let Some(first) = rows.first() else { break };
        if attempt % 100 == 10 {
            let holder =
                first.get::<_, Option<i32>>(1).map(|pid| format!("the transaction of pid {pid}"));
            let holder = holder.unwrap_or("a prepared transaction".into());
            tracing::warn!(
                table = first.get::<_, &str>(2),
                "sweeps wait for {holder}, which is writing the table"
            );
        }
        writers = Some(rows.iter().map(|row| row.get(0)).collect());
        sleep(Duration::from_millis(20 * attempt.min(25))).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_compared_across_the_wraparound() {
        let snapshot = Snapshot { horizon: 10, running: [7].into() };
        assert_eq!(
            [u32::MAX - 5, 6, 7, 10, 11].map(|id| snapshot.sees(id)),
            [true, true, false, false, false]
        );
    }
}
