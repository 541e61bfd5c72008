//! Writes sets of rows to one table, inside an open transaction.
//!
//! Source order does not satisfy a target's other unique keys: merging drops the middle step of a
//! swap, and a chunk that ran ahead would block the replay for ever. So whatever stands in a row's
//! way is evicted first, and evicted rows are read again from the source.

use foldhash::HashSet;
use futures::TryStreamExt;
use penstock_crds::Reason;
use penstock_crds::state::KeyRange;

use super::batch::Writes;
use super::screen::Screen;
use super::{Evicted, Expect, Reader, Rows, Snapshot, Transaction};
use crate::model::{Mirror, Result, Row};

/// Rows from a snapshot pass through in pieces of this size, however many there are.
const PIECE: usize = 2 << 20;

/// The rows that are re-read tend to be large, and no snapshot may stay open for long.
const REREAD_KEYS: usize = 500;

pub struct Apply<'a, T> {
    transaction: &'a mut T,
    table: usize,
    mirror: &'a Mirror,
    screen: Screen<'a>,
}

/// What writing from one snapshot has done so far.
#[derive(Default)]
struct Refresh {
    rows: usize,
    /// Tracked only where the target has other unique keys.
    written: HashSet<Row>,
    evicted: HashSet<Row>,
}

impl<'a, T: Transaction> Apply<'a, T> {
    pub fn new(transaction: &'a mut T, table: usize, mirror: &'a Mirror) -> Self {
        Self { transaction, table, mirror, screen: Screen::new(mirror) }
    }

    /// How many values have been written as NULL because they did not fit.
    pub fn nulled(&self) -> i64 {
        self.screen.nulled
    }

    pub async fn batch(&mut self, mut writes: Writes, reader: &mut impl Reader) -> Result<()> {
        if writes.truncate {
            self.transaction.truncate(self.table).await?;
        }
        self.delete(std::mem::take(&mut writes.deletes)).await?;

        let mut unsure: HashSet<Row> = std::mem::take(&mut writes.rereads).into_iter().collect();
        // Only the table's current row stalls, so correcting it on the source is a way out.
        for rows in [&mut writes.inserts, &mut writes.updates, &mut writes.patches] {
            let misfits = rows.extract_if(.., |row| self.screen.pass(row).is_err());
            unsure.extend(misfits.map(|row| row.prefix(self.mirror.plan.key_width)));
        }
        if self.has_unique_keys() {
            self.make_room(&mut writes, &mut unsure).await?;
        }
        let missing = self.transaction.patch(self.table, &writes.patches).await?;
        unsure.extend(missing.into_iter().map(|at| self.key(&writes.patches[at])));
        self.transaction.upsert(self.table, &writes.updates, Expect::Existing).await?;
        self.transaction.upsert(self.table, &writes.inserts, Expect::New).await?;

        for keys in Vec::from_iter(unsure).chunks(REREAD_KEYS) {
            let mut snapshot = reader.snapshot(&self.mirror.plan).await?;
            let mut refresh =
                Refresh { evicted: keys.iter().cloned().collect(), ..Refresh::default() };
            self.reread(&mut snapshot, &mut refresh).await?;
            snapshot.close().await?;
        }
        Ok(())
    }

    /// Copies a key range from a fresh snapshot, and returns how many rows it held.
    pub async fn chunk(&mut self, range: &KeyRange, reader: &mut impl Reader) -> Result<usize> {
        let mut snapshot = reader.snapshot(&self.mirror.plan).await?;
        let mut refresh = Refresh::default();
        self.drain(snapshot.rows_in(range).await?, Expect::New, &mut refresh).await?;
        let rows = refresh.rows;
        self.reread(&mut snapshot, &mut refresh).await?;
        snapshot.close().await?;
        Ok(rows)
    }

    async fn make_room(&mut self, writes: &mut Writes, unsure: &mut HashSet<Row>) -> Result<()> {
        let rows = [&writes.inserts[..], &writes.updates, &writes.patches].concat();
        let Evicted { removed, rivals } = self.transaction.evict(self.table, &rows).await?;
        let (mut removed, rivals) = (HashSet::from_iter(removed), HashSet::from_iter(rivals));
        for rows in [&mut writes.inserts, &mut writes.updates, &mut writes.patches] {
            rows.retain(|row| !rivals.contains(&self.key(row)));
        }
        for row in writes.inserts.iter().chain(&writes.updates) {
            removed.remove(&self.key(row));
        }
        unsure.extend(removed.into_iter().chain(rivals));
        Ok(())
    }

    /// Makes the evicted keys match the snapshot, and then those that this evicts in turn.
    async fn reread(&mut self, snapshot: &mut impl Snapshot, refresh: &mut Refresh) -> Result<()> {
        while !refresh.evicted.is_empty() {
            let mut keys = Vec::from_iter(refresh.evicted.extract_if(|_| true).take(REREAD_KEYS));
            let found: HashSet<Row> = snapshot.keys_at(&keys).await?.try_collect().await?;
            // Deletes go first: a key that is gone may equal, in another spelling, one that is not.
            keys.retain(|key| !found.contains(key) && key.is_whole());
            self.delete(keys).await?;
            let present = Vec::from_iter(found);
            self.drain(snapshot.rows_at(&present).await?, Expect::Existing, refresh).await?;
        }
        Ok(())
    }

    async fn delete(&mut self, mut keys: Vec<Row>) -> Result<()> {
        keys.retain(|key| self.screen.could_hold(key));
        self.transaction.delete(self.table, &keys).await
    }

    async fn drain(
        &mut self,
        mut rows: Rows<'_>,
        expect: Expect,
        refresh: &mut Refresh,
    ) -> Result<()> {
        let (mut piece, mut weight) = (Vec::new(), 0);
        loop {
            let row = rows.try_next().await?;
            let last = row.is_none();
            weight += row.as_ref().map_or(0, Row::weight);
            piece.extend(row);
            if last || weight >= PIECE {
                piece.iter_mut().try_for_each(|row| self.screen.pass(row))?;
                if self.has_unique_keys() {
                    self.evict_for(&piece, refresh).await?;
                }
                self.transaction.upsert(self.table, &piece, expect).await?;
                refresh.rows += piece.len();
                piece.clear();
                weight = 0;
            }
            if last {
                return Ok(());
            }
        }
    }

    async fn evict_for(&mut self, piece: &[Row], refresh: &mut Refresh) -> Result<()> {
        let Evicted { removed, rivals } = self.transaction.evict(self.table, piece).await?;
        if !rivals.is_empty() || removed.iter().any(|key| refresh.written.contains(key)) {
            let detail = "two rows of the source share a value that is unique on the target";
            let fix = "Drop the target's unique key, or make the source's rows distinct.";
            return Err(Reason::TargetRejectedRow.at(&self.mirror.plan.target, detail).fix(fix));
        }
        refresh.evicted.extend(removed);
        for key in piece.iter().map(|row| self.key(row).detached()) {
            refresh.evicted.remove(&key);
            refresh.written.insert(key);
        }
        Ok(())
    }

    fn has_unique_keys(&self) -> bool {
        !self.mirror.target.unique_keys.is_empty()
    }

    fn key(&self, row: &Row) -> Row {
        row.prefix(self.mirror.plan.key_width)
    }
}
