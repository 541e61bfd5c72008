//! Parses connection URLs as libpq does. No error quotes a value, because it could be part of a password.

use std::net::IpAddr;
use std::time::Duration;

use tokio_postgres::config::ChannelBinding;

use crate::config::Endpoint;
use crate::model::{Result, Side};

/// These options are about what the worker has to decide itself, or make no difference to it.
const IGNORED_OPTIONS: &[&str] = &[
    "application_name",
    "client_encoding",
    "fallback_application_name",
    "gssdelegation",
    "gsslib",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "krbsrvname",
    "load_balance_hosts",
    "sslcompression",
    "sslnegotiation",
    "sslsni",
    "tcp_user_timeout",
];

/// Of these options, only some values are supported.
const OPTIONS_WITH_CHOICES: &[&str] = &[
    "channel_binding",
    "gssencmode",
    "requiressl",
    "ssl",
    "ssl_max_protocol_version",
    "ssl_min_protocol_version",
    "sslcertmode",
    "sslmode",
    "target_session_attrs",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    /// A host name, an IP address, or the directory of a Unix socket.
    pub name: String,
    /// The IP address to connect to. If it is set, the name is used only for TLS.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.name.starts_with('/')
    }
}

#[derive(Clone)]
pub struct Url {
    pub side: Side,
    pub hosts: Vec<Host>,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub options: Option<String>,
    pub connect_timeout: Duration,
    /// Whether to skip a primary whose transactions are read-only by default.
    pub must_be_writable: bool,
    pub ssl_mode: SslMode,
    pub channel_binding: ChannelBinding,
    /// The trusted authorities, as PEM text. Without them, `verify-full` trusts the system's.
    pub ca: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
}

impl Url {
    pub fn parse(endpoint: &Endpoint) -> Result<Self> {
        let side = endpoint.side;
        let mut url = Self {
            side,
            hosts: Vec::new(),
            user: String::new(),
            password: None,
            database: String::new(),
            options: None,
            connect_timeout: Duration::from_secs(10),
            must_be_writable: false,
            ssl_mode: SslMode::Prefer,
            channel_binding: ChannelBinding::Prefer,
            ca: None,
            client_certificate: None,
            client_key: None,
        };
        let mut names = String::new();
        let mut addresses = String::new();
        let mut ports = String::new();
        // Some options imply a minimum `sslmode`, wherever they come in the URL.
        let mut minimum_ssl_mode = SslMode::Disable;
        for (key, value) in endpoint.keywords()? {
            match (key.as_str(), value.as_str()) {
                ("host", _) => names = value,
                ("hostaddr", _) => addresses = value,
                ("port", _) => ports = value,
                ("ssl", "true") | ("requiressl", "1") => {
                    minimum_ssl_mode = minimum_ssl_mode.max(SslMode::Require)
                }
                ("sslrootcert", "system") => minimum_ssl_mode = SslMode::VerifyFull,
                _ => url.set(&key, value, endpoint)?,
            }
        }
        url.ssl_mode = url.ssl_mode.max(minimum_ssl_mode);
        url.hosts = hosts(&names, &addresses, &ports).map_err(|detail| endpoint.invalid(detail))?;
        if !endpoint.local_files && url.hosts.iter().any(Host::is_socket) {
            return Err(endpoint.invalid("a Pipeline may not connect to a Unix socket"));
        }

        // Values from Secrets override those in the URL.
        url.user = endpoint.username.clone().unwrap_or(url.user);
        url.password = endpoint.password.clone().or(url.password);
        url.ca = endpoint.ca.clone().or(url.ca);
        url.client_certificate = endpoint.client_certificate.clone().or(url.client_certificate);
        url.client_key = endpoint.client_key.clone().or(url.client_key);
        if url.user.is_empty() {
            return Err(endpoint.invalid("the URL names no user, and usernameSecretRef is not set"));
        }
        if url.database.is_empty() {
            url.database = url.user.clone();
        }
        Ok(url)
    }

    fn set(&mut self, key: &str, value: String, endpoint: &Endpoint) -> Result<()> {
        let unusable = || {
            endpoint.invalid(format!("option {key} has a value that is invalid or not supported"))
        };
        let file = || endpoint.read_file(key, &value);
        match (key, value.as_str()) {
            ("user", _) => self.user = value,
            ("password", _) => self.password = Some(value),
            ("dbname", _) => self.database = value,
            ("options", _) => self.options = Some(value),
            ("connect_timeout", seconds) => {
                let seconds: u16 = seconds.parse().map_err(|_| unusable())?;
                self.connect_timeout =
                    Duration::from_secs(if seconds == 0 { 120 } else { seconds.into() });
            }
            ("sslmode", "disable") => self.ssl_mode = SslMode::Disable,
            ("sslmode", "allow") => self.ssl_mode = SslMode::Allow,
            ("sslmode", "prefer") => self.ssl_mode = SslMode::Prefer,
            ("sslmode", "require") => self.ssl_mode = SslMode::Require,
            ("sslmode", "verify-ca") => self.ssl_mode = SslMode::VerifyCa,
            ("sslmode", "verify-full") => self.ssl_mode = SslMode::VerifyFull,
            ("sslrootcert", _) => self.ca = Some(file()?),
            ("sslcert", _) => self.client_certificate = Some(file()?),
            ("sslkey", _) => self.client_key = Some(file()?),
            ("channel_binding", "disable") => self.channel_binding = ChannelBinding::Disable,
            ("channel_binding", "prefer") => self.channel_binding = ChannelBinding::Prefer,
            ("channel_binding", "require") => self.channel_binding = ChannelBinding::Require,
            ("target_session_attrs", "any" | "primary") => self.must_be_writable = false,
            ("target_session_attrs", "read-write") => self.must_be_writable = true,
            // These values ask for no more than the worker does anyway.
            ("gssencmode", "disable" | "prefer")
            | ("requiressl", "0")
            | ("sslcertmode", "allow")
            | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
            | ("ssl_max_protocol_version", "TLSv1.3") => {}
            _ if IGNORED_OPTIONS.contains(&key) => {}
            _ if OPTIONS_WITH_CHOICES.contains(&key) => return Err(unusable()),
            _ => {
                // Without quotes, the rest of a password with a space in it would look like an option.
                let may_be_secret = endpoint.has_keyword_syntax() && self.password.is_some();
                let option = if may_be_secret {
                    "an option after the password".into()
                } else {
                    format!("option {key}")
                };
                return Err(endpoint
                    .invalid(format!("{option} is not supported"))
                    .fix("Remove the option from the URL."));
            }
        }
        Ok(())
    }
}

/// Pairs comma-separated hosts with their addresses and ports. A host without a port of its own uses the first one.
fn hosts(
    names: &str,
    addresses: &str,
    ports: &str,
) -> std::result::Result<Vec<Host>, &'static str> {
    let ports: Vec<&str> = ports.split(',').collect();
    let names = if names.is_empty() { addresses } else { names };
    let mut addresses = addresses.split(',');
    let mut hosts = Vec::new();
    for (index, name) in names.split(',').enumerate() {
        let port = match *ports.get(index).unwrap_or(&ports[0]) {
            "" => 5432,
            port => port.parse().map_err(|_| "a port is not a number")?,
        };
        if name.is_empty() {
            return Err("the URL names no host");
        }
        let address =
            addresses.next().filter(|address| !address.is_empty()).map(str::parse).transpose();
        let address = address.map_err(|_| "a hostaddr is not an IP address")?;
        hosts.push(Host { name: name.into(), address, port });
    }
    Ok(hosts)
}

#[cfg(test)]
mod tests {
    use penstock_crds::Reason;

    use super::*;

    fn parse(url: &str) -> Result<Url> {
        Url::parse(&Endpoint {
            side: Side::Source,
            url: url.into(),
            username: None,
            password: None,
            ca: None,
            client_certificate: None,
            client_key: None,
            local_files: false,
        })
    }

    #[test]
    fn reads_what_libpq_reads() {
        let url = parse("postgresql://a%40b:p%2Fw@d@db1,[::1]:6432/shop?sslmode=verify-full&target_session_attrs=primary").unwrap();
        assert_eq!(
            (&*url.user, url.password.as_deref(), &*url.database),
            ("a@b", Some("p/w@d"), "shop")
        );
        let hosts: Vec<_> = url.hosts.iter().map(|host| (&*host.name, host.port)).collect();
        assert_eq!(
            (hosts, url.ssl_mode),
            (vec![("db1", 5432), ("::1", 6432)], SslMode::VerifyFull)
        );

        let url = parse("postgres://?host=db&port=1&user=app").unwrap();
        assert_eq!(
            (&*url.database, &url.hosts[0]),
            ("app", &Host { name: "db".into(), address: None, port: 1 })
        );
    }

    #[test]
    fn reads_keywords_and_values() {
        let url = parse(r"host=db hostaddr = 10.0.0.1  port=1 user=app password='a \'b\\ ://c' dbname=my\ shop options='' sslsni=1").unwrap();
        assert_eq!(
            (&*url.user, url.password.as_deref(), &*url.database),
            ("app", Some(r"a 'b\ ://c"), "my shop")
        );
        assert_eq!(
            url.hosts,
            [Host { name: "db".into(), address: "10.0.0.1".parse().ok(), port: 1 }]
        );
    }

    #[test]
    fn no_option_weakens_what_another_asks_of_tls() {
        for options in [
            "sslrootcert=system&sslmode=require",
            "sslrootcert=system&ssl=true",
            "sslmode=verify-full&ssl=true",
        ] {
            let url = parse(&format!("postgres://a@db/x?{options}")).unwrap();
            assert_eq!(url.ssl_mode, SslMode::VerifyFull, "{options}");
        }
    }

    #[test]
    fn a_pod_may_not_name_files_or_sockets() {
        for url in [
            "postgres://a@db/x?sslrootcert=/etc/passwd",
            "postgres://a@%2Frun/x",
            "postgres://a@db?passfile=x",
        ] {
            assert_eq!(parse(url).err().unwrap().reason, Reason::InvalidUrl, "{url}");
        }
    }

    #[test]
    fn errors_quote_no_part_of_a_password() {
        for url in [
            "postgres://a:hunter2/x@db/x",
            "postgres://a:p@hunter2/x@db/x",
            "postgres://a:1?hunter2=x@db/x",
            "postgres://a:hunter2@db:x/",
            "hunter2",
            "host=db user=a password=x hunter2",
            "host=db user=a password=x hunter2=y",
            "host=db user=a password='hunter2",
        ] {
            let message = parse(url).err().unwrap().to_string();
            assert!(!message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn fuzzed_urls() {
        let samples = [
            "postgres://a:p%40ss@one:5433,[::1]/shop?sslmode=require&connect_timeout=5",
            "host=one,two port=1,2 user=a password='p \\' q' dbname=shop",
        ];
        crate::fuzz::text(&samples, |text| parse(text).is_ok());
    }
}
