//! Keeps a pipeline running: starts the engine again after each failure, and meanwhile monitors
//! whether the source still has the WAL or binlog that the pipeline needs.

use penstock_crds::Problem;
use penstock_crds::state::Activity;

use super::databases::{self, Database};
use super::retry::Retry;
use crate::config::PipelineConfig;
use crate::connector::Claim;
use crate::model::Forever;
use crate::status::StatusReporter;

/// What to do about a problem that will not go away until someone acts.
#[derive(Clone, Copy, PartialEq)]
pub enum OnStall {
    /// Return the problem, so that a command in a terminal exits.
    Return,
    /// Report the problem and keep trying, so that a worker Pod resumes once the cause is fixed.
    KeepTrying,
}

/// Runs the pipeline. It returns only with [`OnStall::Return`], when the pipeline stalls.
pub async fn supervise(
    config: PipelineConfig<'_>,
    claim: &Claim,
    reporter: &StatusReporter,
    on_stall: OnStall,
) -> Problem {
    tokio::select! {
        biased;
        stall = run_with_retries(config, claim, reporter, on_stall) => stall,
        // The monitor fails only for an invalid URL, which the branch above also finds and reports.
        Ok(never) = databases::watch_health(config, reporter) => match never {},
    }
}

async fn run_with_retries(
    config: PipelineConfig<'_>,
    claim: &Claim,
    reporter: &StatusReporter,
    on_stall: OnStall,
) -> Problem {
    let mut retry = Retry::new();
    loop {
        let Err(problem) = attempt(config, claim, reporter).await;
        let is_stall =
            !problem.reason.is_transient() && !retry.may_be_mid_migration(&problem, reporter);
        if is_stall && on_stall == OnStall::Return {
            reporter.report_halt(Activity::Blocked(problem.clone()));
            return problem;
        }
        retry.report_and_wait(problem, reporter).await;
    }
}

async fn attempt(config: PipelineConfig<'_>, claim: &Claim, reporter: &StatusReporter) -> Forever {
    if config.spec.suspend == Some(true) && !reporter.snapshot().is_cutover_completed() {
        return stay_suspended(config, reporter).await;
    }
    databases::replicate(config, claim, reporter).await
}

async fn stay_suspended(config: PipelineConfig<'_>, reporter: &StatusReporter) -> Forever {
    databases::recall(config, reporter).await?;
    let consequence = match databases::database_of(&config.endpoints.source) {
        Ok(Database::Postgres) => "The replication slot keeps retaining WAL on the source",
        Ok(Database::Mysql) => "Resume before the source purges the binlog that the pipeline needs",
        Err(_) => "To resume, the pipeline needs the source's WAL or binlog from where it stopped",
    };
    tracing::info!("the pipeline is suspended, so no rows are replicated. {consequence}.");
    reporter.report_halt(Activity::Suspended);
    std::future::pending().await
}
