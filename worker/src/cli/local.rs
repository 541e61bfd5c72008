//! The commands for a pipeline that is given as a file, with its state in a folder.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::MultiProgress;
use penstock_crds::Reason;
use penstock_crds::state::{Activity, CutoverWait, Report};
use tokio::time::Instant;

use super::findings::shortfall;
use super::manifest::Manifest;
use super::metrics::Metrics;
use super::retry::Retry;
use super::supervise::{OnStall, supervise};
use super::{check, databases, output, progress, stop_requested};
use crate::engine::{Job, Journal, Remembered};
use crate::model::Result;
use crate::state::{self, FolderStore, Store, Unsaved};

/// A slot stays in use for a moment after its reader has gone.
const CLEANUP_PATIENCE: Duration = Duration::from_secs(3);

/// When `run` ends by itself, and what it then counts as a failure.
#[derive(Clone, Copy)]
pub struct Goal {
    pub until_synced: bool,
    pub strict: bool,
}

pub struct Local {
    manifest: Manifest,
    folder: PathBuf,
}

impl Local {
    pub fn load(file: &Path, folder: Option<PathBuf>) -> Result<Self> {
        let manifest = Manifest::load(file)?;
        Ok(Self {
            folder: folder.unwrap_or_else(|| Path::new(".penstock").join(&manifest.name)),
            manifest,
        })
    }

    pub fn job(&self) -> Job<'_> {
        let Manifest { id, spec, endpoints, resync, .. } = &self.manifest;
        Job { id, spec, endpoints, resync }
    }

    pub async fn run(
        &self,
        Goal { until_synced, strict }: Goal,
        bars: Option<MultiProgress>,
        listen: &[SocketAddr],
    ) -> Result<ExitCode> {
        if until_synced && self.manifest.spec.suspend == Some(true) {
            return Err(Reason::InvalidSpec
                .at("spec.suspend", "a suspended pipeline never syncs")
                .fix("Remove it."));
        }
        let (stop, metrics) = (stop_requested(), Metrics::serve(listen, &self.manifest.id).await?);
        let mut store = FolderStore::acquire(&self.folder)?;
        let (claim, journal) = (store.claim(), Journal::new(store.state().cursors.clone()));
        metrics.follow(&journal);
        let (mut pages, stops_early) =
            (journal.subscribe(), until_synced && self.manifest.spec.cutover != Some(true));
        let is_done = |report: &Report| {
            report.activity == Activity::Completed
                || stops_early && report.is_synced() && report.caught_up
                || until_synced && held_cutover(report).is_some()
        };
        let outcome = tokio::select! {
            biased;
            never = progress::show(&journal, bars) => match never {},
            () = stop => Ok(ExitCode::SUCCESS),
            Ok(page) = pages.wait_for(|page| is_done(&page.report)) => Ok(conclude(&page.report, strict)),
            Err(problem) = state::keep(&mut store, &journal) => return Err(problem),
            stall = supervise(self.job(), &claim, &journal, OnStall::Return) => Err(stall),
        };
        match journal.save(async |page| store.save(page).await).await {
            Err(Unsaved::Never(problem)) => outcome.and(Err(problem)),
            _ => outcome,
        }
    }

    pub async fn check(&self, options: check::Options) -> Result<ExitCode> {
        check::run(self.job(), Remembered::of(&FolderStore::read(&self.folder)?), options).await
    }

    pub async fn cleanup(&self) -> Result<ExitCode> {
        let mut store = FolderStore::acquire(&self.folder)?;
        let (claim, journal) = (store.claim(), Journal::new(store.state().cursors.clone()));
        let cleanup = async {
            let (mut retry, deadline) = (Retry::new(), Instant::now() + CLEANUP_PATIENCE);
            loop {
                match databases::cleanup(self.job(), &claim, &journal).await {
                    Err(problem) if problem.reason.is_transient() && Instant::now() < deadline => {
                        retry.after(problem, &journal).await
                    }
                    outcome => return outcome,
                }
            }
        };
        tokio::select! {
            Err(problem) = state::keep(&mut store, &journal) => return Err(problem),
            summary = cleanup => output::say(summary?),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// What a cutover waits for, if only the user can end that wait.
fn held_cutover(report: &Report) -> Option<String> {
    match &report.cutover_awaits {
        Some(wait @ (CutoverWait::Skipped(_) | CutoverWait::LeftOut(_))) => Some(wait.explain().1),
        _ => None,
    }
}

/// The warnings and the skipped tables have been logged already.
fn conclude(report: &Report, strict: bool) -> ExitCode {
    let counts = report.counts.unwrap_or_default();
    let shortfall = shortfall(&counts, !report.warnings.is_empty(), strict).map(String::from);
    let failure = held_cutover(report).or(shortfall);
    failure.iter().for_each(|failure| output::say(format!("error: {failure}")));
    report.counts.iter().for_each(output::say);
    if failure.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
