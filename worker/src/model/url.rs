//! The syntax that every database's URLs share. No error quotes a value: it could be a password's.

use penstock_crds::{Problem, Reason};
use percent_encoding::percent_decode_str;

use super::{Endpoint, Result};

/// After any other option, an @ more likely ends a password that has a ? in it.
const MAY_HOLD_AT: [&str; 6] =
    ["user", "password", "dbname", "options", "application_name", "fallback_application_name"];

impl Endpoint {
    /// The URL as `user`, `password`, `dbname`, `host` and `port`, and then its options. A later
    /// one overrides an earlier one. Several hosts or ports are joined by commas.
    pub fn keywords(&self) -> Result<Vec<(String, String)>> {
        keywords(&self.url).map_err(|detail| self.invalid(detail))
    }

    /// Reads the file that an option names, unless this is a Pod.
    pub fn read_file(&self, option: &str, path: &str) -> Result<String> {
        if !self.local_files {
            return Err(self
                .invalid(format!("option {option} names a file"))
                .fix("Use tls.caSecretRef or tls.clientCertSecretRef."));
        }
        std::fs::read_to_string(path)
            .map_err(|error| Reason::TlsFailed.at(format!("{} {option} {path}", self.side), error))
    }

    pub fn invalid(&self, detail: impl std::fmt::Display) -> Problem {
        Reason::InvalidUrl.at(format!("{} URL", self.side), detail)
    }
}

fn keywords(url: &str) -> std::result::Result<Vec<(String, String)>, &'static str> {
    let (_, rest) = url.split_once("://").ok_or("it has no scheme")?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (credentials, addresses) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let has_stray_at = |option: &str| {
        option.contains('@')
            && !option.split_once('=').is_some_and(|(key, _)| MAY_HOLD_AT.contains(&key))
    };
    if database.contains('@') || query.split('&').any(has_stray_at) {
        return Err(
            "it has an @ that is not percent-encoded, or a password with a / or ? that is not",
        );
    }
    let (names, ports): (Vec<&str>, Vec<&str>) = addresses
        .split(',')
        .map(|address| {
            address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""))
        })
        .map(|(name, port)| (name.trim_matches(['[', ']']), port))
        .unzip();

    let (names, ports) = (names.join(","), ports.join(","));
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("dbname", database),
        ("host", &names),
        ("port", &ports),
    ];
    for option in query.split('&').filter(|option| !option.is_empty()) {
        pairs.push(option.split_once('=').ok_or("an option has no value")?);
    }
    let decode = |text| match percent_decode_str(text).decode_utf8() {
        Ok(text) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err("a percent-encoded part is not text"),
    };
    let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    given.map(|(key, value)| Ok((decode(key)?, decode(value)?))).collect()
}
