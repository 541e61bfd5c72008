//! Target transactions. A statement waits in a queue until a result is needed, or the commit.

use std::pin::pin;
use std::time::Duration;

use futures::SinkExt;
use tokio_postgres::error::SqlState;

use super::control::Fence;
use super::queue::{Queue, Statement};
use super::statements::Statements;
use super::view::View;
use super::{copy, history};
use crate::engine::{self, Checkpoint, Evicted, Expect};
use crate::model::{Cell, HISTORY_COLUMNS, Mirror, Result, Row, RowBuffer};
use crate::postgres::arrays::{self, Array};
use crate::postgres::connect::Reply;

/// The queue is sent once its rows weigh this much.
const QUEUE_BYTES: usize = 1 << 20;

/// With fewer rows, COPY does not earn its extra round trips.
const COPY_ROWS: usize = 200;

/// After COPY meets an existing key, this many sets go straight to an upsert.
const COPY_REST: u8 = 16;

pub struct Writer {
    view: View,
    fence: Fence,
    queue: Queue<Subject>,
    queued_bytes: usize,
    /// By mirror.
    copy_rests: Vec<u8>,
    has_merge: bool,
}

/// What a statement is about.
#[derive(Clone)]
enum Subject {
    Transaction,
    /// That the transaction has not been given to another server process.
    Process,
    Table(usize),
    Record,
    Cursor(String),
}

impl Writer {
    pub fn new(view: View, fence: Fence, version: i32) -> Self {
        Self {
            copy_rests: vec![0; view.mirrors.len()],
            view,
            fence,
            queue: Queue::new(),
            queued_bytes: 0,
            has_merge: version >= 150_000,
        }
    }

    fn statements(&self, table: usize) -> Statements<'_> {
        Statements { mirror: &self.view.mirrors[table], encoding: self.view.encoding }
    }

    fn command(&mut self, sql: &str) {
        self.queue.push(Subject::Transaction, sql.into());
    }

    async fn write(&mut self, table: usize, sql: String, columns: Vec<Array>) -> Result<()> {
        self.push(table, sql, columns);
        if self.queued_bytes >= QUEUE_BYTES {
            self.send().await?;
        }
        Ok(())
    }

    async fn ask(
        &mut self,
        table: usize,
        sql: String,
        columns: Vec<Array>,
    ) -> Result<Vec<tokio_postgres::Row>> {
        self.push(table, sql, columns);
        self.send().await
    }

    fn push(&mut self, table: usize, sql: String, columns: Vec<Array>) {
        self.queued_bytes += columns.iter().map(Array::weight).sum::<usize>();
        let params = columns.into_iter().map(|column| Box::new(column) as _).collect();
        self.queue.push(Subject::Table(table), Statement { sql, params });
    }

    async fn send(&mut self) -> Result<Vec<tokio_postgres::Row>> {
        self.queued_bytes = 0;
        self.queue.send(&self.view.session).await.map_err(|(subject, error)| {
            let is_refused = error.code() == Some(&Fence::REFUSED);
            match subject {
                Subject::Table(table) => self.view.failure(table, &error),
                Subject::Process if is_refused => self.view.session.pooled(),
                Subject::Record if is_refused => self.fence.lost(),
                Subject::Cursor(target) if is_refused => Fence::taken(&target),
                _ => self.view.session.failure(&error),
            }
        })
    }

    async fn copy(&self, sql: &str, rows: &[Row], width: usize) -> Reply<u64> {
        let View { session, encoding, .. } = &self.view;
        let statement = session.prepared(sql).await?;
        let copied = session.call(async |client| {
            let mut sink = pin!(client.copy_in(&statement).await?);
            for message in copy::messages(rows, width, *encoding) {
                sink.feed(message).await?;
            }
            sink.finish().await
        });
        copied.await
    }

    /// Returns `false`, having written nothing, if a key exists already.
    async fn try_copy(&mut self, table: usize, rows: &[Row]) -> Result<bool> {
        self.command("SAVEPOINT copy");
        self.send().await?;
        let copied = self
            .copy(&self.statements(table).copy(), rows, self.view.mirrors[table].plan.width)
            .await;
        match &copied {
            Ok(_) => {}
            Err(error) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => {
                self.view.session.batch("ROLLBACK TO copy").await?
            }
            Err(error) => return Err(self.view.failure(table, error)),
        }
        self.command("RELEASE copy");
        Ok(copied.is_ok())
    }
}

impl engine::Writer for Writer {
    type Transaction<'a> = Transaction<'a>;

    fn view(&mut self) -> &mut impl engine::View {
        &mut self.view
    }

    async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.command("BEGIN");
        let params = vec![Box::new(self.view.session.process()) as _];
        let sql = "SELECT 1 / (pg_backend_pid() = $1)::int".into();
        self.queue.push(Subject::Process, Statement { sql, params });
        Ok(Transaction(self))
    }
}

/// It is abandoned only with its whole session, and closing the connection rolls it back.
pub struct Transaction<'a>(&'a mut Writer);

impl engine::Transaction for Transaction<'_> {
    async fn view(&mut self) -> Result<&mut impl engine::View> {
        self.0.send().await?;
        Ok(&mut self.0.view)
    }

    async fn truncate(&mut self, table: usize) -> Result<u64> {
        self.0.send().await?;
        let sql = self.0.statements(table).truncate();
        let deleted =
            self.0.view.session.call(async |client| client.execute(&sql, &[]).await).await;
        deleted.map_err(|error| self.0.view.failure(table, &error))
    }

    async fn delete(&mut self, table: usize, keys: &[Row]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let (plan, statements) = (&self.0.view.mirrors[table].plan, self.0.statements(table));
        if plan.is_keyless() {
            let (sql, rows) = (statements.delete_copies(), Array::columns(keys, plan.width));
            return self.0.write(table, sql, rows).await;
        }
        self.0.write(table, statements.delete(), Array::columns(keys, plan.key_width)).await
    }

    async fn evict(&mut self, table: usize, rows: &[Row]) -> Result<Evicted> {
        let Mirror { plan, target } = &self.0.view.mirrors.clone()[table];
        let (mut evicted, mut buffer) = (Evicted::default(), RowBuffer::default());
        let columns = Array::columns(rows, plan.width);
        for unique in target.unique_keys.iter().filter(|_| !rows.is_empty()) {
            for result in
                self.0.ask(table, self.0.statements(table).evict(unique), columns.clone()).await?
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
            let rest = writer.copy_rests[table];
            writer.copy_rests[table] = match rest {
                0 if writer.try_copy(table, rows).await? => return Ok(()),
                0 => COPY_REST,
                rest => rest - 1,
            };
        }
        let columns = Array::columns(rows, writer.view.mirrors[table].plan.width);
        let Mirror { plan, target } = &writer.view.mirrors[table];
        if !target.fixed.is_empty() && !plan.is_keyless() {
            writer.write(table, writer.statements(table).displace(), columns.clone()).await?;
        }
        let statements = writer.statements(table);
        let sql = match expect {
            Expect::Existing if writer.has_merge => statements.merge(),
            _ => statements.upsert(),
        };
        writer.write(table, sql, columns).await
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
        for result in self.0.ask(table, self.0.statements(table).patch(), columns).await? {
            found[result.get::<_, i32>(0) as usize - 1] = true;
        }
        Ok((0..rows.len()).filter(|&at| !found[at]).collect())
    }

    async fn append(&mut self, table: usize, rows: &[Row]) -> Result<()> {
        self.0.send().await?;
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
        self.0.send().await?;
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
        self.0.send().await?;
        self.0.fence.check(&self.0.view.session).await
    }

    async fn commit(self, commits: i64, checkpoint: &Checkpoint) -> Result<()> {
        let Writer { queue, fence, .. } = self.0;
        queue.push(Subject::Record, fence.checkpoint(commits, checkpoint));
        for (target, cursor) in &checkpoint.tables {
            queue.push(Subject::Cursor(target.clone()), fence.store(target, cursor));
        }
        self.0.command("COMMIT");
        self.0.send().await.map(drop)
    }
}
