//! The commands for a pipeline that comes from a manifest file and keeps its state in a folder.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::MultiProgress;
use penstock_crds::state::{Activity, CutoverWait, Report};
use penstock_crds::{Reason, TablePhase, TableStatus, ViewPhase};
use tokio::time::Instant;

use super::findings::reason_to_fail;
use super::manifest::{Manifest, ManifestFile};
use super::metrics::Metrics;
use super::output::{exit_code, print_line};
use super::retry::Retry;
use super::signals::stop_requested;
use super::supervise::{OnStall, supervise};
use super::{check, databases, progress};
use crate::commands::LastRun;
use crate::config::{PipelineConfig, SpecEdits};
use crate::connector::Claim;
use crate::model::Result;
use crate::state::{self, FolderStore, Store, StoreError};
use crate::status::{StatusReporter, StatusSnapshot};

/// How long `cleanup` retries. A replication slot stays in use for a moment after its reader exits.
const CLEANUP_RETRY_PERIOD: Duration = Duration::from_secs(3);

/// The flags of `run` that apply only with a manifest file.
#[derive(Clone, Copy)]
pub struct RunOptions {
    pub until_synced: bool,
    pub resync: bool,
    pub strict: bool,
}

pub struct LocalPipeline {
    manifest: Manifest,
    state_dir: PathBuf,
    /// The manifest is read once, so there never are any.
    edits: SpecEdits,
}

impl LocalPipeline {
    pub fn load(file: &ManifestFile, state_dir: Option<PathBuf>) -> Result<Self> {
        let manifest = file.pipeline()?;
        let state_dir = state_dir.unwrap_or_else(|| Path::new(".penstock").join(&manifest.name));
        Ok(Self { manifest, state_dir, edits: SpecEdits::default() })
    }

    pub fn config(&self) -> PipelineConfig<'_> {
        let Manifest { id, spec, endpoints, resync, .. } = &self.manifest;
        PipelineConfig { id, spec, endpoints, resync, edits: &self.edits, is_reverse: false }
    }

    pub async fn run(
        &self,
        options: RunOptions,
        bars: Option<MultiProgress>,
        listen: &[SocketAddr],
    ) -> Result<ExitCode> {
        if options.until_synced && self.manifest.spec.suspend == Some(true) {
            return Err(Reason::InvalidSpec
                .at("spec.suspend", "the pipeline is suspended, so --until-synced would never end")
                .fix("Remove spec.suspend from the manifest, or run without --until-synced."));
        }
        self.manifest.resync.now.set(options.resync);

        let stop = stop_requested();
        let metrics = Metrics::serve(listen, &self.manifest.id).await?;
        let mut store = <FolderStore>::acquire(&self.state_dir)?;
        let claim = store.claim();
        let reporter = StatusReporter::new(store.state().cursors.clone());
        metrics.follow(&reporter);

        let mut snapshots = reporter.subscribe();
        let outcome = tokio::select! {
            biased;
            never = progress::show(&reporter, bars) => match never {},
            () = stop => Ok(self.report_interruption(&reporter.snapshot(), options)),
            Ok(snapshot) = snapshots.wait_for(|snapshot| self.is_finished(snapshot, options)) => {
                Ok(print_summary(&snapshot, options.strict))
            }
            Err(problem) = state::save_periodically(&mut store, &reporter) => return Err(problem),
            stall = supervise(self.config(), &claim, &reporter, OnStall::Return) => Err(stall),
        };

        // The final state is saved even after a stall, so that `check` can report that stall.
        let saved = reporter.save(async |snapshot| store.save(snapshot.into()).await).await;
        let code = outcome?;
        if let Err(StoreError::Fatal(problem)) = saved {
            return Err(problem);
        }
        Ok(code)
    }

    /// A script goes on after `--until-synced` as if the target were ready, so that run must not
    /// succeed when it is stopped early. For a run without an end, being stopped is the normal way out.
    fn report_interruption(&self, snapshot: &StatusSnapshot, options: RunOptions) -> ExitCode {
        let goal = match (self.awaits_cutover(snapshot), snapshot.is_reversed()) {
            (true, true) => "the rollback was complete",
            (true, false) if snapshot.is_cutover_completed() => "every constraint was validated",
            (true, false) => "the cutover was complete",
            (false, _) if options.until_synced => "every table was synced",
            (false, _) => return ExitCode::SUCCESS,
        };
        print_line(format!("The run was stopped before {goal}. Run it again to go on."));
        exit_code(!options.until_synced)
    }

    /// Whether the direction that is running now has been asked to end.
    fn awaits_cutover(&self, snapshot: &StatusSnapshot) -> bool {
        let spec = &self.manifest.spec;
        if snapshot.is_reversed() {
            spec.rollback == Some(true) || spec.reverse != Some(true)
        } else {
            spec.cutover == Some(true)
        }
    }

    /// Whether `run` has reached the point at which it exits by itself.
    fn is_finished(&self, snapshot: &StatusSnapshot, options: RunOptions) -> bool {
        let report = &snapshot.report;
        if report.is_validating && (snapshot.is_reversed() || snapshot.is_cutover_completed()) {
            return false;
        }
        if report.activity == Activity::Completed {
            return true;
        }
        if !options.until_synced {
            return false;
        }
        // With a cutover, being synced is not the end: the run goes on until the cutover completes.
        let wants_cutover = self.awaits_cutover(snapshot);
        let is_synced = report.is_synced() && report.caught_up;
        let is_at_rest =
            |table: &TableStatus| matches!(table.phase, TablePhase::Synced | TablePhase::Suspended);
        let is_stuck = suspension(report).is_some()
            && !report.views.iter().any(|view| view.phase == ViewPhase::Building)
            && report.tables.iter().all(is_at_rest)
            && report.caught_up;
        (is_synced && !wants_cutover) || is_stuck || cutover_blocker(report).is_some()
    }

    /// `others` are those in the same file.
    pub async fn check(&self, others: &check::Others, options: check::Options) -> Result<ExitCode> {
        let state = <FolderStore>::read(&self.state_dir)?;
        Ok(check::run(Some((self.config(), LastRun::of(&state))), others, options).await)
    }

    pub async fn cleanup(&self) -> Result<ExitCode> {
        let mut store = <FolderStore>::acquire(&self.state_dir)?;
        let claim = store.claim();
        let reporter = StatusReporter::new(store.state().cursors.clone());
        tokio::select! {
            Err(problem) = state::save_periodically(&mut store, &reporter) => return Err(problem),
            summary = self.cleanup_with_retries(&claim, &reporter) => print_line(summary?),
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn cleanup_with_retries(
        &self,
        claim: &Claim,
        reporter: &StatusReporter,
    ) -> Result<String> {
        let mut retry = Retry::new();
        let deadline = Instant::now() + CLEANUP_RETRY_PERIOD;
        loop {
            match databases::cleanup(self.config(), claim, reporter).await {
                Err(problem) if problem.reason.is_transient() && Instant::now() < deadline => {
                    retry.report_and_wait(problem, reporter).await;
                }
                outcome => return outcome,
            }
        }
    }
}

/// Explains what the cutover is waiting for, if the wait cannot end until the user acts.
fn cutover_blocker(report: &Report) -> Option<String> {
    let wait = report.cutover_awaits.as_ref()?;
    if !matches!(wait, CutoverWait::Skipped(_) | CutoverWait::LeftOut(_) | CutoverWait::Reverse(_))
    {
        return None;
    }
    let (_reason, message) = wait.explain();
    Some(message)
}

/// Names the suspended tables and views, if there are any. Their problems were logged earlier.
fn suspension(report: &Report) -> Option<String> {
    let tables = report.suspended_tables().map(|table| table.name.as_str());
    let names =
        Vec::from_iter(tables.chain(report.suspended_views().map(|view| view.name.as_str())));
    (!names.is_empty()).then(|| {
        format!("The other tables are synced, but these are suspended: {}.", names.join(", "))
    })
}

/// Prints the last lines of a finished run. Warnings and skipped tables were logged earlier.
fn print_summary(snapshot: &StatusSnapshot, strict: bool) -> ExitCode {
    let report = &snapshot.report;
    let counts = report.counts.unwrap_or_default();
    let is_note = |name: &String| {
        Reason::ALL.iter().any(|reason| reason.is_note() && reason.to_string() == *name)
    };
    let has_warnings = report.warnings.iter().any(|warning| !is_note(&warning.reason));
    let failure = suspension(report)
        .or_else(|| Some(report.invalid_constraints.first()?.message.clone()))
        .or_else(|| cutover_blocker(report))
        .or_else(|| reason_to_fail(&counts, has_warnings, strict).map(String::from));
    if let Some(failure) = &failure {
        print_line(format!("error: {failure}"));
    }
    match (report.activity == Activity::Completed, snapshot.is_reversed()) {
        (true, false) => {
            print_line("The cutover is complete. Point the application at the target.")
        }
        (false, true) => print_line(
            "The cutover is complete. Keep `penstock run` running, so that the old database stays current.",
        ),
        (true, true) => print_line(
            "The rollback is complete. Restore any triggers that you dropped, and point the application at the old database.",
        ),
        (false, false) => {}
    }
    if let Some(counts) = report.counts {
        print_line(counts);
    }
    exit_code(failure.is_none())
}
