//! A connection to the source or the target, with fixed session settings.
//!
//! A worker's sessions each hold a named lock (`GET_LOCK`) that starts with the pipeline's tag. The
//! next worker finds them through those locks and ends them, so a frozen worker cannot block it.

use std::fmt::Display;
use std::time::Duration;

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, DriverError, Error, OptsBuilder, Params, Value};
use penstock_crds::{Problem, Reason};
use tokio::time::{sleep, timeout};

use super::error::{NO_SUCH_SESSION, classify, explain, may_be_for_size, too_large};
use super::probe::Thread;
use super::server::Server;
use super::sql::identifier;
use super::url::Url;
use crate::model::{Result, Side};

const SETTINGS: &str = "
    SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, completion_type = 0, sql_safe_updates = 0, sql_notes = 1,
        sql_auto_is_null = 0, sql_select_limit = 18446744073709551615, wait_timeout = 86400,
        net_read_timeout = 60, net_write_timeout = 60";

/// Foreign key checks are off, because rows reach the target in another order than on the source.
/// `NO_BACKSLASH_ESCAPES` would make long values quicker, but MySQL then misreads a table's stored expressions.
const TARGET_SETTINGS: &[&str] = &[
    "SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION',
         foreign_key_checks = 0, unique_checks = 1, innodb_lock_wait_timeout = 30, lock_wait_timeout = 30",
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
    "SET sql_big_selects = 1 /*!80000 , max_execution_time = 0, information_schema_stats_expiry = 0 */ /*M! , max_statement_time = 0 */",
];

/// A source session never writes or waits long for a lock, and a filter's functions return the same
/// results in every session.
const SOURCE_SETTINGS: &[&str] = &[
    "SET sql_mode = 'ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', lock_wait_timeout = 5,
         lc_time_names = 'en_US', div_precision_increment = 4, default_week_format = 0",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "SET sql_big_selects = 1 /*!50708 , max_execution_time = 60000 */ /*M! , max_statement_time = 60 */",
];

/// A server never sends a larger packet. Its own limit is too low here, because a logged update has
/// two images of its row.
const MAX_PACKET: usize = 1 << 30;

/// A parameter's type and length add at most this many bytes to a statement.
const VALUE_OVERHEAD: usize = 16;

/// Each tag has this many named locks, and each tagged session holds one of them.
const LOCKS_PER_TAG: u32 = 24;

/// A worker tries this many times to end a session of the previous worker.
const KILL_ATTEMPTS: u32 = 100;

pub struct Session {
    /// A caller that uses the connection directly must wrap each request in [`Thread::watch`].
    pub connection: Conn,
    pub thread: Thread,
    pub server: Server,
    side: Side,
    label: String,
}

impl Session {
    pub async fn open(url: &Url) -> Result<Self> {
        match timeout(url.connect_timeout, Self::connect(url)).await {
            Ok(Ok(session)) => session.server.check_version(url).map(|()| session),
            Ok(Err(error)) => {
                let problem = explain(url.side, &url.label, &error);
                if problem.reason != Reason::MissingPrivilege {
                    return Err(problem);
                }
                Err(problem.fix(format!(
                    "Correct the database name in the URL, or GRANT SELECT ON {}.* to the user.",
                    identifier(&url.database)
                )))
            }
            Err(_) => {
                let detail = "the server did not answer in time, or is not MySQL or MariaDB";
                Err(url.side.unavailable().at(&url.label, detail))
            }
        }
    }

    async fn connect(url: &Url) -> mysql_async::Result<Self> {
        // A server limits its prepared statements, and the application needs most of the source's.
        let (settings, cached_statements) = match url.side {
            Side::Source => (SOURCE_SETTINGS, 24),
            Side::Target => (TARGET_SETTINGS, 128),
        };
        let mut options = (url.options.clone())
            .prefer_socket(false)
            .client_found_rows(true)
            .stmt_cache_size(cached_statements)
            .max_allowed_packet(Some(MAX_PACKET))
            .tcp_keepalive(Some(Duration::from_secs(15)));
        let open = |options: &OptsBuilder| {
            Conn::new(options.clone().init([&[SETTINGS], settings].concat()))
        };
        let mut connection = match open(&options).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) if url.tls_optional => {
                options = options.ssl_opts(None);
                open(&options).await?
            }
            opened => opened?,
        };
        let server = Server::read(&mut connection).await?;
        let id = connection.query_first("SELECT CONNECTION_ID()").await?.unwrap_or_default();
        let thread = Thread { options, server: server.identity.clone(), id };
        Ok(Self { connection, thread, server, side: url.side, label: url.label.clone() })
    }

    /// Opens another session, which must reach the same `server` as the worker's first. A session that
    /// only reads needs no `tag`, because the next worker does not have to end it.
    pub async fn join(url: &Url, server: &Server, tag: Option<&str>) -> Result<Self> {
        let mut session = Self::open(url).await?;
        if session.server.identity != server.identity {
            return Err(session.unavailable("the address now leads to another server than the one that the worker first connected to"));
        }
        // All of a worker's sessions must give the same kind of position, even if GTIDs are turned on.
        session.server.has_gtids = server.has_gtids;
        if let Some(tag) = tag {
            session.take_lock(tag).await?;
        }
        Ok(session)
    }

    /// Runs a query without parameters. The query is not prepared, which some statements do not allow.
    pub async fn query<T: FromRow + Send + 'static>(&mut self, sql: &str) -> Result<Vec<T>> {
        let reply = self.thread.watch(self.connection.query(sql)).await;
        reply.map_err(|error| self.failure(&error))
    }

    /// Like [`Session::query`], for a query that returns one row.
    pub async fn one<T: FromRow + Send + 'static>(&mut self, sql: &str) -> Result<T> {
        let row = self.query(sql).await?.pop();
        row.ok_or_else(|| {
            Reason::UnexpectedError.at(&self.label, format!("the query {sql} returned no row"))
        })
    }

    /// Runs a prepared query.
    pub async fn rows<T: FromRow + Send + 'static>(
        &mut self,
        sql: &str,
        params: impl Into<Params> + Send,
    ) -> Result<Vec<T>> {
        let reply = self.thread.watch(self.connection.exec(sql, params)).await;
        reply.map_err(|error| self.failure(&error))
    }

    /// Runs a statement that has no parameters and returns no rows.
    pub async fn command(&mut self, sql: &str) -> Result<()> {
        self.execute(sql).await.map_err(|error| self.failure(&error))
    }

    /// Like [`Session::command`], but leaves it to the caller to explain a failure.
    pub async fn execute(&mut self, sql: &str) -> mysql_async::Result<()> {
        self.thread.watch(self.connection.query_drop(sql)).await
    }

    /// Runs a prepared statement, and returns how many rows it matched.
    pub async fn count(&mut self, sql: &str, params: impl Into<Params> + Send) -> Result<u64> {
        self.rows::<mysql_async::Row>(sql, params).await?;
        Ok(self.connection.affected_rows())
    }

    /// Runs a prepared statement that writes to `object`, and treats a warning as an error. Even in
    /// strict mode, a server may truncate or round a value and only warn.
    pub async fn write_strictly(
        &mut self,
        object: impl Display,
        sql: &str,
        values: Vec<Value>,
    ) -> Result<Vec<mysql_async::Row>> {
        let size = |value: &Value| if let Value::Bytes(bytes) = value { bytes.len() } else { 0 };
        let is_too_large = values.iter().map(|value| size(value) + VALUE_OVERHEAD).sum::<usize>()
            > self.server.max_packet;
        let rows = self.thread.watch(self.connection.exec(sql, values)).await;
        let rows = rows.map_err(|error| {
            if is_too_large && may_be_for_size(&error) {
                too_large(&object, self.server.max_packet)
            } else {
                explain(self.side, &object, &error)
            }
        })?;
        if self.connection.get_warnings() == 0 {
            return Ok(rows);
        }
        let (_, code, message): (String, u16, Vec<u8>) = self.one("SHOW WARNINGS LIMIT 1").await?;
        Err(classify(self.side, object, code, &String::from_utf8_lossy(&message)))
    }

    /// Returns the number and the text of each of the last statement's warnings.
    pub async fn warnings(&mut self) -> Result<Vec<(u16, String)>> {
        if self.connection.get_warnings() == 0 {
            return Ok(Vec::new());
        }
        let rows: Vec<(Value, u16, Vec<u8>)> = self.query("SHOW WARNINGS").await?;
        Ok(Vec::from_iter(
            rows.into_iter().map(|(_, code, text)| (code, String::from_utf8_lossy(&text).into())),
        ))
    }

    /// Takes the first free lock of `tag`.
    async fn take_lock(&mut self, tag: &str) -> Result<()> {
        for number in 0..LOCKS_PER_TAG {
            let taken: Vec<Option<u8>> =
                self.rows("SELECT GET_LOCK(?, 0)", (lock_name(tag, number),)).await?;
            if taken == [Some(1)] {
                return Ok(());
            }
        }
        let detail =
            format!("earlier sessions of this pipeline still hold all the locks named {tag:?}");
        Err(Reason::Blocked.at(&self.label, detail))
    }

    /// Returns the id of the session that holds a named lock.
    async fn lock_holder(&mut self, lock: &str) -> Result<Option<u64>> {
        Ok(self.rows("SELECT IS_USED_LOCK(?)", (lock,)).await?.pop().flatten())
    }

    /// Whether some worker has a session with `tag`.
    pub async fn is_tag_in_use(&mut self, tag: &str) -> Result<bool> {
        Ok(self.lock_holder(&lock_name(tag, 0)).await?.is_some())
    }

    /// Takes over from the previous worker: ends every session that has `tag`, and tags this session.
    pub async fn take_over(&mut self, tag: &str) -> Result<()> {
        for number in 0..LOCKS_PER_TAG {
            self.kill_lock_holder(&lock_name(tag, number)).await?;
        }
        self.take_lock(tag).await
    }

    async fn kill_lock_holder(&mut self, lock: &str) -> Result<()> {
        let mut attempts = 0;
        while let Some(holder) = self.lock_holder(lock).await? {
            if attempts == KILL_ATTEMPTS {
                let detail = format!(
                    "session {holder} of an earlier worker was killed, but has not ended yet"
                );
                return Err(Reason::Blocked.at(&self.label, detail));
            }
            attempts += 1;
            match self.execute(&format!("KILL {holder}")).await {
                Err(Error::Server(error)) if error.code == NO_SUCH_SESSION => {}
                killed => killed.map_err(|error| self.failure(&error))?,
            }
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    pub fn unavailable(&self, detail: &str) -> Problem {
        self.side.unavailable().at(&self.label, detail)
    }

    fn failure(&self, error: &Error) -> Problem {
        explain(self.side, &self.label, error)
    }
}

fn lock_name(tag: &str, number: u32) -> String {
    format!("{tag} {number}")
}
