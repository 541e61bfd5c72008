//! Picks the source and target implementations by the URLs' schemes.

use crate::engine::{self, Claim, Comparison, Forever, Job, Journal, Outlook, Remembered};
use crate::model::{Endpoint, Result};
use crate::{mysql, postgres};

enum Database {
    Postgres,
    Mysql,
}

fn database(endpoint: &Endpoint) -> Result<Database> {
    match endpoint.url.split_once("://").map(|(scheme, _)| scheme) {
        Some("postgres" | "postgresql") => Ok(Database::Postgres),
        Some("mysql" | "mariadb") => Ok(Database::Mysql),
        _ => Err(endpoint.invalid("its scheme is not postgres, postgresql, mysql or mariadb")),
    }
}

/// Awaits one of the engine's entry points, with the job's source and target as its type arguments.
macro_rules! for_pairing {
    ($function:ident($job:ident $(, $argument:ident)*)) => {
        match (database(&$job.endpoints.source)?, database(&$job.endpoints.target)?) {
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
    for_pairing!(replicate(job, claim, journal))
}

pub async fn watch_health(job: Job<'_>, journal: &Journal) -> Forever {
    match database(&job.endpoints.source)? {
        Database::Postgres => {
            Box::pin(engine::watch_health::<postgres::Source>(job, journal)).await
        }
        Database::Mysql => Box::pin(engine::watch_health::<mysql::Source>(job, journal)).await,
    }
}

pub async fn recall(job: Job<'_>, journal: &Journal) -> Result<()> {
    match database(&job.endpoints.target)? {
        Database::Postgres => engine::recall::<postgres::Target>(job, journal).await,
        Database::Mysql => engine::recall::<mysql::Target>(job, journal).await,
    }
}

pub async fn check(job: Job<'_>, remembered: &Remembered<'_>) -> Result<Outlook> {
    Ok(for_pairing!(check(job, remembered)))
}

pub async fn verify(job: Job<'_>, progress: &dyn Fn(u64, u64)) -> Result<Comparison> {
    for_pairing!(verify(job, progress))
}

pub async fn cleanup(job: Job<'_>, claim: &Claim, journal: &Journal) -> Result<String> {
    for_pairing!(cleanup(job, claim, journal))
}
