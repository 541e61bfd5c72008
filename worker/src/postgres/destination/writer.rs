//! Writes rows and the checkpoint to the target in one transaction.
//!
//! Statements wait in a queue until a result is needed, the queue is full, or the transaction commits.

use std::mem::take;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use tokio_postgres::error::SqlState;

use super::changelog::{ChangeLog, Commit, Touched};
use super::control::Fence;
use super::queue::{Queue, Statement};
use super::reader::{Reader, failure};
use super::statements::Statements;
use super::views::{LiveViews, Maintained, Write, Writes};
use super::{copy, history};
use crate::connector::{self, CheckpointUpdate, Durability, Evicted, Expect, Expired};
use crate::model::{Cell, HISTORY_COLUMNS, Result, Row, RowBuffer, Side, Table, TableId};
use crate::postgres::arrays::{self, Array};
use crate::postgres::changelog::records::CHANNEL;
use crate::postgres::error::explain;
use crate::postgres::version;

/// The queue is sent once its rows take this many bytes.
const QUEUE_BYTES: usize = 1 << 20;

/// With fewer rows than this, COPY is not worth its extra round trips, unless they are large.
const MIN_COPY_ROWS: usize = 200;

/// After COPY fails on an existing key, this many sets of rows use an upsert before COPY is tried again.
const COPY_BACKOFF: u8 = 16;

/// A statement takes several kilobytes while it is being sent, and one commit may store thousands of cursors.
const MAX_QUEUED_CURSORS: usize = 100;

/// With fewer rows than this, planning a statement takes longer than running it.
const FEW_ROWS: usize = 20;
/// Has a transaction run the plans that its statements were first given. They have to use the key's index, however
/// small the table was then.
const REUSE_PLANS: &str = "set_config('plan_cache_mode', 'force_generic_plan', true), set_config('enable_seqscan', 'off', true),
    set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true)";

pub struct Writer {
    reader: Reader,
    fence: Fence,
    queue: Queue<Subject>,
    queued_bytes: usize,
    /// Whether the queue starts a transaction, and so needs a BEGIN.
    needs_begin: bool,
    /// Whether the queue has nothing but upserts of a few rows.
    is_brief: bool,
    /// For each table, how many more sets of rows use an upsert before COPY is tried again.
    copy_backoffs: HashMap<TableId, u8>,
    has_merge: bool,
    views: Rc<LiveViews>,
    /// What the open transaction has written, for the views.
    writes: Writes,
    log: Rc<ChangeLog>,
    /// The same, for the change log.
    touched: Touched,
}

/// What a queued statement is for, which decides how its failure is explained.
#[derive(Clone)]
enum Subject {
    Transaction,
    /// The check that a pooler has not moved the transaction to another server process.
    Process,
    Table(TableId),
    Checkpoint,
    /// Saving the cursor of the named target table.
    Cursor(String),
}

impl Writer {
    pub fn new(
        reader: Reader,
        fence: Fence,
        server_version: i32,
        views: Rc<LiveViews>,
        log: Rc<ChangeLog>,
    ) -> Self {
        Self {
            copy_backoffs: HashMap::default(),
            reader,
            fence,
            queue: Queue::new(),
            queued_bytes: 0,
            needs_begin: false,
            is_brief: false,
            has_merge: server_version >= version::MERGE,
            views,
            writes: Writes::default(),
            log,
            touched: Touched::default(),
        }
    }

    async fn note(&mut self, table: &Table, rows: &[Row], write: Write) -> Result<()> {
        self.views.note(&mut self.writes, table, rows, write);
        if self.log.logs(table) {
            self.touched.note(table, rows);
        }
        if self.touched.is_full() {
            self.send().await?;
            Box::pin(self.touched.spill(&self.reader.session)).await?;
        }
        Ok(())
    }

    fn command(&mut self, sql: &str) {
        self.queue.push(Subject::Transaction, sql.into());
    }

    /// Queues a statement, and sends the queue if it is full.
    async fn write(&mut self, table: &Table, sql: String, columns: Vec<Array>) -> Result<()> {
        self.push(table, sql, columns);
        if self.queued_bytes >= QUEUE_BYTES {
            self.send().await?;
        }
        Ok(())
    }

    /// Sends the queue and then this statement, and returns the statement's rows.
    async fn query(
        &mut self,
        table: &Table,
        sql: String,
        columns: Vec<Array>,
    ) -> Result<Vec<tokio_postgres::Row>> {
        self.push(table, sql, columns);
        self.send().await
    }

    fn push(&mut self, table: &Table, sql: String, columns: Vec<Array>) {
        self.is_brief = false;
        self.queued_bytes += columns.iter().map(Array::weight).sum::<usize>();
        let params = columns.into_iter().map(|column| Box::new(column) as _).collect();
        self.queue.push(Subject::Table(table.id().clone()), Statement { sql, params });
    }

    /// `setting` is an expression that changes settings for the transaction.
    fn queue_begin(&mut self, setting: &str) {
        if take(&mut self.needs_begin) {
            // This divides by zero, and so fails the transaction, if a pooler has switched the server process.
            let process = self.reader.session.process();
            let check = format!("SELECT 1 / (pg_backend_pid() = {process})::int, {setting}");
            self.queue.push_front(Subject::Process, check.as_str().into());
            self.queue.push_front(Subject::Transaction, "BEGIN".into());
        }
    }

    async fn send(&mut self) -> Result<Vec<tokio_postgres::Row>> {
        self.queue_begin("true");
        self.queued_bytes = 0;
        self.queue.send(&self.reader.session).await.map_err(|(subject, error)| {
            let is_refused = error.code() == Some(&Fence::REFUSED);
            match subject {
                Subject::Table(table) if is_refused && table.scope().is_some() => {
                    table.scope_conflict()
                }
                Subject::Table(table) => explain(Side::Target, table.target_table(), &error),
                Subject::Process if is_refused => self.reader.session.pooled(),
                Subject::Checkpoint if is_refused => self.fence.lost(),
                Subject::Cursor(target) if is_refused => Fence::table_taken(&target),
                _ => self.reader.session.failure(&error),
            }
        })
    }

    /// Inserts the rows with COPY. Returns `false`, having written nothing, if a key exists already.
    async fn try_copy(&mut self, table: &Table, rows: &[Row]) -> Result<bool> {
        self.command("SAVEPOINT copy");
        self.send().await?;
        let sql = Statements { table }.copy();
        let width = table.plan.width;
        let constant = table.plan.added_scope().map(|scope| scope.value.as_str());
        let copied =
            copy::send(&self.reader.session, &sql, rows, width, table.encoding, constant).await;
        match &copied {
            Ok(_) => {}
            Err(error) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => {
                self.reader.session.batch("ROLLBACK TO copy").await?
            }
            Err(error) => return Err(failure(table, error)),
        }
        self.command("RELEASE copy");
        Ok(copied.is_ok())
    }
}

impl connector::TargetWriter for Writer {
    type Transaction<'a> = Transaction<'a>;

    fn reader(&mut self) -> &mut impl connector::TargetReader {
        &mut self.reader
    }

    async fn begin(&mut self) -> Result<Transaction<'_>> {
        (self.needs_begin, self.is_brief) = (true, true);
        Ok(Transaction { writer: self })
    }
}

/// A transaction needs no rollback. It is abandoned only together with its session, and closing the
/// connection rolls it back.
pub struct Transaction<'a> {
    writer: &'a mut Writer,
}

impl connector::Transaction for Transaction<'_> {
    async fn reader(&mut self) -> Result<&mut impl connector::TargetReader> {
        self.writer.send().await?;
        Ok(&mut self.writer.reader)
    }

    async fn truncate(&mut self, table: &Table) -> Result<u64> {
        self.writer.writes.note_truncate(table);
        if self.writer.log.logs(table) {
            self.writer.touched.note_truncate(table);
        }
        self.writer.send().await?;
        let sql = Statements { table }.truncate();
        let deleted =
            self.writer.reader.session.call(async |client| client.execute(&sql, &[]).await).await;
        deleted.map_err(|error| failure(table, &error))
    }

    async fn delete(&mut self, table: &Table, keys: &[Row]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        self.writer.note(table, keys, Write::AddsOrRemoves).await?;
        let columns = Array::columns(keys, table.plan.key_width);
        self.writer.write(table, Statements { table }.delete(), columns).await
    }

    async fn delete_copies(&mut self, table: &Table, rows: &[Row]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.writer.note(table, rows, Write::AddsOrRemoves).await?;
        let columns = Array::columns(rows, table.plan.width);
        self.writer.write(table, Statements { table }.delete_copies(), columns).await
    }

    async fn evict(&mut self, table: &Table, rows: &[Row]) -> Result<Evicted> {
        let mut evicted = Evicted::default();
        if rows.is_empty() {
            return Ok(evicted);
        }
        let Table { plan, target, .. } = table;
        let columns = Array::columns(rows, plan.width);
        let mut buffer = RowBuffer::default();
        for unique in &target.unique_keys {
            let sql = Statements { table }.evict(unique);
            for result in self.writer.query(table, sql, columns.clone()).await? {
                let key = arrays::result_row(&result, plan.key_width, &mut buffer);
                let is_incoming: bool = result.get(plan.key_width);
                if is_incoming {
                    evicted.colliding.push(key);
                } else {
                    evicted.removed.push(key);
                }
            }
        }
        self.writer.note(table, &evicted.removed, Write::AddsOrRemoves).await?;
        Ok(evicted)
    }

    async fn upsert(&mut self, table: &Table, rows: &[Row], expect: Expect) -> Result<()> {
        let writer = &mut *self.writer;
        if rows.is_empty() {
            return Ok(());
        }
        writer
            .note(
                table,
                rows,
                if expect == Expect::New { Write::AddsOrRemoves } else { Write::Updates },
            )
            .await?;
        let has_generated_columns = !table.target.generated.is_empty();
        let is_worth_copy = rows.len() >= MIN_COPY_ROWS
            || rows.iter().map(Row::weight).sum::<usize>() >= QUEUE_BYTES;
        if expect == Expect::New && is_worth_copy && !has_generated_columns {
            if let Some(backoff @ 1..) = writer.copy_backoffs.get_mut(table.id()) {
                *backoff -= 1;
            } else if writer.try_copy(table, rows).await? {
                return Ok(());
            } else {
                writer.copy_backoffs.insert(table.id().clone(), COPY_BACKOFF);
            }
        }
        let columns = Array::columns(rows, table.plan.width);
        let Table { plan, target, .. } = table;
        if !target.fixed.is_empty() && !plan.is_keyless() {
            writer.write(table, Statements { table }.delete_unupdatable(), columns.clone()).await?;
        }
        let statements = Statements { table };
        let sql = match expect {
            Expect::Existing if writer.has_merge && !statements.may_meet_other_scopes() => {
                statements.merge()
            }
            _ => statements.upsert(),
        };
        let is_brief = writer.is_brief && rows.len() < FEW_ROWS && !target.partitioned;
        writer.write(table, sql, columns).await?;
        writer.is_brief = is_brief;
        Ok(())
    }

    async fn patch(&mut self, table: &Table, rows: &[Row]) -> Result<Vec<usize>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        self.writer.note(table, rows, Write::Updates).await?;
        let mut columns = Array::columns(rows, table.plan.width);
        let mut masks = Array::default();
        for row in rows {
            let mask = Vec::from_iter(row.cells().map(|cell| u8::from(cell == Cell::Absent)));
            masks.push(Cell::Value(&mask));
        }
        columns.push(masks);
        let mut found = vec![false; rows.len()];
        let sql = Statements { table }.patch();
        for result in self.writer.query(table, sql, columns).await? {
            found[result.get::<_, i32>(0) as usize - 1] = true;
        }
        Ok((0..rows.len()).filter(|&index| !found[index]).collect())
    }

    async fn append_history(&mut self, table: &Table, rows: &[Row]) -> Result<()> {
        self.writer.send().await?;
        let sql = history::copy(&table.plan);
        let copied = copy::send(
            &self.writer.reader.session,
            &sql,
            rows,
            HISTORY_COLUMNS.len(),
            table.encoding,
            None,
        )
        .await;
        copied.map_err(|error| failure(table, &error))?;
        self.writer.command(&format!("NOTIFY {CHANNEL}"));
        Ok(())
    }

    async fn expire_history(
        &mut self,
        table: &Table,
        after: i64,
        rows: usize,
        age: Duration,
    ) -> Result<Expired> {
        self.writer.send().await?;
        let plan = &table.plan;
        let sql = history::expire(plan);
        let rows = rows as i64;
        let seconds = age.as_secs_f64();
        let source = plan.source.name.to_string();
        let row = self.writer.reader.session.row(&sql, &[&after, &rows, &seconds, &source]).await?;
        Ok(Expired { reached: row.get(0), last_deleted: row.get(1) })
    }

    async fn check_fence(&mut self) -> Result<()> {
        self.writer.send().await?;
        self.writer.fence.check(&self.writer.reader.session).await
    }

    async fn commit(self, commits: i64, checkpoint: &CheckpointUpdate) -> Result<()> {
        let (writes, touched) = (take(&mut self.writer.writes), take(&mut self.writer.touched));
        let (live, log) = (self.writer.views.clone(), self.writer.log.clone());
        let mut views = live.lock().await;
        let has_views = views.is_affected_by(&writes);
        if has_views || log.is_open() {
            self.writer.send().await?;
        } else if self.writer.is_brief {
            self.writer.queue_begin(REUSE_PLANS);
        }
        let Writer { reader: Reader { session }, queue, fence, .. } = self.writer;
        let Maintained { failed, changes } = if has_views {
            Box::pin(views.maintain(session, writes)).await?
        } else {
            Maintained::default()
        };
        let commit = Commit {
            touched,
            cursors: &checkpoint.tables,
            position: checkpoint.position.as_deref(),
            view_changes: changes,
            stopped_views: &failed,
            ..Commit::default()
        };
        let appended =
            if log.is_open() { Box::pin(log.append(session, commit)).await? } else { None };
        let is_logged = appended.as_ref().is_some_and(|appended| appended.has_rows());
        let durability = if is_logged { Durability::Flushed } else { checkpoint.durability };
        queue.push(Subject::Checkpoint, fence.checkpoint(commits, checkpoint, durability));
        for (count, (target, cursor)) in (1..).zip(&checkpoint.tables) {
            let statement = self.writer.fence.save_cursor(target, cursor);
            self.writer.queue.push(Subject::Cursor(target.clone()), statement);
            if count % MAX_QUEUED_CURSORS == 0 {
                self.writer.send().await?;
            }
        }
        self.writer.command("COMMIT");
        self.writer.send().await?;
        views.remove(&failed);
        if let Some(appended) = appended {
            appended.confirm();
        }
        Ok(())
    }
}
