//! A Backfill: updates a table's rows in the order of their key, up to the greatest key that there was at its start.
//!
//! Each chunk commits together with the cursor, in a control table of the same database and behind a fence. So every
//! row is changed exactly once, whoever crashes or wakes up late. Start reading at [`run`].

mod check;
mod lag;
mod pace;
mod progress;
mod run;
mod verify;

use std::time::Duration;

use penstock_crds::Problem;
use penstock_crds::state::BackfillActivity;
pub use progress::{Metrics, Progress};
use tokio::time::sleep;

use crate::config::{BackfillConfig, Database, database_of};
use crate::connector::Findings;
use crate::model::Result;
use crate::{mysql, postgres};

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Runs the Backfill again after each problem, until it is complete or it `gives_up`.
pub async fn complete(
    config: &BackfillConfig,
    mut restart: bool,
    progress: &Progress,
    gives_up: impl Fn(&Problem) -> bool,
) -> Result<()> {
    loop {
        match attempt(config, &mut restart, progress).await {
            Err(problem) if !gives_up(&problem) => {
                let delay =
                    if problem.reason.is_transient() { RETRY_DELAY } else { 5 * RETRY_DELAY };
                progress.set_activity(BackfillActivity::Blocked(problem));
                sleep(delay).await;
            }
            outcome => return outcome,
        }
    }
}

/// Returns once every row has been gone through. `restart` has it forget its cursor, and is cleared when that is done.
async fn attempt(config: &BackfillConfig, restart: &mut bool, progress: &Progress) -> Result<()> {
    match database_of(&config.database)? {
        Database::Postgres => run::run::<postgres::Backfiller>(config, restart, progress).await,
        Database::Mysql => run::run::<mysql::Backfiller>(config, restart, progress).await,
    }
}

/// Also returns phrases that complete "a run would".
pub async fn check(config: &BackfillConfig) -> (Findings, Vec<String>) {
    let checked = match database_of(&config.database) {
        Ok(Database::Postgres) => check::check::<postgres::Backfiller>(config).await,
        Ok(Database::Mysql) => check::check::<mysql::Backfiller>(config).await,
        Err(problem) => Err(problem),
    };
    checked.unwrap_or_else(|problem: Problem| {
        (Findings { problems: vec![problem], ..Findings::default() }, Vec::new())
    })
}

/// Returns how many rows meet the condition.
pub async fn verify(config: &BackfillConfig) -> Result<i64> {
    match database_of(&config.database)? {
        Database::Postgres => verify::count::<postgres::Backfiller>(config).await,
        Database::Mysql => verify::count::<mysql::Backfiller>(config).await,
    }
}
