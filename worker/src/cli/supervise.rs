//! Keeps a pipeline running: starts the engine again after each failure, and meanwhile monitors
//! whether the source still has the WAL or binlog that the pipeline needs.

use std::convert::Infallible;

use penstock_crds::state::Activity;
use penstock_crds::{Problem, Reason};
use tokio::time::sleep;

use super::databases;
use super::retry::Retry;
use crate::config::{Database, Endpoints, POLL_INTERVAL, PipelineConfig, Reversal, database_of};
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
        never = validate_after_cutover(config, claim, reporter) => match never {},
        stall = run_with_retries(config, claim, reporter, on_stall) => stall,
        // The monitor fails only for an invalid URL, which the branch above also finds and reports.
        Ok(never) = watch_health(config, reporter) => match never {},
    }
}

/// After a cutover with `reverse`, the log that matters is the new database's.
async fn watch_health(config: PipelineConfig<'_>, reporter: &StatusReporter) -> Forever {
    let reversal = Reversal::new(config, None);
    loop {
        let is_reversed = reporter.snapshot().is_reversed();
        let watched = if is_reversed { reversal.config(config) } else { config };
        let mut snapshots = reporter.subscribe();
        tokio::select! {
            biased;
            _ = snapshots.wait_for(|snapshot| snapshot.is_reversed() != is_reversed) => {}
            ended = databases::watch_health(watched, reporter) => return ended,
        }
    }
}

/// Checks the existing rows against the constraints that a cutover has added. That can take long, so it
/// runs beside any reverse replication.
async fn validate_after_cutover(
    config: PipelineConfig<'_>,
    claim: &Claim,
    reporter: &StatusReporter,
) -> Infallible {
    if config.creates_complete_tables() {
        reporter.update(|snapshot| snapshot.report.is_validating = true);
        let _ = reporter
            .subscribe()
            .wait_for(|snapshot| snapshot.is_reversed() || snapshot.is_cutover_completed())
            .await;
        loop {
            match databases::validate_constraints(config, claim).await {
                Ok(warnings) => break reporter.report_invalid_constraints(&warnings),
                Err(problem) => {
                    tracing::warn!("the target's constraints are not validated yet: {problem}")
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    }
    std::future::pending().await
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
    match databases::replicate(config, claim, reporter).await? {
        Some(reversal) if config.wants_reverse() => {
            let replicating = databases::replicate(reversal.config(config), claim, reporter);
            replicating.await.map_err(Reversal::reword)?;
        }
        Some(_) => databases::end_reverse(config, claim, reporter).await?,
        None => {}
    }
    stay_completed(config, reporter).await
}

async fn stay_completed(config: PipelineConfig<'_>, reporter: &StatusReporter) -> Forever {
    if reporter.snapshot().is_reversed() {
        tracing::info!("the rollback is complete: the application can use the old database again");
    } else if config.wants_reverse() {
        return Err(Reason::InvalidSpec
            .at("spec.reverse", "the cutover was completed without reverse, so the changes since then were not kept")
            .fix("Remove reverse. To keep the old database current, start another pipeline in the other direction, with existingRows: Replace."));
    } else {
        tracing::info!(
            "the cutover is complete: the application can use the target, and the pipeline keeps nothing on the source"
        );
    }
    reporter.report_halt(Activity::Completed);
    reporter.save_soon();
    std::future::pending().await
}

async fn stay_suspended(config: PipelineConfig<'_>, reporter: &StatusReporter) -> Forever {
    databases::recall(config, reporter).await?;
    let Endpoints { source, target, .. } = config.endpoints;
    let consequence = match database_of(if reporter.snapshot().is_reversed() {
        target
    } else {
        source
    }) {
        Ok(Database::Postgres) => "The replication slot keeps retaining WAL on the source",
        Ok(Database::Mysql) => "Resume before the source purges the binlog that the pipeline needs",
        Err(_) => "To resume, the pipeline needs the source's WAL or binlog from where it stopped",
    };
    tracing::info!("the pipeline is suspended, so no rows are replicated. {consequence}.");
    reporter.report_halt(Activity::Suspended);
    std::future::pending().await
}
