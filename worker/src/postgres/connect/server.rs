//! Finds the primary among a URL's hosts, and opens SQL sessions on it with pinned settings.

use std::error::Error;

use penstock_crds::{Problem, Reason};
use tokio::time::timeout;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode as Negotiate, SslNegotiation};

use super::probe::Backend;
use super::session::Session;
use super::socket::{NO_TLS, Negotiated, Socket};
use super::url::{Host, SslMode, Url};
use super::{Task, pooler};
use crate::model::{Endpoint, MoneyLocale, Result};
use crate::postgres::error::explain;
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

/// What has to be known before anything is set.
///
/// A `money` value is a count of its locale's smallest coin. The C locale prints every count as
/// cents, so it is pinned only where the server's own locale has two decimals too.
const FIRST_LOOK: &str = "
    SELECT pg_backend_pid(), current_setting('server_version_num')::int, pg_is_in_recovery(),
           CASE WHEN scale(1::money::numeric) <> 2 THEN current_setting('lc_monetary') END,
           (-1234567)::money::text";

const OLDEST_VERSION: i32 = 14_00_00;

/// One running primary. Every later connection of a session must reach the same one.
#[derive(Clone)]
pub struct Server {
    pub(super) url: Url,
    pub(super) host: Host,
    pub(super) encrypted: bool,
    /// Why TLS was tried and not used, if it was.
    tls_failure: Option<String>,
    /// Tells this database, on this run of this server, from any other.
    pub identity: String,
    /// As in `server_version_num`.
    pub version: i32,
    /// Its `lc_monetary`, if that has another number of decimals than two.
    pub money_locale: Option<MoneyLocale>,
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
            let mut tls_failure = None;
            for &encrypted in attempts {
                let server = Self {
                    url: url.clone(),
                    host: host.clone(),
                    encrypted,
                    tls_failure: tls_failure.take(),
                    identity: String::new(),
                    version: 0,
                    money_locale: None,
                };
                match server.meet(settings).await {
                    Ok(found) => return Ok(found),
                    Err(problem) => {
                        tls_failure = encrypted.then(|| problem.detail.clone());
                        failures.push(problem);
                    }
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
        let mut session = self.open(tag).await?;
        let identity = self.greet(&mut session, settings).await?;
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

    /// As in libpq, the default `sslmode` falls back on plain text, even after a wrong certificate.
    pub fn tls_warning(&self) -> Option<Problem> {
        let cause = match self.tls_failure.as_deref() {
            _ if self.encrypted || self.host.is_socket() => return None,
            Some(NO_TLS) | None if self.url.ca.is_none() => return None,
            Some(failure) => format!("TLS failed ({failure})"),
            None if self.url.ssl_mode == SslMode::Allow => "sslmode is allow".into(),
            None => return None,
        };
        let detail = format!("the connection is not encrypted, because {cause}");
        Some(Reason::TlsNotVerified.at(self.label(), detail))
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

    /// Pins the settings, and returns one row: the server's identity and the id of the process.
    pub(super) fn greeting(&self, settings: Settings) -> String {
        let money =
            [("lc_monetary", self.money_locale.as_ref().map_or("C", |locale| &locale.name))];
        let pairs = (PINNED.iter().chain(&money).chain(settings))
            .map(|(name, value)| format!("({}, {})", literal(name), literal(value)));
        format!(
            "SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_setting('port'), current_database()),
                    pg_backend_pid(), count(set_config(name, value, false))
             FROM (VALUES {}) AS setting (name, value) WHERE current_setting(name, true) IS NOT NULL",
            join(pairs, ", ")
        )
    }

    async fn greet(&self, session: &mut Session, settings: Settings<'_>) -> Result<String> {
        let row = session.once(&self.greeting(settings)).await?;
        session.backend.process = row.get(1);
        Ok(row.get(0))
    }

    /// Opens the first session. Nothing is set until its process is known to be unshared.
    async fn meet(mut self, settings: Settings<'_>) -> Result<(Self, Session)> {
        let mut session = self.open("penstock").await?;
        let row = session.once(FIRST_LOOK).await?;
        self.version = row.get(1);
        self.money_locale =
            row.get::<_, Option<String>>(3).map(|name| MoneyLocale { name, sample: row.get(4) });
        if self.version < OLDEST_VERSION {
            return Err(Reason::Unsupported
                .at(self.label(), "it is older than PostgreSQL 14")
                .fix("Upgrade the server."));
        }
        if row.get(2) {
            return Err(self.unavailable("it is a standby").fix("Connect to the primary."));
        }
        pooler::check_unshared(&self, &session, row.get(0)).await?;
        self.identity = self.greet(&mut session, settings).await?;
        Ok((self, session))
    }

    /// A session on which nothing has been set.
    pub(super) async fn open(&self, tag: &str) -> Result<Session> {
        let session = timeout(self.url.connect_timeout, self.sign_in(tag)).await;
        session.map_err(|_| self.unavailable("it did not answer in time"))?
    }

    async fn sign_in(&self, tag: &str) -> Result<Session> {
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
        let backend = Backend::new(self, socket.traffic.clone());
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
                    _ => explain(url.side, &label, &error.into()),
                }
            })?;
        // When the connection fails, so does the client's next call.
        let driver = Task::spawn(async move { _ = connection.await });
        Ok(Session::new(client, backend, driver))
    }
}
