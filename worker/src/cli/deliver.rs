//! The `deliver` command, from a manifest file.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use penstock_crds::state::SinkState;
use penstock_crds::{Assignment, Reason};
use tokio::time::{sleep, timeout};

use super::manifest::SinkManifest;
use super::metrics::listen_problem;
use super::output::exit_code;
use super::signals::stop_requested;
use crate::model::{Forever, Result};
use crate::sink::{self, Metrics, Progress};
use crate::state::{FolderStore, SAVE_INTERVAL, Store, StoreError};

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

pub async fn run(
    SinkManifest { id, name, config }: SinkManifest,
    options: &Options,
) -> Result<ExitCode> {
    let stop = stop_requested();
    let metrics = serve_metrics(&id, options).await?;
    // A look at the changes must not move the receiver's cursor.
    let own_folder = (!options.stdout).then(|| Path::new(".penstock").join(format!("{name}_sink")));
    let folder = options.state_dir.clone().or(own_folder);
    let mut store = folder.as_deref().map(FolderStore::<SinkState>::acquire).transpose()?;
    let progress =
        Progress::new(store.as_ref().and_then(|store| store.state().cursor.clone()), &metrics);
    let mut save = async |state| match &mut store {
        Some(store) => store.save(state).await,
        None => Ok(()),
    };
    let succeeded = tokio::select! {
        never = sink::deliver(&config, &progress) => match never {},
        Err(problem) = save_periodically(&progress, &mut save) => return Err(problem),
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
            _ if options.until_synced && progress.has_caught_up() => return true,
            _ => sleep(TICK).await,
        }
    }
}

/// Saves every few seconds, and at once when the Sink asks for that.
pub async fn save_periodically(
    progress: &Progress,
    mut save: impl AsyncFnMut(SinkState) -> Result<(), StoreError>,
) -> Forever {
    loop {
        let _ = timeout(SAVE_INTERVAL, progress.save_requested()).await;
        let state = progress.state();
        match save(state.clone()).await {
            Ok(()) => progress.saved(&state),
            Err(StoreError::Transient(error)) => {
                tracing::warn!("the state was not saved to its ConfigMap; will retry: {error}")
            }
            Err(StoreError::Fatal(problem)) => return Err(problem),
        }
    }
}
