//! Finds the primary among a URL's hosts, and opens SQL sessions with pinned settings.

use std::cell::RefCell;
use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use penstock_crds::{Problem, Reason};
use tokio::time::timeout;
use tokio_postgres::config::{SslMode as Negotiate, SslNegotiation};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row, Statement};

use super::Task;
use super::socket::{Negotiated, Socket};
use super::url::{Host, SslMode, Url};
use crate::model::{Endpoint, Result, Side};
use crate::postgres::error::{explain, pooled};
use crate::postgres::sql::{join, literal};

pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// How values are printed and read, and what a role's or a database's defaults must not change.
const PINNED: Settings = &[
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("array_nulls", "on"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("lc_monetary", "C"),
    ("standard_conforming_strings", "on"),
    ("xmloption", "content"),
    ("row_security", "off"),
    ("default_transaction_isolation", "read committed"),
    ("client_min_messages", "warning"),
    ("jit", "off"),
    ("idle_session_timeout", "0"),
    ("transaction_timeout", "0"),
    ("tcp_keepalives_idle", "15"),
    ("tcp_keepalives_interval", "5"),
];

/// Marks a server process that a session has set up. No other session should ever meet it.
const MARK: &str = "penstock.session";

const OLDEST_VERSION: i32 = 14_00_00;

/// One running primary. Every later connection of a session must reach the same one.
pub struct Server {
    pub(super) url: Url,
    pub(super) host: Host,
    pub(super) encrypted: bool,
    /// Tells this database, on this run of this server, from any other.
    pub identity: String,
    /// As in `server_version_num`.
    pub version: i32,
}

impl Server {
    pub async fn find(endpoint: &Endpoint, settings: Settings<'_>) -> Result<(Self, Session)> {
        let url = Url::parse(endpoint)?;
        let mut failures: Vec<Problem> = Vec::new();
        for host in &url.hosts {
            let attempts: &[bool] = match url.ssl_mode {
                _ if host.is_socket() => &[false],
                SslMode::Disable => &[false],
                SslMode::Allow => &[false, true],
                SslMode::Prefer => &[true, false],
                SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => &[true],
            };
            for &encrypted in attempts {
                let server = Self {
                    url: url.clone(),
                    host: host.clone(),
                    encrypted,
                    identity: String::new(),
                    version: 0,
                };
                match server.sign_in("penstock", settings).await {
                    Ok((session, identity, version)) => {
                        return Ok((Self { identity, version, ..server }, session));
                    }
                    Err(problem) => failures.push(problem),
                }
                if !failures.last().is_some_and(|p| {
                    matches!(p.reason, Reason::TlsFailed | Reason::AuthenticationFailed)
                }) {
                    break;
                }
            }
        }
        // The most telling failure: a refusal, before a missing TLS that was only preferred.
        let rank = |problem: &Problem| match problem.reason {
            Reason::TlsFailed if url.ssl_mode < SslMode::Require => 2,
            reason => u8::from(reason.is_transient()),
        };
        Err(failures.into_iter().min_by_key(rank).expect("a URL has at least one host"))
    }

    /// `tag` is the session's `application_name`.
    pub async fn session(&self, tag: &str, settings: Settings<'_>) -> Result<Session> {
        let (session, identity, _) = self.sign_in(tag, settings).await?;
        self.confirm(&identity).map(|()| session)
    }

    pub(super) fn confirm(&self, identity: &str) -> Result<()> {
        match identity == self.identity {
            true => Ok(()),
            false => {
                Err(self.unavailable("it was restarted, or its address leads to another server"))
            }
        }
    }

    pub fn label(&self) -> String {
        format!("{} {}:{}/{}", self.url.side, self.host.name, self.host.port, self.url.database)
    }

    pub fn user(&self) -> &str {
        &self.url.user
    }

    pub fn database(&self) -> &str {
        &self.url.database
    }

    pub fn unavailable(&self, detail: impl std::fmt::Display) -> Problem {
        self.url.side.unavailable().at(self.label(), detail)
    }

    /// Returns one row: identity, version, whether the server is a standby, whether the process is
    /// marked already, and its id.
    pub(super) fn greeting(settings: Settings) -> String {
        let pairs = PINNED
            .iter()
            .chain(settings)
            .map(|(name, value)| format!("({}, {})", literal(name), literal(value)));
        format!(
            "SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_setting('port'), current_database()),
                    current_setting('server_version_num')::int, pg_is_in_recovery(), coalesce(current_setting('{MARK}', true) = 'on', false), pg_backend_pid(),
                    set_config('{MARK}', 'on', false), count(set_config(name, value, false))
             FROM (VALUES {}) AS setting (name, value) WHERE current_setting(name, true) IS NOT NULL",
            join(pairs, ", ")
        )
    }

    async fn sign_in(&self, tag: &str, settings: Settings<'_>) -> Result<(Session, String, i32)> {
        let session = timeout(self.url.connect_timeout, self.open(tag)).await;
        let mut session = session.map_err(|_| self.unavailable("it did not answer in time"))??;
        let row = session.once(&Self::greeting(settings)).await?;
        if row.get::<_, i32>(1) < OLDEST_VERSION {
            return Err(Reason::Unsupported
                .at(self.label(), "it is older than PostgreSQL 14")
                .fix("Upgrade the server."));
        }
        if row.get(2) {
            return Err(self.unavailable("it is a standby").fix("Connect to the primary."));
        }
        if row.get(3) {
            return Err(session.pooled());
        }
        session.process = row.get(4);
        Ok((session, row.get(0), row.get(1)))
    }

    async fn open(&self, tag: &str) -> Result<Session> {
        let (url, label) = (&self.url, self.label());
        let mut config = Config::new();
        config
            .user(&url.user)
            .dbname(&url.database)
            .application_name(tag)
            .channel_binding(url.channel_binding);
        config.ssl_mode(if self.encrypted { Negotiate::Require } else { Negotiate::Disable });
        config.ssl_negotiation(SslNegotiation::Direct);
        url.password.iter().for_each(|password| _ = config.password(password));
        url.options.iter().for_each(|options| _ = config.options(options));

        let socket = Socket::open(url, &self.host, self.encrypted, &label).await?;
        let (client, connection) =
            config.connect_raw(socket, Negotiated).await.map_err(|error| {
                match error.source().map(|cause| (cause, cause.downcast_ref::<std::io::Error>())) {
                    Some((_, Some(io))) if io.kind() == std::io::ErrorKind::InvalidData => {
                        Reason::TlsFailed.at(&label, io)
                    }
                    // Neither the server nor the network failed: no password, or no channel binding.
                    Some((cause, None)) if error.code().is_none() => {
                        Reason::AuthenticationFailed.at(&label, cause)
                    }
                    _ => explain(url.side, &label, &error),
                }
            })?;
        // When the connection fails, so does the client's next call.
        let driver = Task::spawn(async move { _ = connection.await });
        Ok(Session {
            client,
            process: 0,
            side: url.side,
            label,
            statements: RefCell::default(),
            _driver: driver,
        })
    }
}

pub struct Session {
    pub client: Client,
    /// The server process that has its settings.
    pub process: i32,
    side: Side,
    label: String,
    statements: RefCell<HashMap<String, Statement>>,
    _driver: Task,
}

pub type Params<'a> = &'a [&'a (dyn ToSql + Sync)];
type Reply<T> = std::result::Result<T, tokio_postgres::Error>;

impl Session {
    /// The longest wait for the answer to a small query.
    pub const DEADLINE: Duration = Duration::from_secs(90);

    pub async fn prepared(&self, sql: &str) -> Reply<Statement> {
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare(sql).await?;
        self.statements.borrow_mut().insert(sql.into(), statement.clone());
        Ok(statement)
    }

    /// Leaves the error, and how long to wait, to the caller.
    pub async fn query(&self, sql: &str, params: Params<'_>) -> Reply<Vec<Row>> {
        self.client.query(&self.prepared(sql).await?, params).await
    }

    pub async fn rows(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        self.promptly(self.query(sql, params)).await
    }

    pub async fn row(&self, sql: &str, params: Params<'_>) -> Result<Row> {
        self.promptly(async { self.client.query_one(&self.prepared(sql).await?, params).await })
            .await
    }

    /// One row of a query that is not worth the round trip of preparing it.
    pub async fn once(&self, sql: &str) -> Result<Row> {
        self.promptly(self.client.query_typed_one(sql, &[])).await
    }

    /// Several statements run as one transaction, unless they say otherwise.
    pub async fn batch(&self, sql: &str) -> Result<()> {
        self.promptly(self.client.batch_execute(sql)).await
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
        Err(Reason::Blocked.at(&self.label, detail))
    }

    pub fn failure(&self, error: &tokio_postgres::Error) -> Problem {
        explain(self.side, &self.label, error)
    }

    pub fn pooled(&self) -> Problem {
        pooled(&self.label)
    }

    pub fn silence(&self) -> Problem {
        self.side.unavailable().at(&self.label, "it did not answer in time")
    }

    async fn promptly<T>(&self, reply: impl Future<Output = Reply<T>>) -> Result<T> {
        let reply = timeout(Self::DEADLINE, reply).await.map_err(|_| self.silence())?;
        reply.map_err(|error| self.failure(&error))
    }
}
