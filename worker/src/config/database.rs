//! Tells from a URL which kind of database it leads to.

use super::endpoint::Endpoint;
use super::keywords::has_keyword_syntax;
use crate::model::Result;

/// A kind of database. MariaDB counts as MySQL.
#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Postgres,
    Mysql,
}

impl Database {
    pub fn of_url(url: &str) -> Option<Self> {
        if has_keyword_syntax(url) {
            return Some(Self::Postgres);
        }
        let (scheme, _) = url.split_once("://")?;
        match scheme {
            "postgres" | "postgresql" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::Mysql),
            _ => None,
        }
    }
}

pub fn database_of(endpoint: &Endpoint) -> Result<Database> {
    Database::of_url(&endpoint.url)
        .ok_or_else(|| endpoint.invalid("the scheme is not postgres, postgresql, mysql or mariadb"))
}
