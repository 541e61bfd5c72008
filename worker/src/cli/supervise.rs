//! Keeps a pipeline going: one attempt after another, with its slot watched throughout.

use penstock_crds::Problem;
use penstock_crds::state::Activity;

use super::databases;
use super::retry::Retry;
use crate::engine::{Claim, Forever, Job, Journal, is_completed};

#[derive(Clone, Copy, PartialEq)]
pub enum OnStall {
    Return,
    LookAgain,
}

pub async fn supervise(
    job: Job<'_>,
    claim: &Claim,
    journal: &Journal,
    on_stall: OnStall,
) -> Problem {
    let attempts = async {
        let mut retry = Retry::new();
        loop {
            let Err(problem) = attempt(job, claim, journal).await;
            if on_stall == OnStall::Return
                && !problem.reason.is_transient()
                && !retry.may_be_midway(&problem, journal)
            {
                journal.write_halt(Activity::Blocked(problem.clone()));
                return problem;
            }
            retry.after(problem, journal).await;
        }
    };
    tokio::select! {
        biased;
        stall = attempts => stall,
        // It ends only for a bad URL, which the attempts report.
        Ok(never) = databases::watch_health(job, journal) => match never {},
    }
}

async fn attempt(job: Job<'_>, claim: &Claim, journal: &Journal) -> Forever {
    if job.spec.suspend != Some(true) || is_completed(journal) {
        return databases::replicate(job, claim, journal).await;
    }
    databases::recall(job, journal).await?;
    tracing::info!("suspended: no rows move, and the slot retains log");
    journal.write_halt(Activity::Suspended);
    std::future::pending().await
}
