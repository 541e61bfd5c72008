//! Finds the primary among a URL's hosts, and opens SQL sessions on it with pinned settings.

use penstock_crds::{Problem, Reason};

use super::address::Address;
use super::pooler;
use super::session::Session;
use super::socket::NO_TLS;
use super::url::{Host, SslMode, Url};
use crate::config::Endpoint;
use crate::model::{MoneyLocale, Result, Service};
use crate::postgres::sql::{join, literal};
use crate::postgres::version::OLDEST_SUPPORTED;

/// Names and values of server settings, to be made for one session.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// Every session makes these settings, so that the defaults of a role or a database cannot change how
/// values are printed and parsed, or how the worker's queries behave.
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

/// Reads what has to be known before any setting is made.
///
/// A `money` value is a count of its locale's smallest coin. The C locale prints every count as cents,
/// so `lc_monetary` is pinned to C only if the server's own locale has two decimals too.
const FIRST_LOOK: &str = "
    SELECT pg_backend_pid(), current_setting('server_version_num')::int, pg_is_in_recovery(),
           CASE WHEN scale(1::money::numeric) <> 2 THEN current_setting('lc_monetary') END,
           (-1234567)::money::text, current_setting('transaction_read_only') = 'on', current_setting('wal_level'),
           ARRAY(SELECT rolname::text FROM pg_roles WHERE rolname ~ '(superuser|_admin)$'), to_regproc('aurora_version') IS NOT NULL";

/// One running primary. Every later connection is checked to reach this same server.
#[derive(Clone)]
pub struct Server {
    pub(super) address: Address,
    /// Why TLS failed, if it was tried before falling back to plain text.
    tls_failure: Option<String>,
    /// Identifies this database on this run of this server. A restart changes it.
    pub identity: String,
    /// The server's `server_version_num`.
    pub version: i32,
    /// The server's `lc_monetary`, unless that locale has two decimals.
    pub money_locale: Option<MoneyLocale>,
    /// Unless this is `logical`, Aurora refuses every function that is about the WAL.
    pub wal_level: String,
    pub service: Option<Service>,
}

impl Server {
    /// Tries the URL's hosts in order, and returns the first usable primary with a session on it.
    pub async fn find(endpoint: &Endpoint, settings: Settings<'_>) -> Result<(Self, Session)> {
        let url = Url::parse(endpoint)?;
        let mut failures = Vec::new();
        for host in &url.hosts {
            let mut tls_failure = None;
            for &encrypted in encryption_attempts(host, url.ssl_mode) {
                let address = Address { url: url.clone(), host: host.clone(), encrypted };
                let problem = match Self::connect(address, tls_failure, settings).await {
                    Ok(found) => return Ok(found),
                    Err(problem) => problem,
                };
                tls_failure = encrypted.then(|| problem.detail.clone());
                let may_depend_on_tls =
                    matches!(problem.reason, Reason::TlsFailed | Reason::AuthenticationFailed);
                failures.push(problem);
                if !may_depend_on_tls {
                    break;
                }
            }
        }
        Err(most_telling(failures, url.ssl_mode))
    }

    /// Opens another session on this server.
    pub async fn session(&self, application_name: &str, settings: Settings<'_>) -> Result<Session> {
        let mut session = Session::open(&self.address, application_name).await?;
        let identity = self.set_up(&mut session, settings).await?;
        self.check_identity(&identity)?;
        Ok(session)
    }

    /// Fails if a new connection has reached another server, or this one after a restart.
    pub(super) fn check_identity(&self, identity: &str) -> Result<()> {
        if identity != self.identity {
            return Err(self.address.unavailable(
                "the server was restarted, or its address now leads to another server",
            ));
        }
        Ok(())
    }

    /// Warns if the connection is in plain text although the user probably expects TLS. As in libpq,
    /// the default `sslmode` falls back to plain text, even after a wrong certificate.
    pub fn tls_warning(&self) -> Option<Problem> {
        let Address { url, host, encrypted } = &self.address;
        if *encrypted || host.is_socket() {
            return None;
        }
        let cause = match self.tls_failure.as_deref() {
            Some(NO_TLS) | None if url.ca.is_none() => return None,
            Some(failure) => format!("TLS failed ({failure})"),
            None if url.ssl_mode == SslMode::Allow => "sslmode is allow".into(),
            None => return None,
        };
        let detail = format!("the connection is not encrypted, because {cause}");
        Some(Reason::TlsNotVerified.at(self.label(), detail))
    }

    /// Names the side, the server and the database in messages.
    pub fn label(&self) -> String {
        self.address.label()
    }

    pub fn is_logical(&self) -> bool {
        self.wal_level == "logical"
    }

    pub fn user(&self) -> &str {
        &self.address.url.user
    }

    pub fn database(&self) -> &str {
        &self.address.url.database
    }

    /// Builds the query that makes a session's settings, skipping any that the server lacks. The query
    /// returns one row: the server's identity, and the id of the session's process.
    pub(super) fn setup_query(&self, settings: Settings) -> String {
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

    /// Makes the session's settings, and returns the identity of the server that it reached.
    async fn set_up(&self, session: &mut Session, settings: Settings<'_>) -> Result<String> {
        let row = session.once(&self.setup_query(settings)).await?;
        session.backend.process = row.get(1);
        Ok(row.get(0))
    }

    /// Opens the first session. No setting is made until the session is known to have its own process.
    async fn connect(
        address: Address,
        tls_failure: Option<String>,
        settings: Settings<'_>,
    ) -> Result<(Self, Session)> {
        let mut session = Session::open(&address, "penstock").await?;
        let row = session.once(FIRST_LOOK).await?;
        let process: i32 = row.get(0);
        let version: i32 = row.get(1);
        let is_standby: bool = row.get(2);
        let money_locale =
            row.get::<_, Option<String>>(3).map(|name| MoneyLocale { name, sample: row.get(4) });

        if version < OLDEST_SUPPORTED {
            let detail = format!(
                "the server is PostgreSQL {}, and must be {} or later",
                version / 10_000,
                OLDEST_SUPPORTED / 10_000
            );
            return Err(Reason::Unsupported.at(address.label(), detail).fix("Use a newer server."));
        }
        if is_standby {
            return Err(address
                .unavailable("the server is a standby")
                .fix("Connect to the primary."));
        }
        if address.url.must_be_writable && row.get(5) {
            return Err(address
                .unavailable("the server is read-only by default, and the URL has target_session_attrs=read-write")
                .fix("Connect to a server that accepts writes, or remove that option."));
        }
        pooler::check_unshared(&address, &session, process).await?;

        let mut server = Self {
            address,
            tls_failure,
            identity: String::new(),
            version,
            money_locale,
            wal_level: row.get(6),
            service: service(&row.get::<_, Vec<&str>>(7), row.get(8)),
        };
        server.identity = server.set_up(&mut session, settings).await?;
        Ok((server, session))
    }
}

/// Recognises a managed service by the role that it has in place of a superuser.
fn service(roles: &[&str], has_aurora_functions: bool) -> Option<Service> {
    let amazon = if has_aurora_functions { Service::Aurora } else { Service::Rds };
    roles.iter().find_map(|role| match *role {
        "rds_superuser" => Some(amazon),
        "cloudsqlsuperuser" => Some(Service::CloudSql),
        "azure_pg_admin" => Some(Service::Azure),
        "neon_superuser" => Some(Service::Neon),
        "supabase_admin" => Some(Service::Supabase),
        _ => None,
    })
}

/// Returns whether to use TLS for each attempt on a host, in the order that libpq tries them.
fn encryption_attempts(host: &Host, mode: SslMode) -> &'static [bool] {
    if host.is_socket() {
        return &[false];
    }
    match mode {
        SslMode::Disable => &[false],
        SslMode::Allow => &[false, true],
        SslMode::Prefer => &[true, false],
        SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => &[true],
    }
}

/// Picks the failure to report: a refusal first, then an outage, and last a failure of optional TLS.
fn most_telling(failures: Vec<Problem>, mode: SslMode) -> Problem {
    let rank = |problem: &Problem| match problem.reason {
        Reason::TlsFailed if mode < SslMode::Require => 2,
        reason if reason.is_transient() => 1,
        _ => 0,
    };
    failures.into_iter().min_by_key(rank).expect("a URL has at least one host")
}
