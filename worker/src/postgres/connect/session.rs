//! An SQL session. Every request goes through the watchdog.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use futures::{Stream, StreamExt};
use penstock_crds::{Problem, Reason};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error, Row, Statement};

use super::Task;
use super::probe::Backend;
use crate::model::Result;
use crate::postgres::error::{Failure, explain, pooled};
use crate::postgres::sql::literal;
use crate::watchdog::{watch, watch_each};

pub struct Session {
    pub(super) client: Client,
    pub(super) backend: Backend,
    statements: RefCell<HashMap<String, Statement>>,
    _driver: Task,
}

pub type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Leaves it to the caller to explain a failure.
pub type Reply<T> = std::result::Result<T, Failure>;

impl Session {
    pub(super) fn new(client: Client, backend: Backend, driver: Task) -> Self {
        Self { client, backend, statements: RefCell::default(), _driver: driver }
    }

    /// The id of the server process that has its settings.
    pub fn process(&self) -> i32 {
        self.backend.process
    }

    /// Makes any request of the driver.
    pub async fn call<T>(
        &self,
        request: impl AsyncFnOnce(&Client) -> std::result::Result<T, Error>,
    ) -> Reply<T> {
        Ok(watch(&self.backend, request(&self.client)).await??)
    }

    /// Reads a result that comes bit by bit.
    pub fn receive<'a, T: 'a>(
        &'a self,
        items: impl Stream<Item = std::result::Result<T, Error>> + 'a,
    ) -> impl Stream<Item = Reply<T>> + 'a {
        watch_each(&self.backend, items).map(|item| Ok(item??))
    }

    pub async fn prepared(&self, sql: &str) -> Reply<Statement> {
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.call(async |client| client.prepare(sql).await).await?;
        self.statements.borrow_mut().insert(sql.into(), statement.clone());
        Ok(statement)
    }

    pub async fn query(&self, sql: &str, params: Params<'_>) -> Reply<Vec<Row>> {
        let statement = self.prepared(sql).await?;
        self.call(async |client| client.query(&statement, params).await).await
    }

    /// For a query that is not worth the round trip of preparing it.
    pub async fn query_once(&self, sql: &str) -> Reply<Vec<Row>> {
        self.call(async |client| client.query_typed(sql, &[]).await).await
    }

    /// Several statements run as one transaction, unless they say otherwise.
    pub async fn execute(&self, sql: &str) -> Reply<()> {
        self.call(async |client| client.batch_execute(sql).await).await
    }

    pub async fn rows(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        self.query(sql, params).await.map_err(|error| self.failure(&error))
    }

    pub async fn row(&self, sql: &str, params: Params<'_>) -> Result<Row> {
        let statement = self.prepared(sql).await.map_err(|error| self.failure(&error))?;
        let row = self.call(async |client| client.query_one(&statement, params).await).await;
        row.map_err(|error| self.failure(&error))
    }

    /// Like [`Session::row`], without preparing the query.
    pub async fn once(&self, sql: &str) -> Result<Row> {
        let row = self.call(async |client| client.query_typed_one(sql, &[]).await).await;
        row.map_err(|error| self.failure(&error))
    }

    pub async fn batch(&self, sql: &str) -> Result<()> {
        self.execute(sql).await.map_err(|error| self.failure(&error))
    }

    /// Ends the other sessions that carry `tag` in this database, and takes the tag.
    pub async fn succeed(&self, tag: &str) -> Result<()> {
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
        Err(Reason::Blocked.at(self.backend.server.label(), detail))
    }

    pub fn failure(&self, error: &Failure) -> Problem {
        explain(self.backend.server.url.side, self.backend.server.label(), error)
    }

    pub fn pooled(&self) -> Problem {
        pooled(self.backend.server.url.side, self.backend.server.label())
    }
}
