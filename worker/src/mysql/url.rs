//! Parses a connection URL, which takes the MySQL client's options. No error quotes an option's value,
//! because the value could be part of a password.

use std::time::Duration;

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};
use penstock_crds::{Problem, Reason};

use crate::config::Endpoint;
use crate::model::{Result, Side};

#[derive(Clone)]
pub struct Url {
    pub side: Side,
    /// Errors name the server by this text.
    pub label: String,
    pub database: String,
    pub connect_timeout: Duration,
    pub options: OptsBuilder,
    /// Whether to connect without TLS if the server does not offer TLS.
    pub tls_optional: bool,
    pub tls_warning: Option<Problem>,
}

/// The parts of a URL, other than its certificates.
struct Parts {
    host: Option<String>,
    port: u16,
    user: Option<String>,
    password: Option<String>,
    database: Option<String>,
    connect_timeout_seconds: u16,
    ssl_mode: Option<String>,
}

impl Parts {
    /// Also reads the certificate files that the URL names into `endpoint`, unless it already has them.
    fn read(endpoint: &mut Endpoint) -> Result<Self> {
        let mut parts = Self {
            host: None,
            port: 3306,
            user: None,
            password: None,
            database: None,
            connect_timeout_seconds: 10,
            ssl_mode: None,
        };
        for (key, value) in endpoint.keywords()? {
            let not_a_number = |_| {
                endpoint
                    .invalid(format!("the URL's {key} is not a number"))
                    .fix(format!("Set {key} to a whole number of at most 65535."))
            };
            match key.replace('_', "-").as_str() {
                "host" => parts.host = Some(value),
                "port" => parts.port = value.parse().map_err(not_a_number)?,
                "user" => parts.user = Some(value),
                "password" => parts.password = Some(value),
                "dbname" => parts.database = Some(value),
                "connect-timeout" => {
                    parts.connect_timeout_seconds =
                        value.parse::<u16>().map_err(not_a_number)?.max(1);
                }
                "ssl-mode" | "sslMode" => parts.ssl_mode = Some(value.to_uppercase()),
                // Cloud consoles add these options, but the worker must choose both itself.
                "reconnect" | "charset" => {}
                "ssl-ca" => {
                    let pem = endpoint.read_file(&key, &value)?;
                    endpoint.ca.get_or_insert(pem);
                }
                "ssl-cert" => {
                    let pem = endpoint.read_file(&key, &value)?;
                    endpoint.client_certificate.get_or_insert(pem);
                }
                "ssl-key" => {
                    let pem = endpoint.read_file(&key, &value)?;
                    endpoint.client_key.get_or_insert(pem);
                }
                _ => {
                    return Err(endpoint
                        .invalid(format!("option {key} is not supported"))
                        .fix("Remove the option from the URL."));
                }
            }
        }
        Ok(parts)
    }
}

impl Url {
    pub fn parse(endpoint: &Endpoint) -> Result<Self> {
        let mut endpoint = endpoint.clone();
        let parts = Parts::read(&mut endpoint)?;
        let missing = |part: &str| {
            endpoint
                .invalid(format!("the URL must name exactly one {part}"))
                .fix("Write the URL as mysql://user@host:port/database.")
        };
        let host = parts.host.ok_or_else(|| missing("host"))?;
        if host.contains([',', '/']) {
            return Err(missing("host"));
        }
        let user = endpoint.username.clone().or(parts.user).ok_or_else(|| missing("user"))?;
        let database = parts.database.ok_or_else(|| missing("database"))?;

        // As in the MySQL client, giving a CA turns verification on by default.
        let default_mode = if endpoint.ca.is_some() { "VERIFY_CA" } else { "PREFERRED" };
        let mode = parts.ssl_mode.as_deref().unwrap_or(default_mode);
        let options = OptsBuilder::default()
            .ip_or_hostname(&host)
            .tcp_port(parts.port)
            .user(Some(&user))
            .pass(endpoint.password.clone().or(parts.password))
            .db_name(Some(&database))
            .ssl_opts(tls(&endpoint, mode)?);
        let label = format!("{} {host}:{}/{database}", endpoint.side, parts.port);
        let ignores_ca = endpoint.ca.is_some() && matches!(mode, "PREFERRED" | "REQUIRED");
        let tls_warning = ignores_ca.then(|| {
            let detail = format!(
                "a CA certificate is given, but ssl-mode={mode} does not verify the server with it"
            );
            Reason::TlsNotVerified
                .at(&label, detail)
                .fix("Set ssl-mode=VERIFY_IDENTITY or ssl-mode=VERIFY_CA in the URL.")
        });
        Ok(Self {
            side: endpoint.side,
            label,
            tls_warning,
            database,
            connect_timeout: Duration::from_secs(parts.connect_timeout_seconds.into()),
            options,
            tls_optional: mode == "PREFERRED",
        })
    }
}

fn tls(endpoint: &Endpoint, mode: &str) -> Result<Option<SslOpts>> {
    let pem = |text: &String| text.clone().into_bytes().into();
    let trusting =
        |ca| SslOpts::default().with_disable_built_in_roots(true).with_root_certs(vec![pem(ca)]);
    let options = match (mode, &endpoint.ca) {
        ("DISABLED", _) => return Ok(None),
        ("PREFERRED" | "REQUIRED", _) => SslOpts::default().with_danger_accept_invalid_certs(true),
        ("VERIFY_IDENTITY", Some(ca)) => trusting(ca),
        // The driver ignores a wrong host name only if the error's text contains "NotValidForName".
        // That text quotes the expected name, so this asks for that name. The certificate chain is
        // still verified, because that check comes first.
        ("VERIFY_CA", Some(ca)) => trusting(ca)
            .with_danger_skip_domain_validation(true)
            .with_danger_tls_hostname_override(Some("NotValidForName")),
        ("VERIFY_IDENTITY", None) => SslOpts::default(),
        ("VERIFY_CA", None) => {
            return Err(Reason::TlsFailed
                .at(format!("{} URL", endpoint.side), "ssl-mode=VERIFY_CA needs a CA certificate")
                .fix("Give the CA certificate in tls.caSecretRef, or choose another ssl-mode."));
        }
        _ => {
            return Err(endpoint
                .invalid("option ssl-mode has an unknown value")
                .fix("Use DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY."));
        }
    };
    let identity = endpoint.client_certificate.as_ref().zip(endpoint.client_key.as_ref());
    Ok(Some(options.with_client_identity(
        identity.map(|(chain, key)| ClientIdentity::new(pem(chain), pem(key))),
    )))
}
