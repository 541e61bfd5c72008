//! Target transactions. Every statement's result is checked, because the COMMIT of a transaction
//! that has failed reports success.

use std::pin::pin;
use std::time::Duration;

use futures::SinkExt;
use tokio_postgres::error::SqlState;

use super::control::Fence;
use super::statements::Statements;
use super::view::View;
use super::{copy, history};
use crate::engine::{self, Checkpoint, Evicted, Expect};
use crate::model::{Cell, HISTORY_COLUMNS, Mirror, Result, Row, RowBuffer};
use crate::postgres::arrays::{self, Array};

/// With fewer rows, COPY does not earn its extra round trips.
const COPY_ROWS: usize = 200;

/// After COPY meets an existing key, this many sets go straight to an upsert.
const COPY_REST: u8 = 16;

pub struct Writer {
    view: View,
    fence: Fence,
    /// By mirror.
    copy_rests: Vec<u8>,
}

impl Writer {
    pub fn new(view: View, fence: Fence) -> Self {
        Self { copy_rests: vec![0; view.mirrors.len()], view, fence }
    }

    fn statements(&self, table: usize) -> Statements<'_> {
        Statements { mirror: &self.view.mirrors[table], encoding: self.view.encoding }
    }

    async fn run(
        &self,
        table: usize,
        sql: &str,
        columns: &[Array],
    ) -> Result<Vec<tokio_postgres::Row>> {
        self.view
            .session
            .query(sql, &arrays::params(columns))
            .await
            .map_err(|error| self.view.failure(table, &error))
    }

    async fn copy(
        &self,
        sql: &str,
        rows: &[Row],
        width: usize,
    ) -> std::result::Result<u64, tokio_postgres::Error> {
        let statement = self.view.session.prepared(sql).await?;
        let mut sink = pin!(self.view.session.client.copy_in(&statement).await?);
        for message in copy::messages(rows, width, self.view.encoding) {
            sink.feed(message).await?;
        }
        sink.finish().await
    }

    /// Returns `false`, having written nothing, if a key exists already.
    async fn try_copy(&self, table: usize, rows: &[Row]) -> Result<bool> {
        self.view.session.batch("SAVEPOINT copy").await?;
        match self
            .copy(&self.statements(table).copy(), rows, self.view.mirrors[table].plan.width)
            .await
        {
            Ok(_) => self.view.session.batch("RELEASE copy").await.map(|()| true),
            Err(error) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => {
                self.view.session.batch("ROLLBACK TO copy; RELEASE copy").await.map(|()| false)
            }
            Err(error) => Err(self.view.failure(table, &error)),
        }
    }
}

impl engine::Writer for Writer {
    type Transaction<'a> = Transaction<'a>;

    fn view(&mut self) -> &mut impl engine::View {
        &mut self.view
    }

    async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.view.session.batch("BEGIN").await?;
        Ok(Transaction(self))
    }
}

/// It is abandoned only with its whole session, and closing the connection rolls it back.
pub struct Transaction<'a>(&'a mut Writer);

impl engine::Transaction for Transaction<'_> {
    fn view(&mut self) -> &mut impl engine::View {
        &mut self.0.view
    }

    async fn truncate(&mut self, table: usize) -> Result<u64> {
        let deleted =
            self.0.view.session.client.execute(&self.0.statements(table).truncate(), &[]).await;
        deleted.map_err(|error| self.0.view.failure(table, &error))
    }

    async fn delete(&mut self, table: usize, keys: &[Row]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let (plan, statements) = (&self.0.view.mirrors[table].plan, self.0.statements(table));
        let (sql, width) = if plan.is_keyless() {
            (statements.delete_copies(), plan.width)
        } else {
            (statements.delete(), plan.key_width)
        };
        self.0.run(table, &sql, &Array::columns(keys, width)).await.map(drop)
    }

    async fn evict(&mut self, table: usize, rows: &[Row]) -> Result<Evicted> {
        let Mirror { plan, target } = &self.0.view.mirrors[table];
        let (mut evicted, mut buffer) = (Evicted::default(), RowBuffer::default());
        let columns = Array::columns(rows, plan.width);
        for unique in target.unique_keys.iter().filter(|_| !rows.is_empty()) {
            for result in
                self.0.run(table, &self.0.statements(table).evict(unique), &columns).await?
            {
                let keys = if result.get(plan.key_width) {
                    &mut evicted.rivals
                } else {
                    &mut evicted.removed
                };
                keys.push(arrays::result_row(&result, plan.key_width, &mut buffer));
            }
        }
        Ok(evicted)
    }

    async fn upsert(&mut self, table: usize, rows: &[Row], expect: Expect) -> Result<()> {
        let writer = &mut *self.0;
        if rows.is_empty() {
            return Ok(());
        }
        if expect == Expect::New
            && rows.len() >= COPY_ROWS
            && writer.view.mirrors[table].target.generated.is_empty()
        {
            writer.copy_rests[table] = match writer.copy_rests[table] {
                0 if writer.try_copy(table, rows).await? => return Ok(()),
                0 => COPY_REST,
                rest => rest - 1,
            };
        }
        let columns = Array::columns(rows, writer.view.mirrors[table].plan.width);
        let Mirror { plan, target } = &writer.view.mirrors[table];
        if !target.fixed.is_empty() && !plan.is_keyless() {
            writer.run(table, &writer.statements(table).displace(), &columns).await?;
        }
        writer.run(table, &writer.statements(table).upsert(), &columns).await.map(drop)
    }

    async fn patch(&mut self, table: usize, rows: &[Row]) -> Result<Vec<usize>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let (mut columns, mut masks) =
            (Array::columns(rows, self.0.view.mirrors[table].plan.width), Array::default());
        for row in rows {
            masks.push(Cell::Value(&Vec::from_iter(
                row.cells().map(|cell| u8::from(cell == Cell::Absent)),
            )));
        }
        columns.push(masks);
        let mut found = vec![false; rows.len()];
        for result in self.0.run(table, &self.0.statements(table).patch(), &columns).await? {
            found[result.get::<_, i32>(0) as usize - 1] = true;
        }
        Ok((0..rows.len()).filter(|&at| !found[at]).collect())
    }

    async fn append(&mut self, table: usize, rows: &[Row]) -> Result<()> {
        let copied = self
            .0
            .copy(&history::copy(&self.0.view.mirrors[table].plan), rows, HISTORY_COLUMNS.len())
            .await;
        copied.map(drop).map_err(|error| self.0.view.failure(table, &error))
    }

    async fn expire(
        &mut self,
        table: usize,
        after: i64,
        rows: usize,
        age: Duration,
    ) -> Result<Option<i64>> {
        let plan = &self.0.view.mirrors[table].plan;
        let (rows, seconds, source) =
            (rows as i64, age.as_secs_f64(), plan.source.name.to_string());
        Ok(self
            .0
            .view
            .session
            .row(&history::expire(plan), &[&after, &rows, &seconds, &source])
            .await?
            .get(0))
    }

    async fn check_fence(&mut self) -> Result<()> {
        self.0.fence.check(&self.0.view.session).await
    }

    async fn commit(self, commits: i64, checkpoint: &Checkpoint) -> Result<()> {
        self.0.fence.checkpoint(&self.0.view.session, commits, checkpoint).await?;
        self.0.view.session.batch("COMMIT").await
    }
}
