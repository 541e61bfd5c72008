//! The `deliver` command, from a manifest file.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use penstock_crds::state::{SinkCursor, SinkState};
use penstock_crds::{Assignment, Reason};
use tokio::time::sleep;

use super::manifest::SinkManifest;
use super::metrics::listen_problem;
use super::output::exit_code;
use super::signals::stop_requested;
use crate::model::Result;
use crate::sink::{self, Metrics, Progress};
use crate::state::{FolderStore, Store, StoreError, keep_saved};

const TICK: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Options {
    /// A YAML manifest with one Sink and the Secrets that it refers to, or - for standard input
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// Print each change as a line of JSON, instead of sending it to the Sink's receiver. Without
    /// --state-dir, every run begins anew
    #[arg(long, requires = "file")]
    pub stdout: bool,
    /// Exit when the receiver has everything that is in the log, or with 1 if the Sink stalls
    #[arg(long, requires = "file")]
    until_synced: bool,
    /// The folder that stores how far the Sink has got [default: .penstock/NAME_sink]
    #[arg(long, value_name = "DIR", requires = "file")]
    state_dir: Option<PathBuf>,
    /// Serve /metrics and /healthz on this address, or on the first of several that can be bound
    #[arg(long, value_name = "IP:PORT", value_delimiter = ',', env = Assignment::LISTEN_VARIABLE)]
    listen: Vec<SocketAddr>,
}

/// `sink` is the Sink's `namespace/name`.
pub async fn serve_metrics(sink: &str, options: &Options) -> Result<Metrics> {
    let metrics = Metrics::default();
    penstock_telemetry::serve(&options.listen, metrics.registry(sink))
        .await
        .map_err(listen_problem)?;
    Ok(metrics)
}

fn default_folder(name: &str) -> PathBuf {
    Path::new(".penstock").join(format!("{name}_sink"))
}

/// How far the Sink has got, in runs from this folder.
pub fn stored_cursor(sink: &SinkManifest) -> Result<Option<SinkCursor>> {
    Ok(FolderStore::<SinkState>::read(&default_folder(&sink.name))?.cursor)
}

pub async fn run(
    SinkManifest { id, name, config }: SinkManifest,
    options: &Options,
) -> Result<ExitCode> {
    let stop = stop_requested();
    let metrics = serve_metrics(&id, options).await?;
    // A look at the changes must not move the receiver's cursor.
    let own_folder = default_folder(&name);
    if options.stdout
        && options.state_dir.as_ref().is_some_and(|folder| folder.ends_with(&own_folder))
    {
        return Err(Reason::InvalidSpec
            .at("--state-dir", "the receiver would miss every change that --stdout prints")
            .fix("Give --stdout a folder of its own."));
    }
    let folder = options.state_dir.clone().or((!options.stdout).then_some(own_folder));
    let mut store = folder.as_deref().map(FolderStore::<SinkState>::acquire).transpose()?;
    let progress =
        Progress::new(store.as_ref().and_then(|store| store.state().cursor.clone()), &metrics);
    let mut save = async |state| match &mut store {
        Some(store) => store.save(state).await,
        None => Ok(()),
    };
    let succeeded = tokio::select! {
        never = sink::deliver(&config, &progress) => match never {},
        Err(problem) = keep_saved(&progress, &mut save) => return Err(problem),
        succeeded = end(&progress, options) => succeeded,
        () = stop => !options.until_synced,
    };
    match save(progress.state()).await {
        Err(StoreError::Fatal(problem)) => Err(problem),
        _ => Ok(exit_code(succeeded)),
    }
}

/// Returns whether the run has succeeded, once it should end by itself.
async fn end(progress: &Progress, options: &Options) -> bool {
    loop {
        match progress.problem().map(|problem| problem.reason) {
            Some(reason) if options.until_synced && !reason.is_transient() => return false,
            Some(Reason::ReceiverRefused) if options.stdout => return false,
            _ if options.until_synced && progress.has_caught_up() => {
                tracing::info!("the receiver has everything that is in the log");
                return true;
            }
            _ => sleep(TICK).await,
        }
    }
}
