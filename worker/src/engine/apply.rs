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
use super::compare::{Held, LOOKUP_KEYS, Strays, Table};
use super::screen::Screen;
use super::{Evicted, Expect, Reader, Snapshot, Transaction, View};
use crate::model::{Result, Row};

/// The rows that are re-read tend to be large, and no snapshot may stay open for long.
const REREAD_KEYS: usize = 500;

/// Each stale row that is put right may evict the next, through the whole table. After this many
/// such steps the last are left to another sweep.
const STALE_EVICTIONS: usize = 16;

/// Likewise for the rows that one batch's cascades hit.
const CASCADE_ROWS: usize = 50_000;

pub struct Apply<'a, T> {
    transaction: &'a mut T,
    table: Table<'a>,
    /// Whether the target may hold rows that the stream knows nothing of.
    stale: bool,
    screen: Screen<'a>,
    tally: &'a mut Tally,
}

/// What a transaction has to add to a table's cursor.
#[derive(Default, PartialEq)]
pub struct Tally {
    pub copied: i64,
    pub pruned: i64,
    pub nulled: i64,
    /// At least as many rows as it deleted, for whatever cause.
    pub deleted: i64,
    /// Whether it leaves rows that only a sweep will put right.
    pub doubt: bool,
}

/// What writing from one snapshot has done so far.
#[derive(Default)]
struct Refresh {
    /// Tracked only where the target has other unique keys.
    written: HashSet<Row>,
    evicted: HashSet<Row>,
}

impl<'a, T: Transaction> Apply<'a, T> {
    pub fn new(
        transaction: &'a mut T,
        table: Table<'a>,
        stale: bool,
        tally: &'a mut Tally,
    ) -> Self {
        Self { transaction, table, stale, screen: Screen::new(table.mirror), tally }
    }

    pub async fn batch(mut self, mut writes: Writes, reader: &mut impl Reader) -> Result<()> {
        let table = self.table;
        self.tally.doubt |= writes.doubt;
        if writes.truncate {
            self.tally.deleted += self.transaction.truncate(table.at).await? as i64;
        }
        if table.mirror.plan.history.is_some() {
            self.tally.nulled += writes.nulled;
            return self.transaction.append(table.at, &writes.inserts).await;
        }
        if table.mirror.plan.is_keyless() {
            // A row that does not fit is not there to be deleted.
            writes.deletes.retain_mut(|row| self.screen.pass(row, &mut 0).is_ok());
            writes
                .inserts
                .iter_mut()
                .try_for_each(|row| self.screen.pass(row, &mut self.tally.nulled))?;
            self.tally.deleted += writes.deletes.len() as i64;
            self.transaction.delete(table.at, &writes.deletes).await?;
            return self.transaction.upsert(table.at, &writes.inserts, Expect::New).await;
        }
        self.delete(std::mem::take(&mut writes.deletes)).await?;

        let mut unsure: HashSet<Row> = std::mem::take(&mut writes.rereads).into_iter().collect();
        if self.stale {
            // A patch would keep the old cells of a row that the sweep has passed over.
            unsure.extend(writes.patches.drain(..).map(|row| table.key(&row)));
        }
        // Only the table's current row stalls, so correcting it on the source is a way out.
        for rows in [&mut writes.inserts, &mut writes.updates, &mut writes.patches] {
            let misfits =
                rows.extract_if(.., |row| self.screen.pass(row, &mut self.tally.nulled).is_err());
            unsure.extend(misfits.map(|row| table.key(&row)));
        }
        if self.has_unique_keys() {
            self.make_room(&mut writes, &mut unsure).await?;
        }
        let missing = self.transaction.patch(table.at, &writes.patches).await?;
        unsure.extend(missing.into_iter().map(|at| table.key(&writes.patches[at])));
        self.transaction.upsert(table.at, &writes.updates, Expect::Existing).await?;
        self.transaction.upsert(table.at, &writes.inserts, Expect::New).await?;
        for (cascade, values) in writes.cascades {
            self.trace(cascade, values, &mut unsure).await?;
        }

        for keys in Vec::from_iter(unsure).chunks(REREAD_KEYS) {
            let mut snapshot = reader.snapshot(&table.mirror.plan).await?;
            let refresh = Refresh { evicted: keys.iter().cloned().collect(), ..Refresh::default() };
            self.reread(&mut snapshot, refresh).await?;
            snapshot.close().await?;
        }
        Ok(())
    }

    /// Makes the target hold a range of the source's keys, and returns how many rows that is.
    pub async fn fill(mut self, range: &KeyRange, reader: &mut impl Reader) -> Result<usize> {
        let mut snapshot = reader.snapshot(&self.table.mirror.plan).await?;
        let (mut refresh, mut count) = (Refresh::default(), 0);
        let mut rows = snapshot.rows_in(range).await?;
        let (mut screen, mut nulled) = (Screen::new(self.table.mirror), 0);
        let mut next = screen.piece(&mut rows, &mut nulled).await?;
        while let Some(piece) = next {
            count += piece.len();
            // The next piece is read while the target is busy with this one.
            let write = self.write_differing(piece, &mut refresh);
            ((), next) = tokio::try_join!(biased; write, screen.piece(&mut rows, &mut nulled))?;
        }
        self.tally.nulled += nulled;
        drop(rows);
        self.reread(&mut snapshot, refresh).await?;
        snapshot.close().await.map(|()| count)
    }

    /// Replaces every row of a table that has no key. Returns the transactions that the new ones are from.
    pub async fn refill(mut self, reader: &mut impl Reader) -> Result<String> {
        let had = self.transaction.truncate(self.table.at).await?;
        let (mut snapshot, cut) = reader.cut(&self.table.mirror.plan).await?;
        let mut rows = snapshot.all_rows().await?;
        while let Some(piece) = self.screen.piece(&mut rows, &mut self.tally.nulled).await? {
            self.transaction.upsert(self.table.at, &piece, Expect::New).await?;
            self.tally.copied += piece.len() as i64;
        }
        drop(rows);
        self.tally.pruned = (had as i64 - self.tally.copied).max(0);
        self.tally.deleted += self.tally.pruned;
        snapshot.close().await.map(|()| cut)
    }

    /// Deletes what the source does not select from a range of the target's keys, and returns how
    /// many there were.
    pub async fn prune(mut self, range: &KeyRange, reader: &mut impl Reader) -> Result<usize> {
        let table = self.table;
        let keys: Vec<Row> =
            self.transaction.view().await?.keys_in(table.at, range).await?.try_collect().await?;
        let (count, mut snapshot) = (keys.len(), reader.snapshot(&table.mirror.plan).await?);
        let Strays { unselected, respelt } = table.strays(&mut snapshot, keys).await?;
        self.transaction.delete(table.at, &unselected).await?;
        self.tally.pruned += unselected.len() as i64;
        self.tally.deleted += unselected.len() as i64;
        let refresh = Refresh { evicted: respelt.into_iter().collect(), ..Refresh::default() };
        self.reread(&mut snapshot, refresh).await?;
        snapshot.close().await.map(|()| count)
    }

    async fn make_room(&mut self, writes: &mut Writes, unsure: &mut HashSet<Row>) -> Result<()> {
        let rows = [&writes.inserts[..], &writes.updates, &writes.patches].concat();
        let Evicted { removed, rivals } = self.evict(&rows).await?;
        let (mut removed, rivals) = (HashSet::from_iter(removed), HashSet::from_iter(rivals));
        for rows in [&mut writes.inserts, &mut writes.updates, &mut writes.patches] {
            rows.retain(|row| !rivals.contains(&self.table.key(row)));
        }
        for row in writes.inserts.iter().chain(&writes.updates) {
            removed.remove(&self.table.key(row));
        }
        unsure.extend(removed.into_iter().chain(rivals));
        Ok(())
    }

    /// Finds the rows that a cascade has hit: on the target they still refer to the deleted values.
    async fn trace(
        &mut self,
        cascade: usize,
        values: Vec<Row>,
        unsure: &mut HashSet<Row>,
    ) -> Result<()> {
        let plan = &self.table.mirror.plan;
        let columns = plan.traced_by(&plan.source.cascades[cascade]);
        for values in values.chunks(LOOKUP_KEYS) {
            let Some(columns) = columns.as_ref().filter(|_| !self.tally.doubt) else {
                self.tally.doubt = true;
                break;
            };
            let found = self
                .transaction
                .view()
                .await?
                .keys_with(self.table.at, columns, values, CASCADE_ROWS)
                .await?;
            let found: Vec<Row> = found.try_collect().await?;
            match unsure.len() + found.len() < CASCADE_ROWS {
                true => unsure.extend(found),
                false => self.tally.doubt = true,
            }
        }
        Ok(())
    }

    /// Makes the evicted keys match the snapshot, and then those that this evicts in turn.
    async fn reread(&mut self, snapshot: &mut impl Snapshot, mut refresh: Refresh) -> Result<()> {
        for step in 0.. {
            let keys = Vec::from_iter(refresh.evicted.drain());
            if keys.is_empty() || self.stale && step == STALE_EVICTIONS {
                self.tally.doubt |= !keys.is_empty();
                break;
            }
            let (keys, impossible): (Vec<Row>, _) =
                keys.into_iter().partition(self.table.is_askable());
            self.delete(impossible).await?;
            for keys in keys.chunks(REREAD_KEYS) {
                let found: HashSet<Row> = snapshot.keys_at(keys).await?.try_collect().await?;
                // Deletes go first: a key that is gone may equal, in another spelling, one that is not.
                let gone = keys.iter().filter(|key| !found.contains(*key) && key.is_whole());
                self.delete(gone.cloned().collect()).await?;
                let present = Vec::from_iter(found);
                let mut rows = snapshot.rows_at(&present).await?;
                while let Some(piece) = self.screen.piece(&mut rows, &mut self.tally.nulled).await?
                {
                    self.write(&piece, Expect::Existing, &mut refresh).await?;
                }
            }
        }
        Ok(())
    }

    async fn delete(&mut self, mut keys: Vec<Row>) -> Result<()> {
        keys.retain(|key| self.screen.could_hold(key));
        self.tally.deleted += keys.len() as i64;
        self.transaction.delete(self.table.at, &keys).await
    }

    async fn evict(&mut self, rows: &[Row]) -> Result<Evicted> {
        let evicted = self.transaction.evict(self.table.at, rows).await?;
        self.tally.deleted += evicted.removed.len() as i64;
        Ok(evicted)
    }

    async fn write_differing(&mut self, mut new: Vec<Row>, refresh: &mut Refresh) -> Result<()> {
        let mut changed = Vec::new();
        if self.stale {
            let held = self.table.held(self.transaction.view().await?, &new).await?;
            for (row, held) in std::mem::take(&mut new).into_iter().zip(held) {
                match held {
                    Held::Same => {}
                    Held::Different => changed.push(row),
                    Held::Missing => new.push(row),
                }
            }
        }
        self.tally.copied += (changed.len() + new.len()) as i64;
        self.write(&changed, Expect::Existing, refresh).await?;
        self.write(&new, Expect::New, refresh).await
    }

    /// Writes rows of a snapshot. If two of them collide, the source does break the target's key.
    async fn write(&mut self, rows: &[Row], expect: Expect, refresh: &mut Refresh) -> Result<()> {
        if self.has_unique_keys() {
            let Evicted { removed, rivals } = self.evict(rows).await?;
            if !rivals.is_empty() || removed.iter().any(|key| refresh.written.contains(key)) {
                let detail = "two rows of the source share a value that is unique on the target";
                let fix = "Drop the target's unique key, or make the source's rows distinct.";
                return Err(Reason::TargetRejectedRow
                    .at(&self.table.mirror.plan.target, detail)
                    .fix(fix));
            }
            refresh.evicted.extend(removed);
            for key in rows.iter().map(|row| self.table.key(row).detached()) {
                refresh.evicted.remove(&key);
                refresh.written.insert(key);
            }
        }
        self.transaction.upsert(self.table.at, rows, expect).await
    }

    fn has_unique_keys(&self) -> bool {
        !self.table.mirror.target.unique_keys.is_empty()
    }
}
