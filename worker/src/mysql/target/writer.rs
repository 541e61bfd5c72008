//! Target transactions.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures::StreamExt;

use super::control::Fence;
use super::history;
use super::statements::Statements;
use super::view::View;
use crate::engine::{self, Checkpoint, Evicted, Expect};
use crate::model::{Cell, Mirror, Result, Row, Side};
use crate::mysql::cells::Cells;
use crate::mysql::error::explain;
use crate::mysql::values::slices;

/// With fewer rows, LOAD DATA does not earn its extra round trips.
const LOAD_ROWS: usize = 200;

pub struct Writer {
    view: View,
    fence: Fence,
    mirrors: Rc<[Mirror]>,
}

impl Writer {
    pub fn new(view: View, fence: Fence) -> Self {
        Self { mirrors: view.mirrors.clone(), view, fence }
    }
}

impl engine::Writer for Writer {
    type Transaction<'a> = Transaction<'a>;

    fn view(&mut self) -> &mut impl engine::View {
        &mut self.view
    }

    async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.view.session.command("BEGIN").await?;
        Ok(Transaction { view: &mut self.view, fence: &self.fence, mirrors: &self.mirrors })
    }
}

/// It is abandoned only with its whole session, and closing the connection rolls it back.
pub struct Transaction<'a> {
    view: &'a mut View,
    fence: &'a Fence,
    mirrors: &'a [Mirror],
}

impl<'a> Transaction<'a> {
    fn statements(&self, table: usize) -> Statements<'a> {
        Statements::new(&self.mirrors[table], self.view.session.server.is_mariadb)
    }

    /// Runs a statement for each slice of `rows`, binding each list of cells in turn. Returns the
    /// keys that it selects.
    async fn run(
        &mut self,
        table: usize,
        rows: &[Row],
        bound: &[&[usize]],
        sql: impl Fn(usize) -> String,
    ) -> Result<Vec<Row>> {
        let (statements, plan) = (self.statements(table), &self.mirrors[table].plan);
        let (mut keys, mut cells) = (Vec::new(), Cells::default());
        for slice in slices(rows, plan.width, self.view.session.server.max_packet / 4) {
            let values = bound.iter().flat_map(|columns| statements.codec.values(columns, slice));
            let object = plan.target_table();
            let results =
                self.view.session.strictly(object, &sql(slice.len()), values.collect()).await?;
            keys.extend(results.into_iter().map(|result| statements.codec.row(result, &mut cells)));
        }
        Ok(keys)
    }

    /// LOAD DATA LOCAL skips and cuts rows with no more than a warning. So this returns `false`,
    /// having written nothing, unless every row went in untouched.
    async fn try_load(&mut self, table: usize, rows: &[Row]) -> Result<bool> {
        let statements = self.statements(table);
        let lines = bytes::Bytes::from(statements.lines(rows));
        let packet = self.view.session.server.max_packet.min(1 << 20) / 2;
        let packets = (0..lines.len())
            .step_by(packet)
            .map(move |at| Ok(lines.slice(at..lines.len().min(at + packet))));
        self.view.session.command("SAVEPOINT loading").await?;

        let session = &mut self.view.session;
        session.connection.set_infile_handler(async { Ok(futures::stream::iter(packets).boxed()) });
        let loaded = session.execute(&statements.load()).await;
        loaded.map_err(|error| {
            explain(Side::Target, self.mirrors[table].plan.target_table(), &error)
        })?;
        let connection = &session.connection;
        let whole =
            connection.get_warnings() == 0 && connection.affected_rows() == rows.len() as u64;
        if !whole {
            self.view.session.command("ROLLBACK TO loading").await?;
        }
        Ok(whole)
    }
}

impl engine::Transaction for Transaction<'_> {
    async fn view(&mut self) -> Result<&mut impl engine::View> {
        Ok(self.view)
    }

    async fn truncate(&mut self, table: usize) -> Result<u64> {
        let sql = self.statements(table).truncate();
        self.view.session.strictly(&self.mirrors[table].plan.target, &sql, Vec::new()).await?;
        Ok(self.view.session.connection.affected_rows())
    }

    async fn delete(&mut self, table: usize, keys: &[Row]) -> Result<()> {
        let (statements, plan) = (self.statements(table), &self.mirrors[table].plan);
        if !plan.is_keyless() {
            return self
                .run(table, keys, &[&statements.key], |rows| statements.delete(rows))
                .await
                .map(drop);
        }
        for copies in keys.chunk_by(Row::eq) {
            let values = [
                statements.codec.values(&statements.given, &copies[..1]),
                vec![copies.len().into()],
            ]
            .concat();
            self.view.session.strictly(&plan.target, &statements.delete_copies(), values).await?;
        }
        Ok(())
    }

    async fn evict(&mut self, table: usize, rows: &[Row]) -> Result<Evicted> {
        let (statements, Mirror { plan, target }) = (self.statements(table), &self.mirrors[table]);
        let mut evicted = Evicted::default();
        for columns in target.unique_keys.iter().map(|unique| &unique.columns) {
            // Rivals under a collation that ignores case are not seen here, and fail the upsert.
            let mut holders: HashMap<Vec<Cell>, Vec<&Row>> = HashMap::default();
            for row in rows {
                let value: Vec<Cell> = row
                    .cells()
                    .enumerate()
                    .filter(|(at, _)| columns.contains(at))
                    .map(|(_, cell)| cell)
                    .collect();
                if !value.contains(&Cell::Null) {
                    holders.entry(value).or_default().push(row);
                }
            }
            let (alone, rivals): (Vec<_>, Vec<_>) =
                holders.into_values().partition(|rows| rows.len() == 1);
            evicted
                .rivals
                .extend(rivals.concat().into_iter().map(|row| row.prefix(plan.key_width)));

            let alone: Vec<Row> = alone.concat().into_iter().cloned().collect();
            let with_key =
                Vec::from_iter(BTreeSet::from_iter(statements.key.iter().chain(columns).copied()));
            let others = self
                .run(table, &alone, &[columns, &with_key], |rows| {
                    statements.find_others(columns, &with_key, rows)
                })
                .await?;
            self.delete(table, &others).await?;
            evicted.removed.extend(others);
        }
        Ok(evicted)
    }

    async fn upsert(&mut self, table: usize, rows: &[Row], expect: Expect) -> Result<()> {
        let loadable =
            expect == Expect::New && rows.len() >= LOAD_ROWS && self.view.session.server.loads_data;
        if rows.is_empty() || loadable && self.try_load(table, rows).await? {
            return Ok(());
        }
        let statements = self.statements(table);
        self.run(table, rows, &[&statements.given], |rows| {
            statements.upsert(&statements.given, rows)
        })
        .await
        .map(drop)
    }

    async fn patch(&mut self, table: usize, rows: &[Row]) -> Result<Vec<usize>> {
        let statements = self.statements(table);
        let key = &statements.key;
        let found = HashSet::from_iter(
            self.run(table, rows, &[key], |rows| statements.find(key, rows)).await?,
        );
        let (mut missing, mut shapes) = (Vec::new(), BTreeMap::<Vec<usize>, Vec<Row>>::new());
        for (at, row) in rows.iter().enumerate() {
            if found.contains(&row.prefix(key.len())) {
                let present = row
                    .cells()
                    .enumerate()
                    .filter(|(at, cell)| *cell != Cell::Absent && statements.given.contains(at));
                shapes.entry(present.map(|(at, _)| at).collect()).or_default().push(row.clone());
            } else {
                missing.push(at);
            }
        }
        for (columns, rows) in shapes {
            self.run(table, &rows, &[&columns], |rows| statements.upsert(&columns, rows)).await?;
        }
        Ok(missing)
    }

    async fn append(&mut self, table: usize, rows: &[Row]) -> Result<()> {
        history::append(&mut self.view.session, &self.mirrors[table].plan, rows).await
    }

    async fn expire(
        &mut self,
        table: usize,
        after: i64,
        rows: usize,
        age: Duration,
    ) -> Result<Option<i64>> {
        history::expire(&mut self.view.session, &self.mirrors[table].plan, after, rows, age).await
    }

    async fn check_fence(&mut self) -> Result<()> {
        self.fence.check(&mut self.view.session).await
    }

    async fn commit(self, commits: i64, checkpoint: &Checkpoint) -> Result<()> {
        self.fence.checkpoint(&mut self.view.session, commits, checkpoint).await?;
        self.view.session.command("COMMIT").await
    }
}
