//! Connection URLs, with the MySQL client's options. No error quotes a value.

use std::time::Duration;

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};
use penstock_crds::{Problem, Reason};

use crate::model::{Endpoint, Result, Side};

pub struct Url {
    pub side: Side,
    /// Names the server in errors.
    pub label: String,
    pub database: String,
    pub connect_timeout: Duration,
    pub options: OptsBuilder,
    /// Whether to go on without TLS if the server offers none.
    pub tls_optional: bool,
    pub tls_warning: Option<Problem>,
}

impl Url {
    pub fn parse(endpoint: &Endpoint) -> Result<Self> {
        let mut endpoint = endpoint.clone();
        let (mut host, mut port, mut database, mut seconds, mut mode) =
            (None, 3306, None, 10, None);
        let (mut user, mut password) = (None, None);
        for (key, value) in endpoint.keywords()? {
            let unusable = |_| endpoint.invalid(format!("its {key} is not a number"));
            match key.replace('_', "-").as_str() {
                "host" => host = Some(value),
                "port" => port = value.parse().map_err(unusable)?,
                "user" => user = Some(value),
                "password" => password = Some(value),
                "dbname" => database = Some(value),
                "connect-timeout" => seconds = value.parse::<u16>().map_err(unusable)?.max(1),
                "ssl-mode" | "sslMode" => mode = Some(value.to_uppercase()),
                // Consoles add these, and the worker has to decide both for itself.
                "reconnect" | "charset" => {}
                "ssl-ca" => {
                    endpoint.ca = endpoint.ca.clone().or(Some(endpoint.read_file(&key, &value)?))
                }
                "ssl-cert" => {
                    endpoint.client_certificate = endpoint
                        .client_certificate
                        .clone()
                        .or(Some(endpoint.read_file(&key, &value)?))
                }
                "ssl-key" => {
                    endpoint.client_key =
                        endpoint.client_key.clone().or(Some(endpoint.read_file(&key, &value)?))
                }
                _ => {
                    return Err(endpoint
                        .invalid(format!("option {key} is not supported"))
                        .fix("Remove the option."));
                }
            }
        }
        let lacks = |what: &str| {
            endpoint
                .invalid(format!("it does not name one {what}"))
                .fix("Write it as mysql://user@host:port/database.")
        };
        let host = host.filter(|host| !host.contains([',', '/'])).ok_or_else(|| lacks("host"))?;
        let user = endpoint.username.clone().or(user).ok_or_else(|| lacks("user"))?;
        let database = database.ok_or_else(|| lacks("database"))?;

        // As with the MySQL client, giving a CA asks for it to be used.
        let mode = mode.as_deref().unwrap_or(if endpoint.ca.is_some() {
            "VERIFY_CA"
        } else {
            "PREFERRED"
        });
        let options = OptsBuilder::default()
            .ip_or_hostname(&host)
            .tcp_port(port)
            .user(Some(&user))
            .pass(endpoint.password.clone().or(password))
            .db_name(Some(&database))
            .ssl_opts(tls(&endpoint, mode)?);
        let label = format!("{} {host}:{port}/{database}", endpoint.side);
        let tls_warning =
            (endpoint.ca.is_some() && matches!(mode, "PREFERRED" | "REQUIRED")).then(|| {
                Reason::TlsNotVerified
                    .at(&label, format!("a CA is given, and ssl-mode={mode} does not use it"))
            });
        Ok(Self {
            side: endpoint.side,
            label,
            tls_warning,
            database,
            connect_timeout: Duration::from_secs(seconds.into()),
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
        // The driver forgives a wrong name only if the error's text has this word, which it has only
        // if that is the name asked for. The chain is verified before the name.
        ("VERIFY_CA", Some(ca)) => trusting(ca)
            .with_danger_skip_domain_validation(true)
            .with_danger_tls_hostname_override(Some("NotValidForName")),
        ("VERIFY_IDENTITY", None) => SslOpts::default(),
        ("VERIFY_CA", None) => {
            return Err(Reason::TlsFailed.at(
                format!("{} URL", endpoint.side),
                "ssl-mode=VERIFY_CA needs a CA certificate",
            ));
        }
        _ => {
            return Err(endpoint
                .invalid("option ssl-mode has a value that cannot be used")
                .fix("Use DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY."));
        }
    };
    let identity = endpoint.client_certificate.as_ref().zip(endpoint.client_key.as_ref());
    Ok(Some(options.with_client_identity(
        identity.map(|(chain, key)| ClientIdentity::new(pem(chain), pem(key))),
    )))
}
