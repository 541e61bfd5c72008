//! Keeps a pipeline running: starts the engine again after each failure, and meanwhile monitors
//! whether the source still has the WAL or binlog that the pipeline needs.

use penstock_crds::Problem;
use penstock_crds::state::Activity;

use super::databases::{self, Database};
use super::retry::Retry;
use crate::engine::{Claim, Forever, Job, Journal, is_completed};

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
    job: Job<'_>,
    claim: &Claim,
    journal: &Journal,
    on_stall: OnStall,
) -> Problem {
    tokio::select! {
        biased;
        stall = run_with_retries(job, claim, journal, on_stall) => stall,
        // The monitor fails only for an invalid URL, which the branch above also finds and reports.
        Ok(never) = databases::watch_health(job, journal) => match never {},
    }
}

async fn run_with_retries(
    job: Job<'_>,
    claim: &Claim,
    journal: &Journal,
    on_stall: OnStall,
) -> Problem {
    let mut retry = Retry::new();
    loop {
        let Err(problem) = attempt(job, claim, journal).await;
        let is_stall =
            !problem.reason.is_transient() && !retry.may_be_mid_migration(&problem, journal);
        if is_stall && on_stall == OnStall::Return {
            journal.write_halt(Activity::Blocked(problem.clone()));
            return problem;
        }
        retry.report_and_wait(problem, journal).await;
    }
}

async fn attempt(job: Job<'_>, claim: &Claim, journal: &Journal) -> Forever {
    if job.spec.suspend == Some(true) && !is_completed(journal) {
        return stay_suspended(job, journal).await;
    }
    databases::replicate(job, claim, journal).await
}

async fn stay_suspended(job: Job<'_>, journal: &Journal) -> Forever {
    databases::recall(job, journal).await?;
    let consequence = match databases::database_of(&job.endpoints.source) {
        Ok(Database::Postgres) => "The replication slot keeps retaining WAL on the source",
        Ok(Database::Mysql) => "Resume before the source purges the binlog that the pipeline needs",
        Err(_) => "To resume, the pipeline needs the source's WAL or binlog from where it stopped",
    };
    tracing::info!("the pipeline is suspended, so no rows are replicated. {consequence}.");
    journal.write_halt(Activity::Suspended);
    std::future::pending().await
}
