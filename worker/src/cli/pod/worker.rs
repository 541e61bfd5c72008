//! What the Pod that holds the lease does: it runs the latest spec, or cleans up after a deleted
//! Pipeline.

use std::convert::Infallible;
use std::pin::pin;

use futures::stream::FusedStream;
use futures::{Stream, StreamExt};
use penstock_crds::state::{Activity, SlotReport};
use penstock_crds::{Assignment, Problem};

use super::assignment::ReceivedSpec;
use super::secrets;
use crate::cli::databases;
use crate::cli::retry::Retry;
use crate::cli::supervise::{OnStall, supervise};
use crate::config::{Endpoints, PipelineConfig, ResyncRequest, SpecEdits};
use crate::connector::Claim;
use crate::model::Result;
use crate::status::StatusReporter;

/// Runs the latest spec, and starts over whenever one arrives that the running pipeline cannot take in.
/// It returns only if the
/// spec ConfigMap is unreadable.
pub async fn follow_specs(
    specs: impl Stream<Item = Result<ReceivedSpec>>,
    claim: &Claim,
    reporter: &StatusReporter,
) -> Problem {
    let mut specs = pin!(specs.fuse());
    let mut worker = Worker { claim, reporter, last_endpoints: None };
    let mut next = next_different(&mut specs, None).await;
    loop {
        let current = match next {
            Ok(spec) => spec,
            Err(problem) => return problem,
        };
        reporter.reset_report(current.revision.generation, current.revision.resync.clone());
        let edits = SpecEdits::default();
        next = tokio::select! {
            next = pass_on_edits(&mut specs, &current, &edits, reporter) => next,
            never = worker.run(&current, &edits) => match never {},
        };
    }
}

/// Hands edits to the running pipeline, and returns the first spec that needs a restart instead.
async fn pass_on_edits(
    specs: &mut (impl FusedStream<Item = Result<ReceivedSpec>> + Unpin),
    first: &ReceivedSpec,
    edits: &SpecEdits,
    reporter: &StatusReporter,
) -> Result<ReceivedSpec> {
    let mut edited = None;
    loop {
        let next = next_different(specs, Some(edited.as_ref().unwrap_or(first))).await?;
        let (Ok(old), Ok(new)) = (&first.assignment, &next.assignment) else { return Ok(next) };
        let is_live = reporter.snapshot().report.activity == Activity::Running
            && !reporter.snapshot().is_reversed()
            && (&old.id, &old.resync, old.deleting) == (&new.id, &new.resync, new.deleting)
            && SpecEdits::is_live_edit(&old.spec, &new.spec);
        if !is_live {
            return Ok(next);
        }
        tracing::info!(generation = new.generation, "loaded an edit of the Pipeline's spec");
        edits.publish(new.spec.clone(), new.generation);
        edited = Some(next);
    }
}

async fn next_different(
    specs: &mut (impl FusedStream<Item = Result<ReceivedSpec>> + Unpin),
    current: Option<&ReceivedSpec>,
) -> Result<ReceivedSpec> {
    loop {
        let next = specs.select_next_some().await?;
        if Some(&next) != current {
            return Ok(next);
        }
    }
}

struct Worker<'a> {
    claim: &'a Claim,
    reporter: &'a StatusReporter,
    /// The credentials that were read last. Cleanup may need them, because Helm deletes a Secret
    /// before the Pipeline that uses it.
    last_endpoints: Option<Endpoints>,
}

impl Worker<'_> {
    /// Never returns, even with nothing to do. Staying up lets the status say why no rows move, and
    /// lets the worker hand over the lease at once when its Pod is replaced.
    async fn run(&mut self, spec: &ReceivedSpec, edits: &SpecEdits) -> Infallible {
        match &spec.assignment {
            Ok(assignment) => self.run_assignment(assignment, edits).await,
            Err(outdated) => {
                tracing::warn!("{outdated}");
                self.clear_log_health();
                self.reporter.report_halt(Activity::Blocked(outdated.clone()));
            }
        }
        std::future::pending().await
    }

    /// Returns only when the Pipeline is being deleted and its cleanup is done.
    async fn run_assignment(&mut self, assignment: &Assignment, edits: &SpecEdits) {
        let Assignment { generation, deleting, .. } = *assignment;
        tracing::info!(generation, deleting, "loaded the Pipeline's spec");
        let resync = ResyncRequest { token: assignment.resync.clone(), now: false.into() };
        let mut retry = Retry::new();
        loop {
            // Without cursors, the pipeline never created anything, or cleanup has removed it all.
            if deleting && self.reporter.snapshot().cursors.is_none() {
                return;
            }
            if let Err(problem) = self.attempt(assignment, &resync, edits).await {
                self.clear_log_health();
                retry.report_and_wait(problem, self.reporter).await;
            }
        }
    }

    /// Cleans up, or replicates until a Secret changes.
    async fn attempt(
        &mut self,
        assignment: &Assignment,
        resync: &ResyncRequest,
        edits: &SpecEdits,
    ) -> Result<()> {
        let Assignment { id, spec, deleting, .. } = assignment;
        let endpoints = self.endpoints(assignment)?;
        let config =
            PipelineConfig { id, spec, endpoints: &endpoints, resync, edits, is_reverse: false };
        if *deleting {
            let summary = databases::cleanup(config, self.claim, self.reporter).await?;
            tracing::info!("{summary}");
            return Ok(());
        }
        tokio::select! {
            problem = supervise(config, self.claim, self.reporter, OnStall::KeepTrying) => Err(problem),
            () = secrets::wait_for_rotation(spec, &endpoints) => Ok(()),
        }
    }

    fn endpoints(&mut self, assignment: &Assignment) -> Result<Endpoints> {
        match secrets::mounted_endpoints(&assignment.spec) {
            Ok(endpoints) => {
                self.last_endpoints = Some(endpoints.clone());
                Ok(endpoints)
            }
            Err(problem) if assignment.deleting => self.last_endpoints.clone().ok_or(problem),
            Err(problem) => Err(problem),
        }
    }

    /// Reports the health of the source's log as unknown, because nothing is monitoring it now.
    fn clear_log_health(&self) {
        self.reporter.update(|snapshot| snapshot.report.slot = SlotReport::default());
    }
}
