//! Waits until the WAL and the source's snapshots agree on what has committed.
//!
//! A commit reaches the WAL, and so the stream, before other sessions can see it. With a synchronous
//! standby, the delay can be long. A chunk copied in between would overwrite the streamed change with
//! the old row.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use penstock_crds::Reason;
use tokio::time::{Instant, sleep};

use super::position::Lsn;
use crate::model::{Result, SourceTable};
use crate::postgres::connect::Session;

const TIMEOUT: Duration = Duration::from_secs(60);

/// An older snapshot is not reused, so that 32-bit transaction ids cannot have wrapped around since.
const SNAPSHOT_LIFE: Duration = Duration::from_secs(5);

pub struct Visibility {
    session: Rc<Session>,
    latest: Option<(PgSnapshot, Instant)>,
}

pub struct PgSnapshot {
    /// The snapshot's `xmax`: no transaction with this id or a later one had finished.
    xmax: u32,
    running: HashSet<u32>,
}

impl PgSnapshot {
    /// Parses `xmin:xmax:running`, the text form of a `pg_snapshot`.
    pub fn parse(text: &str) -> Option<Self> {
        let low_32_bits = |id: &str| id.parse::<u64>().ok().map(|id| id as u32);
        let (xmax, running) = text.split_once(':')?.1.split_once(':')?;
        Some(Self {
            xmax: low_32_bits(xmax)?,
            running: running.split_terminator(',').map(low_32_bits).collect::<Option<_>>()?,
        })
    }

    pub fn sees(&self, transaction: u32) -> bool {
        (transaction.wrapping_sub(self.xmax) as i32) < 0 && !self.running.contains(&transaction)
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
            if let Some((snapshot, taken_at)) = &self.latest
                && taken_at.elapsed() < SNAPSHOT_LIFE
            {
                transactions.retain(|&transaction| !snapshot.sees(transaction));
            }
            let Some(unseen) = transactions.first() else { break };
            if started.elapsed() > TIMEOUT {
                let detail = "the transaction is committed but not yet visible, which happens while a commit waits for a synchronous standby";
                return Err(Reason::Blocked.at(format!("source transaction {unseen}"), detail));
            }
            if attempt > 1 {
                sleep(Duration::from_millis(attempt.min(100).into())).await;
            }
            self.latest = Some((self.snapshot().await?, Instant::now()));
        }
        Ok(())
    }

    async fn snapshot(&self) -> Result<PgSnapshot> {
        let text = current_snapshot(&self.session).await?;
        PgSnapshot::parse(&text).ok_or_else(|| {
            Reason::UnexpectedError.at(
                "the source's snapshot",
                "txid_current_snapshot() returned text in an unknown format",
            )
        })
    }
}

// The newer names of this function and of `txid_current` do not exist in PostgreSQL 12.
pub async fn current_snapshot(session: &Session) -> Result<String> {
    Ok(session.row("SELECT txid_current_snapshot()::text", &[]).await?.get(0))
}

/// Returns the end of the WAL, and makes the server flush past it soon: taking a transaction id forces
/// the statement to write a commit record.
pub async fn request_flush(session: &Session) -> Result<Lsn> {
    Ok(session.once("SELECT pg_current_wal_insert_lsn(), txid_current()").await?.get(0))
}

/// Waits until the WAL is on disk up to `lsn`. An asynchronous commit is visible before it is on disk,
/// and its rows must not reach the target while a crash could still undo them.
pub async fn await_flush(session: &Session, lsn: Lsn) -> Result<()> {
    for attempt in 0..TIMEOUT.as_millis() / 5 {
        if session.row("SELECT pg_current_wal_flush_lsn() >= $1", &[&lsn]).await?.get(0) {
            return Ok(());
        }
        if attempt == 0 {
            request_flush(session).await?;
        }
        sleep(Duration::from_millis(5)).await;
    }
    Err(Reason::SourceUnavailable.at("the source", "the server is not flushing its WAL to disk"))
}

/// Waits for the transactions that are writing to these tables now. What they wrote before a table was
/// published is never streamed, so the copy has to see it.
pub async fn wait_for_open_transactions(session: &Session, tables: &[&SourceTable]) -> Result<()> {
    // A transaction that is prepared meanwhile loses its pid, and may get another virtual id.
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
            let writer = match first.get::<_, Option<i32>>("pid") {
                Some(pid) => format!("the transaction of pid {pid}"),
                None => "a prepared transaction".into(),
            };
            tracing::warn!(
                table = first.get::<_, &str>(2),
                "copying waits for {writer}, which is writing to the source table"
            );
        }
        writers = Some(rows.iter().map(|row| row.get("virtualtransaction")).collect());
        sleep(Duration::from_millis(20 * attempt.min(25))).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_compared_across_the_wraparound() {
        let snapshot = PgSnapshot { xmax: 10, running: [7].into() };
        assert_eq!(
            [u32::MAX - 5, 6, 7, 10, 11].map(|id| snapshot.sees(id)),
            [true, true, false, false, false]
        );
    }
}
