//! Chooses the PostgreSQL or MySQL implementation for each side from its URL's scheme, and calls the
//! engine with that choice.

use crate::commands::{self, CheckReport, LastRun};
use crate::config::{Endpoint, PipelineConfig};
use crate::connector::Claim;
use crate::model::{Forever, Result};
use crate::status::{self, StatusReporter};
use crate::verify::{self, Comparison};
use crate::{mysql, postgres, run};

/// A kind of database. MariaDB counts as MySQL.
#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Postgres,
    Mysql,
}

impl Database {
    pub fn of_url(url: &str) -> Option<Self> {
        if crate::config::has_keyword_syntax(url) {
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

/// Calls an engine function that is generic over the source and the target, with the types that the
/// config's URLs select. The four futures are large, so each is boxed.
macro_rules! dispatch {
    ($module:ident::$function:ident($config:ident $(, $argument:ident)*)) => {
        match (database_of(&$config.endpoints.source)?, database_of(&$config.endpoints.target)?) {
            (Database::Postgres, Database::Postgres) => {
                Box::pin($module::$function::<postgres::Source, postgres::Target>($config $(, $argument)*)).await
            }
            (Database::Postgres, Database::Mysql) => {
                Box::pin($module::$function::<postgres::Source, mysql::Target>($config $(, $argument)*)).await
            }
            (Database::Mysql, Database::Postgres) => {
                Box::pin($module::$function::<mysql::Source, postgres::Target>($config $(, $argument)*)).await
            }
            (Database::Mysql, Database::Mysql) => {
                Box::pin($module::$function::<mysql::Source, mysql::Target>($config $(, $argument)*)).await
            }
        }
    };
}

pub async fn replicate(
    config: PipelineConfig<'_>,
    claim: &Claim,
    reporter: &StatusReporter,
) -> Forever {
    dispatch!(run::replicate(config, claim, reporter))
}

/// Monitors whether the source still has the WAL or binlog that the pipeline needs.
pub async fn watch_health(config: PipelineConfig<'_>, reporter: &StatusReporter) -> Forever {
    match database_of(&config.endpoints.source)? {
        Database::Postgres => {
            Box::pin(status::watch_health::<postgres::Source>(config, reporter)).await
        }
        Database::Mysql => Box::pin(status::watch_health::<mysql::Source>(config, reporter)).await,
    }
}

/// Copies the target's checkpoint into the worker's state, if the state has no copy yet.
pub async fn recall(config: PipelineConfig<'_>, reporter: &StatusReporter) -> Result<()> {
    match database_of(&config.endpoints.target)? {
        Database::Postgres => status::recall_capture::<postgres::Target>(config, reporter).await,
        Database::Mysql => status::recall_capture::<mysql::Target>(config, reporter).await,
    }
}

pub async fn check(config: PipelineConfig<'_>, last_run: &LastRun<'_>) -> Result<CheckReport> {
    Ok(dispatch!(commands::check(config, last_run)))
}

pub async fn verify(config: PipelineConfig<'_>, progress: &dyn Fn(u64, u64)) -> Result<Comparison> {
    dispatch!(verify::verify(config, progress))
}

pub async fn cleanup(
    config: PipelineConfig<'_>,
    claim: &Claim,
    reporter: &StatusReporter,
) -> Result<String> {
    dispatch!(commands::cleanup(config, claim, reporter))
}
