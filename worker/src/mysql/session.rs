//! A connection with pinned settings, on which a warning is an error.

use std::fmt::Display;
use std::time::Duration;

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, DriverError, Error, OptsBuilder, Params, Value};
use penstock_crds::{Problem, Reason};
use tokio::time::{sleep, timeout};

use super::error::{NO_SUCH_SESSION, classify, explain, may_be_for_size, too_large};
use super::probe::{IDENTITY, Thread};
use super::sql::identifier;
use super::url::Url;
use crate::model::{Name, Result, Side};

const SETTINGS: &str = "
    SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, completion_type = 0, sql_safe_updates = 0, sql_notes = 1,
        sql_auto_is_null = 0, sql_select_limit = 18446744073709551615, wait_timeout = 86400,
        net_read_timeout = 60, net_write_timeout = 60";

/// Foreign keys would act on rows that arrive out of order, so they are off.
const TARGET_SETTINGS: &[&str] = &[
    "SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION',
         foreign_key_checks = 0, unique_checks = 1, innodb_lock_wait_timeout = 30, lock_wait_timeout = 30",
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
    "SET sql_big_selects = 1 /*!80000 , max_execution_time = 0, information_schema_stats_expiry = 0 */ /*M! , max_statement_time = 0 */",
];

/// No session writes or waits long for a lock, and a filter's functions give the same on all.
const SOURCE_SETTINGS: &[&str] = &[
    "SET sql_mode = 'ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', lock_wait_timeout = 5,
         lc_time_names = 'en_US', div_precision_increment = 4, default_week_format = 0",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "SET sql_big_selects = 1 /*!80000 , max_execution_time = 60000 */ /*M! , max_statement_time = 60 */",
];

/// The most that a server ever sends in one packet. A logged update holds two images of its row.
const MAX_PACKET: usize = 1 << 30;

/// At most this much goes with each value of a statement: its type and its length.
const VALUE_OVERHEAD: usize = 16;

/// Each session of a worker holds one of this many named locks, which is how a successor finds it.
const SEATS: u32 = 24;

pub struct Session {
    /// A request that is made on it directly has to go through [`Thread::watch`].
    pub connection: Conn,
    pub thread: Thread,
    pub server: Server,
    side: Side,
    label: String,
}

#[derive(Clone, PartialEq)]
#[cfg_attr(test, derive(Default))]
pub struct Server {
    pub identity: String,
    pub is_mariadb: bool,
    pub max_packet: usize,
    pub loads_data: bool,
    pub folds_table_names: bool,
}

impl Server {
    /// The name as this server keeps it.
    pub fn stored(&self, name: &Name) -> Name {
        name.stored(self.folds_table_names)
    }
}

impl Session {
    pub async fn open(url: &Url) -> Result<Self> {
        // A server has room for only so many prepared statements, and the source's are not ours to use up.
        let (settings, statements) = match url.side {
            Side::Source => (SOURCE_SETTINGS, 24),
            Side::Target => (TARGET_SETTINGS, 128),
        };
        let options = (url.options.clone())
            .prefer_socket(false)
            .client_found_rows(true)
            .stmt_cache_size(statements)
            .max_allowed_packet(Some(MAX_PACKET))
            .tcp_keepalive(Some(Duration::from_secs(15)));
        let connect = async |options: OptsBuilder| {
            let connection =
                Conn::new(options.clone().init([&[SETTINGS], settings].concat())).await;
            connection.map(|connection| (connection, options))
        };
        let open = async {
            let (mut connection, options) = match connect(options.clone()).await {
                Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) if url.tls_optional => {
                    connect(options.clone().ssl_opts(None)).await
                }
                opened => opened,
            }?;
            let sql = format!(
                "SELECT {IDENTITY}, CONNECTION_ID(), VERSION() LIKE '%MariaDB%', @@max_allowed_packet,
                        @@local_infile + 0, @@lower_case_table_names > 0"
            );
            let (identity, id, is_mariadb, max_packet, loads_data, folds_table_names) =
                connection.query_first(sql).await?.unwrap_or_default();
            let server = Server { identity, is_mariadb, max_packet, loads_data, folds_table_names };
            Ok((connection, Thread { options, server: server.identity.clone(), id }, server))
        };
        let opened = timeout(url.connect_timeout, open).await.map_err(|_| {
            url.side
                .unavailable()
                .at(&url.label, "it did not answer in time, or is not MySQL or MariaDB")
        })?;
        let (connection, thread, server) =
            opened.map_err(|error| match explain(url.side, &url.label, &error) {
                problem if problem.reason == Reason::MissingPrivilege => problem.fix(format!(
                    "Correct the URL's database, or GRANT SELECT ON {}.* to the user.",
                    identifier(&url.database)
                )),
                problem => problem,
            })?;
        Ok(Self { connection, thread, server, side: url.side, label: url.label.clone() })
    }

    /// One more session of a worker, on the server that it has been talking to. One without a
    /// `tag` only reads, and no successor has to end it.
    pub async fn join(url: &Url, server: &Server, tag: Option<&str>) -> Result<Self> {
        let mut session = Self::open(url).await?;
        if session.server.identity != server.identity {
            return Err(session.unavailable("its address leads to another server"));
        }
        if let Some(tag) = tag {
            session.sit(tag).await?;
        }
        Ok(session)
    }

    /// For statements that take no value, which includes those that cannot be prepared.
    pub async fn query<T: FromRow + Send + 'static>(&mut self, sql: &str) -> Result<Vec<T>> {
        let reply = self.thread.watch(self.connection.query(sql)).await;
        reply.map_err(|error| self.failure(&error))
    }

    pub async fn one<T: FromRow + Send + 'static>(&mut self, sql: &str) -> Result<T> {
        let none = Reason::UnexpectedError.at(&self.label, format!("{sql} gave no row"));
        self.query(sql).await?.pop().ok_or(none)
    }

    pub async fn rows<T: FromRow + Send + 'static>(
        &mut self,
        sql: &str,
        params: impl Into<Params> + Send,
    ) -> Result<Vec<T>> {
        let reply = self.thread.watch(self.connection.exec(sql, params)).await;
        reply.map_err(|error| self.failure(&error))
    }

    /// For statements that take no value and return nothing.
    pub async fn command(&mut self, sql: &str) -> Result<()> {
        self.execute(sql).await.map_err(|error| self.failure(&error))
    }

    /// Like [`Session::command`], but leaves it to the caller to explain a failure.
    pub async fn execute(&mut self, sql: &str) -> mysql_async::Result<()> {
        self.thread.watch(self.connection.query_drop(sql)).await
    }

    /// Returns how many rows the statement found.
    pub async fn count(&mut self, sql: &str, params: impl Into<Params> + Send) -> Result<u64> {
        self.rows::<mysql_async::Row>(sql, params).await?;
        Ok(self.connection.affected_rows())
    }

    /// Runs a statement about `object`. Even in strict mode a server may cut or round a value and only warn.
    pub async fn strictly(
        &mut self,
        object: impl Display,
        sql: &str,
        values: Vec<Value>,
    ) -> Result<Vec<mysql_async::Row>> {
        let size = |value: &Value| if let Value::Bytes(bytes) = value { bytes.len() } else { 0 };
        let is_too_large = values.iter().map(|value| size(value) + VALUE_OVERHEAD).sum::<usize>()
            > self.server.max_packet;
        let rows = self.thread.watch(self.connection.exec(sql, values)).await;
        let rows = rows.map_err(|error| match is_too_large && may_be_for_size(&error) {
            true => too_large(&object, self.server.max_packet),
            false => explain(self.side, &object, &error),
        })?;
        if self.connection.get_warnings() == 0 {
            return Ok(rows);
        }
        let (_, code, message): (String, u16, Vec<u8>) = self.one("SHOW WARNINGS LIMIT 1").await?;
        Err(classify(self.side, object, code, &String::from_utf8_lossy(&message)))
    }

    /// Takes one of the seats named after `tag`.
    async fn sit(&mut self, tag: &str) -> Result<()> {
        for seat in 0..SEATS {
            if self.rows::<Option<u8>>("SELECT GET_LOCK(?, 0)", (format!("{tag} {seat}"),)).await?
                == [Some(1)]
            {
                return Ok(());
            }
        }
        Err(Reason::Blocked
            .at(&self.label, format!("earlier sessions still hold the locks named {tag:?}")))
    }

    pub async fn is_anyone_seated(&mut self, tag: &str) -> Result<bool> {
        let holders =
            self.rows::<Option<u64>>("SELECT IS_USED_LOCK(?)", (format!("{tag} 0"),)).await?;
        Ok(matches!(holders[..], [Some(_)]))
    }

    /// Ends the sessions that sit under `tag`, and takes a seat.
    pub async fn succeed(&mut self, tag: &str) -> Result<()> {
        for seat in (0..SEATS).map(|seat| format!("{tag} {seat}")) {
            for attempt in 0.. {
                let [Some(holder)] =
                    self.rows::<Option<u64>>("SELECT IS_USED_LOCK(?)", (&seat,)).await?[..]
                else {
                    break;
                };
                if attempt == 100 {
                    return Err(Reason::Blocked.at(
                        &self.label,
                        format!("an earlier worker's session, {holder}, has not ended"),
                    ));
                }
                match self.execute(&format!("KILL {holder}")).await {
                    Err(Error::Server(error)) if error.code == NO_SUCH_SESSION => {}
                    killed => killed.map_err(|error| self.failure(&error))?,
                }
                sleep(Duration::from_millis(50)).await;
            }
        }
        self.sit(tag).await
    }

    pub fn unavailable(&self, detail: &str) -> Problem {
        self.side.unavailable().at(&self.label, detail)
    }

    fn failure(&self, error: &Error) -> Problem {
        explain(self.side, &self.label, error)
    }
}
