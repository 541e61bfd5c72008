//! Chooses the PostgreSQL or MySQL implementation for each side from its URL's scheme, and calls the
//! engine with that choice.

use penstock_crds::Problem;
use penstock_crds::state::Cutover;

use crate::commands::{self, CheckReport, LastRun, Script};
use crate::config::{Database, PipelineConfig, Reversal, database_of};
use crate::connector::{CheckpointStore, Claim, Target};
use crate::model::{Forever, Result};
use crate::status::{self, StatusReporter};
use crate::verify::{self, Comparison};
use crate::{mysql, postgres, run};

/// Evaluates a future with `$source` and `$target` standing for the engines that the config's URLs
/// select. The four futures are large, so each is boxed.
macro_rules! dispatch {
    ($config:ident, |$source:ident, $target:ident| $future:expr) => {
        match (database_of(&$config.endpoints.source)?, database_of(&$config.endpoints.target)?) {
            (Database::Postgres, Database::Postgres) => {
                dispatch!($source = postgres, $target = postgres, $future)
            }
            (Database::Postgres, Database::Mysql) => {
                dispatch!($source = postgres, $target = mysql, $future)
            }
            (Database::Mysql, Database::Postgres) => {
                dispatch!($source = mysql, $target = postgres, $future)
            }
            (Database::Mysql, Database::Mysql) => {
                dispatch!($source = mysql, $target = mysql, $future)
            }
        }
    };
    ($source:ident = $from:ident, $target:ident = $to:ident, $future:expr) => {{
        use crate::{$from as $source, $to as $target};
        Box::pin($future).await
    }};
}

/// Returns once a cutover is complete, with the reverse replication if there is one.
pub async fn replicate(
    config: PipelineConfig<'_>,
    claim: &Claim,
    reporter: &StatusReporter,
) -> Result<Option<Reversal>> {
    dispatch!(config, |from, to| run::replicate::<from::Engine, to::Engine>(
        config, claim, reporter
    ))
}

pub async fn end_reverse(
    config: PipelineConfig<'_>,
    claim: &Claim,
    reporter: &StatusReporter,
) -> Result<()> {
    dispatch!(config, |from, to| commands::end_reverse::<from::Engine, to::Engine>(
        config, claim, reporter
    ))
}

pub async fn validate_constraints(
    config: PipelineConfig<'_>,
    claim: &Claim,
) -> Result<Vec<Problem>> {
    match database_of(&config.endpoints.target)? {
        Database::Postgres => {
            Box::pin(run::validate_constraints::<postgres::Target>(config, claim)).await
        }
        Database::Mysql => {
            Box::pin(run::validate_constraints::<mysql::Target>(config, claim)).await
        }
    }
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

/// After a cutover with `reverse`, this checks the reverse replication.
pub async fn check(config: PipelineConfig<'_>, last_run: &LastRun<'_>) -> Result<CheckReport> {
    let reversal = find_reversal(config).await?;
    let config = reversal.as_ref().map_or(config, |reversal| reversal.config(config));
    let mut report =
        dispatch!(config, |from, to| commands::check::<from::Engine, to::Engine>(config, last_run));
    if config.is_reverse {
        let warnings = report.coverage.iter_mut().flat_map(|coverage| &mut coverage.warnings);
        for problem in report.problems.iter_mut().chain(warnings) {
            *problem = Reversal::restate(problem.clone());
        }
    }
    Ok(report)
}

/// After a cutover with `reverse`, this compares the old database with the new one.
pub async fn verify(config: PipelineConfig<'_>, progress: &dyn Fn(u64, u64)) -> Result<Comparison> {
    let reversal = find_reversal(config).await?;
    let config = reversal.as_ref().map_or(config, |reversal| reversal.config(config));
    dispatch!(config, |from, to| verify::verify::<from::Source, to::Target>(config, progress))
}

pub async fn schema(config: PipelineConfig<'_>) -> Result<Script> {
    dispatch!(config, |from, to| commands::schema::<from::Source, to::Target>(config))
}

pub async fn cleanup(
    config: PipelineConfig<'_>,
    claim: &Claim,
    reporter: &StatusReporter,
) -> Result<String> {
    dispatch!(config, |from, to| commands::cleanup::<from::Engine, to::Engine>(
        config, claim, reporter
    ))
}

async fn find_reversal(config: PipelineConfig<'_>) -> Result<Option<Reversal>> {
    if !config.wants_reverse() {
        return Ok(None);
    }
    let checkpoint = match database_of(&config.endpoints.target)? {
        Database::Postgres => postgres::Target::connect(config).await?.load_checkpoint().await?,
        Database::Mysql => mysql::Target::connect(config).await?.load_checkpoint().await?,
    };
    let reversed =
        checkpoint.filter(|checkpoint| checkpoint.cursors.cutover == Some(Cutover::Reversed));
    Ok(reversed.map(|checkpoint| Reversal::new(config, Some(&checkpoint.cursors))))
}
