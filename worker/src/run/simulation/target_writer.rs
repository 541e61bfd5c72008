//! A connection to the simulated target, which may sort keys backwards, and has the oracle check every commit.

use std::collections::BTreeMap;
use std::slice::from_ref;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use penstock_crds::Reason;
use penstock_crds::state::{KeyPart, KeyRange, Sweep};

use super::oracle;
use super::world::{
    BODY, CODE, HistoryRow, ID, KEYLESS, PARENT, REFUSED_BODY, TABLES, TargetRow, World, checksums,
    column_index, first_value, is_in_buckets, is_in_partition, is_within, key_parts, pack,
    round_trip, table_index, world,
};
use crate::connector::{
    CheckpointUpdate, Durability, Evicted, Expect, Expired, Rows, TargetReader, TargetWriter,
    Transaction,
};
use crate::model::{Buckets, Cell, Checksums, Column, Hashing, Result, Row, Table, Window};

/// Its fields are what the open transaction has written.
#[derive(Default)]
pub struct Connection {
    /// By table and key. `None` is a delete.
    keyed: BTreeMap<(usize, u8), Option<TargetRow>>,
    /// All the rows of the table without a key, once the transaction has touched it.
    keyless: Option<Vec<TargetRow>>,
    /// By table, the rows that were added without a look for their key.
    loaded: Vec<(usize, TargetRow)>,
    history: Vec<HistoryRow>,
}

fn rank(key: u8) -> u8 {
    if world(|world| world.sorts_backwards) { !key } else { key }
}

fn require_key(table: &Table) {
    assert!(!table.target.lacks_key(), "a table was searched before it had its key");
}

fn index_of(table: &Table) -> usize {
    table_index(&table.plan.target.name)
}

fn key_of(row: &TargetRow) -> u8 {
    row[ID].unwrap()
}

/// Returns `base` with the cells of `row` that are not absent.
fn overlay(table: &Table, row: &Row, mut base: TargetRow) -> TargetRow {
    for (column, cell) in table.plan.replicated().iter().zip(row.cells()) {
        if let Cell::Value(value) = cell {
            base[column_index(&column.name)] = Some(value[0]);
        }
    }
    base
}

fn unpack(table: &Table, row: &Row) -> TargetRow {
    overlay(table, row, TargetRow::default())
}

fn check_constraint(table: &Table, rows: &[Row]) -> Result<()> {
    if rows.iter().any(|row| unpack(table, row)[BODY] == Some(REFUSED_BODY)) {
        return Err(
            Reason::TargetRejectedRow.at(table.plan.target_table(), "a constraint refused a row")
        );
    }
    Ok(())
}

fn pack_row(columns: &[Column], row: &TargetRow) -> Row {
    pack(columns, |column| row[column].as_ref().map_or(Cell::Null, |v| Cell::Value(from_ref(v))))
}

impl Connection {
    /// The table's rows as the open transaction sees them, sorted.
    fn rows(&self, table: usize) -> Vec<TargetRow> {
        let committed = || world(|world| world.mirror(TABLES[table]).rows.clone());
        let mut rows = match &self.keyless {
            Some(rows) if table == KEYLESS => rows.clone(),
            _ => committed(),
        };
        for (&(_, key), written) in self.keyed.range((table, 0)..(table + 1, 0)) {
            rows.retain(|row| key_of(row) != key);
            rows.extend(*written);
        }
        rows.sort();
        rows
    }

    fn keyless_rows(&mut self) -> &mut Vec<TargetRow> {
        let rows = self.rows(KEYLESS);
        self.keyless.insert(rows)
    }

    async fn select(
        &self,
        table: &Table,
        columns: &[Column],
        is_wanted: impl Fn(&TargetRow) -> bool,
    ) -> Result<Rows<'static>> {
        let rows = self.rows(index_of(table)).into_iter().filter(is_wanted);
        let rows = Vec::from_iter(rows.map(|row| Ok(pack_row(columns, &row))));
        round_trip().await?;
        Ok(stream::iter(rows).boxed_local())
    }
}

impl TargetReader for Connection {
    async fn chunk_end(
        &mut self,
        table: &Table,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>> {
        round_trip().await?;
        let mut keys = Vec::from_iter(self.rows(index_of(table)).iter().map(key_of));
        keys.sort_by_key(|&key| rank(key));
        Ok(keys.into_iter().filter(|&key| is_within(range, key, rank)).nth(rows - 1).map(key_parts))
    }

    async fn keys_in<'a>(&'a mut self, table: &'a Table, range: &KeyRange) -> Result<Rows<'a>> {
        require_key(table);
        let is_wanted = |key| is_within(range, key, rank) && is_in_partition(range, key);
        self.select(table, table.plan.key(), |row| is_wanted(key_of(row))).await
    }

    async fn checksums(
        &mut self,
        table: &Table,
        range: &KeyRange,
        hashing: Hashing,
        limit: usize,
    ) -> Result<Option<Checksums>> {
        require_key(table);
        let is_wanted = |row: &TargetRow| is_within(range, key_of(row), rank);
        let rows = self.select(table, table.plan.replicated(), is_wanted).await?;
        let rows: Vec<Row> = rows.take(limit).try_collect().await?;
        Ok(Some(checksums(&rows, hashing)))
    }

    async fn keys_in_buckets<'a>(
        &'a mut self,
        table: &'a Table,
        range: &KeyRange,
        buckets: &Buckets,
    ) -> Result<Rows<'a>> {
        let is_wanted = |row: &TargetRow| {
            is_within(range, key_of(row), rank)
                && is_in_buckets(&pack_row(table.plan.replicated(), row), buckets)
        };
        self.select(table, table.plan.key(), is_wanted).await
    }

    async fn rows_by_key<'a>(&'a mut self, table: &'a Table, keys: &[Row]) -> Result<Rows<'a>> {
        require_key(table);
        let is_wanted = |row: &TargetRow| keys.iter().any(|key| first_value(key) == key_of(row));
        self.select(table, table.plan.replicated(), is_wanted).await
    }

    async fn existing_keys<'a>(&'a mut self, _: &'a Table, _: &[Row]) -> Result<Rows<'a>> {
        unreachable!("no simulated spec has a subset")
    }

    async fn expired_keys<'a>(&'a mut self, _: &'a Table, _: Window, _: usize) -> Result<Rows<'a>> {
        unreachable!("no simulated spec has a window")
    }

    async fn all_rows<'a>(&'a mut self, table: &'a Table) -> Result<Rows<'a>> {
        self.select(table, table.plan.replicated(), |_| true).await
    }

    async fn keys_referring_to<'a>(
        &'a mut self,
        table: &'a Table,
        _: &[usize],
        parents: &[Row],
        _: usize,
    ) -> Result<Rows<'a>> {
        let is_wanted =
            |row: &TargetRow| parents.iter().any(|parent| Some(first_value(parent)) == row[PARENT]);
        self.select(table, table.plan.key(), is_wanted).await
    }

    async fn sample_keys<'a>(&'a mut self, table: &'a Table, _: f64) -> Result<Rows<'a>> {
        self.select(table, table.plan.key(), |_| true).await
    }

    async fn keys_as_text(&mut self, _: &Table, keys: &[Row]) -> Result<Vec<Row>> {
        Ok(keys.into())
    }
}

impl TargetWriter for Connection {
    type Transaction<'a> = &'a mut Self;

    fn reader(&mut self) -> &mut impl TargetReader {
        self
    }

    async fn begin(&mut self) -> Result<&mut Self> {
        Ok(self)
    }
}

impl Transaction for &mut Connection {
    async fn reader(&mut self) -> Result<&mut impl TargetReader> {
        Ok(&mut **self)
    }

    async fn truncate(&mut self, table: &Table) -> Result<u64> {
        let index = index_of(table);
        let rows = self.rows(index);
        if index == KEYLESS {
            self.keyless_rows().clear();
        } else {
            self.keyed.extend(rows.iter().map(|row| ((index, key_of(row)), None)));
        }
        round_trip().await?;
        Ok(rows.len() as u64)
    }

    async fn delete(&mut self, table: &Table, keys: &[Row]) -> Result<()> {
        require_key(table);
        self.keyed.extend(keys.iter().map(|key| ((index_of(table), first_value(key)), None)));
        Ok(())
    }

    async fn delete_copies(&mut self, table: &Table, rows: &[Row]) -> Result<()> {
        let stored = self.keyless_rows();
        for row in rows {
            if let Some(index) = stored.iter().position(|stored| *stored == unpack(table, row)) {
                stored.remove(index);
            }
        }
        Ok(())
    }

    async fn evict(&mut self, table: &Table, rows: &[Row]) -> Result<Evicted> {
        require_key(table);
        let incoming = Vec::from_iter(rows.iter().map(|row| unpack(table, row)));
        let colliding_keys = |rows: &[TargetRow]| {
            let collides = |row: &&TargetRow| {
                incoming.iter().any(|other| other[CODE] == row[CODE] && other[ID] != row[ID])
            };
            Vec::from_iter(rows.iter().filter(collides).map(|row| pack_row(table.plan.key(), row)))
        };
        let removed = colliding_keys(&self.rows(index_of(table)));
        self.delete(table, &removed).await?;
        Ok(Evicted { removed, colliding: colliding_keys(&incoming) })
    }

    async fn upsert(&mut self, table: &Table, rows: &[Row], _: Expect) -> Result<()> {
        check_constraint(table, rows)?;
        for row in rows {
            assert!(row.is_whole() && row.cells().count() == table.plan.width);
            if table.plan.is_keyless() {
                self.keyless_rows().push(unpack(table, row));
            } else if table.target.lacks_key() {
                self.loaded.push((index_of(table), unpack(table, row)));
            } else {
                self.keyed.insert((index_of(table), first_value(row)), Some(unpack(table, row)));
            }
        }
        if rows.is_empty() { Ok(()) } else { round_trip().await }
    }

    async fn patch(&mut self, table: &Table, rows: &[Row]) -> Result<Vec<usize>> {
        require_key(table);
        check_constraint(table, rows)?;
        let mut missing = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            let key = first_value(row);
            match self.rows(index_of(table)).into_iter().find(|stored| key_of(stored) == key) {
                Some(stored) => {
                    self.keyed.insert((index_of(table), key), Some(overlay(table, row, stored)));
                }
                None => missing.push(index),
            }
        }
        Ok(missing)
    }

    async fn append_history(&mut self, _: &Table, rows: &[Row]) -> Result<()> {
        for row in rows {
            let text = |cell| match cell {
                Cell::Value(value) => Some(String::from_utf8(value.into()).unwrap()),
                _ => None,
            };
            let cells: [_; 8] = Vec::from_iter(row.cells().map(text)).try_into().unwrap();
            let [action, _, _, record, changes, _, position, _] = cells;
            let position = position.map(|position| position.parse().unwrap());
            self.history.push(HistoryRow { position, action: action.unwrap(), record, changes });
        }
        round_trip().await
    }

    /// No run lasts long enough for a row to expire.
    async fn expire_history(
        &mut self,
        _: &Table,
        _: i64,
        _: usize,
        _: Duration,
    ) -> Result<Expired> {
        Ok(Expired::default())
    }

    async fn check_fence(&mut self) -> Result<()> {
        round_trip().await
    }

    /// It may fail before it takes effect, or after.
    async fn commit(self, commits: i64, update: &CheckpointUpdate) -> Result<()> {
        round_trip().await?;
        world(|world| match update.durability {
            Durability::Flushed => world.flushed = None,
            Durability::Unflushed => {
                world.flushed.get_or_insert_with(|| world.target.clone());
            }
        });
        let mut written = Vec::from_iter(self.keyed.keys().map(|(table, _)| *table));
        written.dedup();
        if self.keyless.is_some() {
            written.push(KEYLESS);
        }
        for table in written {
            let rows = self.rows(table);
            world(|world| world.mirror(TABLES[table]).rows = rows);
        }
        let Connection { history, loaded, .. } = std::mem::take(self);
        world(|world| {
            for (table, row) in loaded {
                let mirror = world.mirror(TABLES[table]);
                assert!(mirror.lacks_key);
                mirror.rows.push(row);
                mirror.rows.sort();
            }
            if !history.is_empty() {
                world.target.history.as_mut().unwrap().extend(history);
            }
            store_checkpoint(world, commits, update);
            oracle::check_commit(world);
        });
        round_trip().await
    }
}

fn store_checkpoint(world: &mut World, commits: i64, update: &CheckpointUpdate) {
    let cursors = &mut world.target.checkpoint.as_mut().unwrap().cursors;
    assert_eq!(cursors.commits, commits);
    cursors.commits += 1;
    cursors.position = update.position.clone();
    cursors.horizon = update.horizon.clone();
    cursors.resync = update.resync.clone();
    cursors.tables.extend(update.tables.clone());

    // A table that is due will be read again from now, which has to correct whatever was wrong with it.
    for (key, _) in update.tables.iter().filter(|(_, cursor)| cursor.sweep == Sweep::Due) {
        if let Some(table) = TABLES.iter().position(|name| *key == format!("app.{name}"))
            && let Some(mirror) = &mut world.target.mirrors[table]
        {
            mirror.is_excused = false;
        }
    }
}
