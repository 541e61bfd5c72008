//! An SQL session. Every request goes through the watchdog, which ends the wait if the server goes silent.
//!
//! Methods that return a [`Reply`] leave the caller to explain a failure, for example by naming a table.
//! Methods that return a [`Result`] attribute any failure to the server as a whole.

use std::cell::RefCell;
use std::collections::HashMap;
use std::task::ready;
use std::time::Duration;

use futures::stream::LocalBoxStream;
use futures::{Stream, StreamExt};
use penstock_crds::{Problem, Reason};
use tokio_postgres::types::BorrowToSql;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error, Row, Statement};

use super::address::{Address, SignedIn};
use super::driver::Driver;
use super::probe::Backend;
use crate::model::Result;
use crate::postgres::error::{Failure, explain, pooled};
use crate::postgres::sql::literal;
use crate::watchdog::{Probe, watch, watch_each};

/// Each schema change leaves statements behind that are never used again.
const MAX_STATEMENTS: usize = 4096;

/// After an item of this size, nothing is read until the next item is asked for.
const LARGE_ITEM_BYTES: u64 = 4 << 20;

pub struct Session {
    pub(super) client: Client,
    pub(super) backend: Backend,
    /// The prepared statements, by their SQL text.
    statements: RefCell<HashMap<String, Statement>>,
    driver: Driver,
}

pub type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// The outcome of a request, before any failure has been turned into a problem.
pub type Reply<T> = std::result::Result<T, Failure>;

impl Session {
    /// Opens a session on which nothing has been set.
    pub(super) async fn open(address: &Address, application_name: &str) -> Result<Self> {
        let SignedIn { client, traffic, driver } = address.sign_in(application_name).await?;
        let backend = Backend::new(address, traffic);
        Ok(Self { client, backend, statements: RefCell::default(), driver })
    }

    /// Returns the id of the server process on which the session's settings were made.
    pub fn process(&self) -> i32 {
        self.backend.process
    }

    /// Runs any request on the driver's client, under the watchdog.
    pub async fn call<T>(
        &self,
        request: impl AsyncFnOnce(&Client) -> std::result::Result<T, Error>,
    ) -> Reply<T> {
        self.driver.resume();
        Ok(watch(&self.backend, request(&self.client)).await??)
    }

    /// Reads a streamed result, under the watchdog.
    pub fn receive<'a, T: 'a>(
        &'a self,
        items: impl Stream<Item = std::result::Result<T, Error>> + 'a,
    ) -> impl Stream<Item = Reply<T>> + 'a {
        let mut items = watch_each(&self.backend, items);
        let mut traffic = self.backend.traffic();
        futures::stream::poll_fn(move |context| {
            self.driver.resume();
            let item = ready!(items.poll_next_unpin(context));
            let before = std::mem::replace(&mut traffic, self.backend.traffic());
            if traffic - before >= LARGE_ITEM_BYTES {
                self.driver.pause();
            }
            item.map(|item| Ok(item??)).into()
        })
    }

    /// Prepares a statement, or returns the one that this session prepared for the same text.
    pub async fn prepared(&self, sql: &str) -> Reply<Statement> {
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.call(async |client| client.prepare(sql).await).await?;
        let mut statements = self.statements.borrow_mut();
        if statements.len() >= MAX_STATEMENTS {
            statements.clear();
        }
        statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }

    pub async fn query(&self, sql: &str, params: Params<'_>) -> Reply<Vec<Row>> {
        let statement = self.prepared(sql).await?;
        self.call(async |client| client.query(&statement, params).await).await
    }

    /// Like [`Self::query`], for a result that may be too large to hold.
    pub async fn stream(
        &self,
        sql: &str,
        params: impl IntoIterator<Item: BorrowToSql, IntoIter: ExactSizeIterator>,
    ) -> Reply<LocalBoxStream<'_, Reply<Row>>> {
        let statement = self.prepared(sql).await?;
        let rows = self.call(async |client| client.query_raw(&statement, params).await).await?;
        Ok(self.receive(rows).boxed_local())
    }

    /// Runs a query that is not worth the round trip of preparing it.
    pub async fn query_once(&self, sql: &str) -> Reply<Vec<Row>> {
        self.call(async |client| client.query_typed(sql, &[]).await).await
    }

    /// Runs one or more statements. They form one transaction, unless they include BEGIN or COMMIT.
    pub async fn execute(&self, sql: &str) -> Reply<()> {
        self.call(async |client| client.batch_execute(sql).await).await
    }

    /// Runs a prepared query, and returns all its rows.
    pub async fn rows(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        self.query(sql, params).await.map_err(|error| self.failure(&error))
    }

    /// Runs a prepared query that returns exactly one row.
    pub async fn row(&self, sql: &str, params: Params<'_>) -> Result<Row> {
        let statement = self.prepared(sql).await.map_err(|error| self.failure(&error))?;
        let row = self.call(async |client| client.query_one(&statement, params).await).await;
        row.map_err(|error| self.failure(&error))
    }

    /// Runs a query that returns exactly one row, without preparing it.
    pub async fn once(&self, sql: &str) -> Result<Row> {
        let row = self.call(async |client| client.query_typed_one(sql, &[]).await).await;
        row.map_err(|error| self.failure(&error))
    }

    /// Runs statements as [`Session::execute`] does, and explains any failure.
    pub async fn batch(&self, sql: &str) -> Result<()> {
        self.execute(sql).await.map_err(|error| self.failure(&error))
    }

    /// Takes over from an earlier worker: ends the other sessions in this database whose
    /// `application_name` is `tag`, and gives this session that name.
    pub async fn take_over(&self, tag: &str) -> Result<()> {
        let end_others = format!(
            "SELECT count(pg_terminate_backend(pid)), set_config('application_name', {0}, false) FROM pg_stat_activity
             WHERE application_name = {0} AND datname = current_database() AND pid <> pg_backend_pid()",
            literal(tag)
        );
        for _ in 0..100 {
            if self.once(&end_others).await?.get::<_, i64>(0) == 0 {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let detail = format!("an earlier worker's sessions, named {tag:?}, have not ended");
        Err(Reason::Blocked.at(self.backend.address.label(), detail))
    }

    /// Returns once a channel that the session listens on has been notified since the last call.
    pub async fn notified(&self) {
        self.driver.resume();
        self.driver.notified().await;
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub fn failure(&self, error: &Failure) -> Problem {
        explain(self.backend.address.url.side, self.backend.address.label(), error)
    }

    /// Returns the problem to report when this session turns out to share its server process.
    pub fn pooled(&self) -> Problem {
        pooled(self.backend.address.url.side, self.backend.address.label())
    }
}
