//! Parses the URL syntax that PostgreSQL and MySQL share.
//!
//! No syntax error quotes any part of a URL, because that part could be a password.

use penstock_crds::{Problem, Reason};
use percent_encoding::percent_decode_str;

use super::endpoint::Endpoint;
use super::keywords;
use crate::model::Result;

/// The options whose values may contain a bare `@`. In any other option, an `@` is more likely to be
/// the end of a password that contains a `?`.
const OPTIONS_THAT_ALLOW_AT: [&str; 6] =
    ["user", "password", "dbname", "options", "application_name", "fallback_application_name"];

/// The error is the detail for an `InvalidUrl` problem.
type Parsed<T> = std::result::Result<T, &'static str>;

impl Endpoint {
    /// Returns the URL as decoded keyword and value pairs: `user`, `password`, `dbname`, `host` and
    /// `port`, and then the options. Empty values are left out, and a later pair overrides an earlier
    /// pair. Several hosts or ports are joined by commas.
    pub fn keywords(&self) -> Result<Vec<(String, String)>> {
        let parse = if self.has_keyword_syntax() { keywords::parse } else { parse_keywords };
        parse(&self.url).map_err(|detail| self.invalid(detail))
    }

    pub fn has_keyword_syntax(&self) -> bool {
        keywords::has_keyword_syntax(&self.url)
    }

    /// Reads the file that a URL option names. A worker Pod refuses, so that a Pipeline's author
    /// cannot read the Pod's files.
    pub fn read_file(&self, option: &str, path: &str) -> Result<String> {
        if !self.local_files {
            return Err(self
                .invalid(format!("option {option} names a file, which is not allowed in a worker Pod"))
                .fix("Remove the option, put the file in a Secret, and name that Secret in tls.caSecretRef or tls.clientCertSecretRef."));
        }
        std::fs::read_to_string(path)
            .map_err(|error| Reason::TlsFailed.at(format!("{} {option} {path}", self.side), error))
    }

    /// Builds a problem about this URL. Its fix shows an example for the same kind of database.
    pub fn invalid(&self, detail: impl std::fmt::Display) -> Problem {
        let example = match self.url.split_once("://") {
            Some(("postgres" | "postgresql", _)) => "postgres://user@host:port/database",
            Some(("mysql" | "mariadb", _)) => "mysql://user@host:port/database",
            _ => "postgres://user@host:port/database or mysql://user@host:port/database",
        };
        Reason::InvalidUrl.at(format!("{} URL", self.side), detail).fix(format!(
            "Write the URL as {example}. Name a database that exists, and percent-encode reserved characters."
        ))
    }
}

fn parse_keywords(url: &str) -> Parsed<Vec<(String, String)>> {
    let (_scheme, rest) = url.split_once("://").ok_or("the URL has no scheme")?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (credentials, addresses) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    if database.contains('@') || query.split('&').any(has_stray_at) {
        return Err("an @ in the URL, or a / or ? in its password, is not percent-encoded");
    }

    let (hosts, ports): (Vec<&str>, Vec<&str>) = addresses.split(',').map(host_and_port).unzip();
    let hosts = hosts.join(",");
    let ports = ports.join(",");
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("dbname", database),
        ("host", &hosts),
        ("port", &ports),
    ];
    for option in query.split('&').filter(|option| !option.is_empty()) {
        pairs.push(option.split_once('=').ok_or("an option after the ? has no value")?);
    }

    let mut keywords = Vec::new();
    for (key, value) in pairs {
        if !value.is_empty() {
            keywords.push((percent_decode(key)?, percent_decode(value)?));
        }
    }
    Ok(keywords)
}

fn has_stray_at(option: &str) -> bool {
    let allows_at =
        option.split_once('=').is_some_and(|(key, _)| OPTIONS_THAT_ALLOW_AT.contains(&key));
    option.contains('@') && !allows_at
}

/// Splits `host`, `host:port`, `[::1]` or `[::1]:port`. A missing port is returned as empty text.
fn host_and_port(address: &str) -> (&str, &str) {
    let (host, port) = if address.ends_with(']') {
        (address, "")
    } else {
        address.rsplit_once(':').unwrap_or((address, ""))
    };
    (host.trim_matches(['[', ']']), port)
}

fn percent_decode(text: &str) -> Parsed<String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if !decoded.contains('\0') => Ok(decoded.into_owned()),
        _ => {
            Err("a percent-encoded part of the URL is not UTF-8 text, or contains a NUL character")
        }
    }
}
