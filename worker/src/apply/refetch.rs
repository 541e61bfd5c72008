//! Writes rows from one snapshot of the source, and refetches the rows that they evict.
//!
//! A row may collide, on one of the target's other unique keys, with an outdated row. That row is
//! evicted and read from the same snapshot, and writing it may evict the next.

use foldhash::HashSet;
use futures::TryStreamExt;
use penstock_crds::{Problem, Reason};

use super::compare::is_possible_key;
use super::writer::TableWriter;
use crate::connector::{Expect, Snapshot, Transaction, next_piece};
use crate::model::{Result, Row, Table};

/// Refetched rows tend to be large, and no snapshot may stay open for long.
pub const REFETCH_KEYS: usize = 500;

/// In a stale table the chain of evictions can run through every row. After this many rounds, the
/// rest is left to another resync.
const MAX_STALE_ROUNDS: usize = 16;

#[derive(Default)]
pub struct SnapshotWrites {
    /// The keys that have been written. They are tracked only if the target has other unique keys.
    written: HashSet<Row>,
    /// The keys that have yet to be read from the snapshot.
    pending: HashSet<Row>,
}

impl SnapshotWrites {
    pub fn refetching(keys: impl IntoIterator<Item = Row>) -> Self {
        Self { written: HashSet::default(), pending: keys.into_iter().collect() }
    }

    /// Writes rows of the snapshot that have been validated.
    pub async fn write(
        &mut self,
        writer: &mut TableWriter<'_, impl Transaction>,
        rows: &[Row],
        expect: Expect,
    ) -> Result<()> {
        let table = writer.table;
        if writer.has_unique_keys() {
            let evicted = writer.evict(rows).await?;
            // If two rows of one snapshot collide, the source really does break the target's key.
            let evicts_own_row = evicted.removed.iter().any(|key| self.written.contains(key));
            if evicts_own_row || !evicted.colliding.is_empty() {
                return Err(duplicate_on_source(table));
            }
            self.pending.extend(evicted.removed);
            for row in rows {
                let key = table.key_of(row).detached();
                self.pending.remove(&key);
                self.written.insert(key);
            }
        }
        writer.upsert(rows, expect).await
    }

    /// Makes every pending key match the snapshot, and then the keys that this evicts in turn.
    pub async fn finish(
        mut self,
        writer: &mut TableWriter<'_, impl Transaction>,
        snapshot: &mut impl Snapshot,
    ) -> Result<()> {
        let mut rounds = 0;
        while !self.pending.is_empty() {
            if writer.may_be_stale && rounds == MAX_STALE_ROUNDS {
                writer.counts.needs_resync = true;
                break;
            }
            let (possible, impossible): (Vec<Row>, Vec<Row>) = self
                .pending
                .drain()
                .partition(is_possible_key(writer.table.plan.key(), writer.table.encoding));
            writer.delete(impossible).await?;
            for keys in possible.chunks(REFETCH_KEYS) {
                self.refetch(writer, snapshot, keys).await?;
            }
            rounds += 1;
        }
        Ok(())
    }

    async fn refetch(
        &mut self,
        writer: &mut TableWriter<'_, impl Transaction>,
        snapshot: &mut impl Snapshot,
        keys: &[Row],
    ) -> Result<()> {
        let existing: HashSet<Row> = snapshot.existing_keys(keys).await?.try_collect().await?;
        // Deletes go first. Under a case-insensitive collation, a key that is gone may equal one that
        // exists.
        let gone = keys.iter().filter(|key| !existing.contains(*key) && key.is_whole());
        writer.delete(gone.cloned().collect()).await?;

        let existing = Vec::from_iter(existing);
        let mut rows = snapshot.rows_by_key(&existing).await?;
        while let Some(piece) = next_piece(&mut rows).await? {
            let mut piece = writer.select(piece).await?;
            writer.prepare(&mut piece)?;
            self.write(writer, &piece, Expect::Existing).await?;
        }
        Ok(())
    }
}

fn duplicate_on_source(table: &Table) -> Problem {
    Reason::TargetRejectedRow
        .at(table.plan.target_table(), "two source rows share a value that is unique on the target")
        .fix("Drop that unique key on the target, or make the source's rows distinct.")
}
