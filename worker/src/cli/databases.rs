//! Chooses the PostgreSQL or MySQL implementation for each side from its URL's scheme, and calls the
//! engine with that choice.

use crate::engine::{self, Claim, Comparison, Forever, Job, Journal, Outlook, Remembered};
use crate::model::{Endpoint, Result};
use crate::{mysql, postgres};

/// A kind of database. MariaDB counts as MySQL.
#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Postgres,
    Mysql,
}

impl Database {
    pub fn of_url(url: &str) -> Option<Self> {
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
/// job's URLs select. The four futures are large, so each is boxed.
macro_rules! dispatch {
    ($function:ident($job:ident $(, $argument:ident)*)) => {
        match (database_of(&$job.endpoints.source)?, database_of(&$job.endpoints.target)?) {
            (Database::Postgres, Database::Postgres) => {
                Box::pin(engine::$function::<postgres::Source, postgres::Target>($job $(, $argument)*)).await
            }
            (Database::Postgres, Database::Mysql) => {
                Box::pin(engine::$function::<postgres::Source, mysql::Target>($job $(, $argument)*)).await
            }
            (Database::Mysql, Database::Postgres) => {
                Box::pin(engine::$function::<mysql::Source, postgres::Target>($job $(, $argument)*)).await
            }
            (Database::Mysql, Database::Mysql) => {
                Box::pin(engine::$function::<mysql::Source, mysql::Target>($job $(, $argument)*)).await
            }
        }
    };
}

pub async fn replicate(job: Job<'_>, claim: &Claim, journal: &Journal) -> Forever {
    dispatch!(replicate(job, claim, journal))
}

/// Monitors whether the source still has the WAL or binlog that the pipeline needs.
pub async fn watch_health(job: Job<'_>, journal: &Journal) -> Forever {
    match database_of(&job.endpoints.source)? {
        Database::Postgres => {
            Box::pin(engine::watch_health::<postgres::Source>(job, journal)).await
        }
        Database::Mysql => Box::pin(engine::watch_health::<mysql::Source>(job, journal)).await,
    }
}

/// Copies the target's checkpoint into the worker's state, if the state has no copy yet.
pub async fn recall(job: Job<'_>, journal: &Journal) -> Result<()> {
    match database_of(&job.endpoints.target)? {
        Database::Postgres => engine::recall::<postgres::Target>(job, journal).await,
        Database::Mysql => engine::recall::<mysql::Target>(job, journal).await,
    }
}

pub async fn check(job: Job<'_>, remembered: &Remembered<'_>) -> Result<Outlook> {
    Ok(dispatch!(check(job, remembered)))
}

pub async fn verify(job: Job<'_>, progress: &dyn Fn(u64, u64)) -> Result<Comparison> {
    dispatch!(verify(job, progress))
}

pub async fn cleanup(job: Job<'_>, claim: &Claim, journal: &Journal) -> Result<String> {
    dispatch!(cleanup(job, claim, journal))
}
