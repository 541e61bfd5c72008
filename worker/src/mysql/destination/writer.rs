//! Writes rows to the target, in transactions that also write the checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures::StreamExt;

use super::control::Fence;
use super::history;
use super::reader::Reader;
use super::statements::Statements;
use crate::connector::{self, CheckpointUpdate, Evicted, Expect, Expired};
use crate::model::{Cell, Result, Row, Side, Table};
use crate::mysql::cells::Cells;
use crate::mysql::error::{explain, is_collision};
use crate::mysql::values::slices;

/// For fewer rows than this, the extra round trips of LOAD DATA cost more than they save.
const LOAD_ROWS: usize = 200;

pub struct Writer {
    reader: Reader,
    fence: Fence,
}

impl Writer {
    pub fn new(reader: Reader, fence: Fence) -> Self {
        Self { reader, fence }
    }
}

impl connector::TargetWriter for Writer {
    type Transaction<'a> = Transaction<'a>;

    fn reader(&mut self) -> &mut impl connector::TargetReader {
        &mut self.reader
    }

    async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.reader.session.command("BEGIN").await?;
        Ok(Transaction { reader: &mut self.reader, fence: &self.fence })
    }
}

/// A transaction needs no rollback: the engine abandons one only by closing its connection.
pub struct Transaction<'a> {
    reader: &'a mut Reader,
    fence: &'a Fence,
}

impl Transaction<'_> {
    fn statements<'t>(&self, table: &'t Table) -> Statements<'t> {
        Statements::new(table, self.reader.session.server.is_mariadb)
    }

    /// Runs one statement for each slice of `rows`, and returns the keys that the statements select.
    /// `sql` builds the statement for a number of rows, and `bound` lists the columns to bind, in turn.
    async fn run(
        &mut self,
        table: &Table,
        rows: &[Row],
        bound: &[&[usize]],
        sql: impl Fn(usize) -> String,
    ) -> Result<Vec<Row>> {
        let statements = self.statements(table);
        let plan = &table.plan;
        let mut keys = Vec::new();
        let mut cells = Cells::default();
        for slice in slices(rows, plan.width, self.reader.session.server.max_packet / 4) {
            let values = bound.iter().flat_map(|columns| statements.codec.values(columns, slice));
            let object = plan.target_table();
            let results = self
                .reader
                .session
                .write_strictly(object, &sql(slice.len()), values.collect())
                .await
                .map_err(|problem| {
                    let is_shared = plan.scope().is_some() && is_collision(&problem);
                    if is_shared { plan.id.scope_conflict() } else { problem }
                })?;
            keys.extend(results.into_iter().map(|result| statements.codec.row(result, &mut cells)));
        }
        Ok(keys)
    }

    /// Inserts rows with LOAD DATA LOCAL, which only warns when it skips a row or truncates a value. If
    /// that happens, this undoes the load and returns `false`.
    async fn try_load(&mut self, table: &Table, rows: &[Row]) -> Result<bool> {
        let statements = self.statements(table);
        let lines = bytes::Bytes::from(statements.lines(rows));
        let packet_size = self.reader.session.server.max_packet.min(1 << 20) / 2;
        let packets = (0..lines.len())
            .step_by(packet_size)
            .map(move |start| Ok(lines.slice(start..lines.len().min(start + packet_size))));
        self.reader.session.command("SAVEPOINT loading").await?;

        let session = &mut self.reader.session;
        session.connection.set_infile_handler(async { Ok(futures::stream::iter(packets).boxed()) });
        let loaded = session.execute(&statements.load()).await;
        loaded.map_err(|error| explain(Side::Target, table.plan.target_table(), &error))?;
        let connection = &session.connection;
        let is_intact =
            connection.get_warnings() == 0 && connection.affected_rows() == rows.len() as u64;
        if !is_intact {
            self.reader.session.command("ROLLBACK TO loading").await?;
        }
        Ok(is_intact)
    }
}

/// Groups rows by their values in the columns of a unique key. A row with a NULL there cannot collide,
/// and is left out. Values that are equal only under a collation stay apart, and fail in the upsert.
fn group_by_unique_value<'r>(
    rows: &'r [Row],
    columns: &[usize],
) -> impl Iterator<Item = Vec<&'r Row>> + use<'r> {
    let mut groups: HashMap<Vec<Cell>, Vec<&Row>> = HashMap::default();
    for row in rows {
        let cells = row.cells().enumerate().filter(|(column, _)| columns.contains(column));
        let value: Vec<Cell> = cells.map(|(_, cell)| cell).collect();
        if !value.contains(&Cell::Null) {
            groups.entry(value).or_default().push(row);
        }
    }
    groups.into_values()
}

impl connector::Transaction for Transaction<'_> {
    async fn reader(&mut self) -> Result<&mut impl connector::TargetReader> {
        Ok(self.reader)
    }

    async fn truncate(&mut self, table: &Table) -> Result<u64> {
        let sql = self.statements(table).truncate();
        self.reader.session.write_strictly(&table.plan.target, &sql, Vec::new()).await?;
        Ok(self.reader.session.connection.affected_rows())
    }

    async fn delete(&mut self, table: &Table, keys: &[Row]) -> Result<()> {
        let statements = self.statements(table);
        if statements.folded_key.is_empty() {
            self.run(table, keys, &[&statements.key], |count| statements.delete(count)).await?;
            return Ok(());
        }
        for key in keys.chunks(1) {
            self.run(table, key, &[&statements.key, &statements.folded_key], |_| {
                statements.delete_exactly()
            })
            .await?;
        }
        Ok(())
    }

    async fn delete_copies(&mut self, table: &Table, rows: &[Row]) -> Result<()> {
        let statements = self.statements(table);
        let plan = &table.plan;
        for copies in rows.chunk_by(Row::eq) {
            let mut values = statements.codec.values(&statements.assignable, &copies[..1]);
            values.extend(statements.codec.values(&statements.searchable_texts(), &copies[..1]));
            values.push(copies.len().into());
            self.reader
                .session
                .write_strictly(&plan.target, &statements.delete_copies(), values)
                .await?;
        }
        Ok(())
    }

    async fn evict(&mut self, table: &Table, rows: &[Row]) -> Result<Evicted> {
        let statements = self.statements(table);
        let Table { plan, target, .. } = table;
        let mut evicted = Evicted::default();
        for columns in target.unique_keys.iter().map(|unique| &unique.columns) {
            let mut uncontested = Vec::new();
            for group in group_by_unique_value(rows, columns) {
                match group[..] {
                    [only] => uncontested.push(only.clone()),
                    _ => {
                        evicted.colliding.extend(group.iter().map(|row| row.prefix(plan.key_width)))
                    }
                }
            }

            // Delete the target rows that have one of these unique values under another key.
            let with_key =
                Vec::from_iter(BTreeSet::from_iter(statements.key.iter().chain(columns).copied()));
            let find_others = |count| statements.find_others(columns, &with_key, count);
            let others = self.run(table, &uncontested, &[columns, &with_key], find_others).await?;
            self.delete(table, &others).await?;
            evicted.removed.extend(others);
        }
        Ok(evicted)
    }

    async fn upsert(&mut self, table: &Table, rows: &[Row], expect: Expect) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        if expect == Expect::New && rows.len() >= LOAD_ROWS && self.reader.session.server.loads_data
        {
            let is_loaded = self.try_load(table, rows).await?;
            if is_loaded {
                return Ok(());
            }
        }
        let statements = self.statements(table);
        let columns = &statements.assignable;
        self.run(table, rows, &[columns], |count| statements.upsert(columns, count)).await?;
        Ok(())
    }

    async fn patch(&mut self, table: &Table, rows: &[Row]) -> Result<Vec<usize>> {
        let statements = self.statements(table);
        let key = &statements.key;
        let found = self.run(table, rows, &[key], |count| statements.find(key, count)).await?;
        let found = HashSet::from_iter(found);

        let mut missing = Vec::new();
        // Rows that have values for the same columns share a statement.
        let mut rows_by_columns = BTreeMap::<Vec<usize>, Vec<Row>>::new();
        for (index, row) in rows.iter().enumerate() {
            if !found.contains(&row.prefix(key.len())) {
                missing.push(index);
                continue;
            }
            let mut columns = Vec::new();
            for (column, cell) in row.cells().enumerate() {
                if cell != Cell::Absent && statements.assignable.contains(&column) {
                    columns.push(column);
                }
            }
            rows_by_columns.entry(columns).or_default().push(row.clone());
        }
        for (columns, rows) in rows_by_columns {
            self.run(table, &rows, &[&columns], |count| statements.upsert(&columns, count)).await?;
        }
        Ok(missing)
    }

    async fn append_history(&mut self, table: &Table, rows: &[Row]) -> Result<()> {
        history::append(&mut self.reader.session, &table.plan, rows).await
    }

    async fn expire_history(
        &mut self,
        table: &Table,
        after: i64,
        rows: usize,
        age: Duration,
    ) -> Result<Expired> {
        history::expire(&mut self.reader.session, &table.plan, after, rows, age).await
    }

    async fn check_fence(&mut self) -> Result<()> {
        self.fence.check(&mut self.reader.session).await
    }

    /// Whether MySQL waits for its disk is a setting of the whole server.
    async fn commit(self, commits: i64, checkpoint: &CheckpointUpdate) -> Result<()> {
        self.fence.checkpoint(&mut self.reader.session, commits, checkpoint).await?;
        self.reader.session.command("COMMIT").await
    }
}
