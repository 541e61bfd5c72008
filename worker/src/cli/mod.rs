//! The command line. Exit status: 0 fine, 1 a finding or a stall, 2 bad usage or a bad manifest.

mod databases;
mod local;
mod manifest;
mod output;
mod pod;
mod progress;
mod retry;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use local::Local;
use pod::Pod;

/// Keeps chosen rows and columns of one database in another.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Copy and then stream a pipeline, until it is stopped or stalls
    Run {
        #[command(flatten)]
        input: Input,
        /// Exit once every table is synced and the stream has caught up
        #[arg(long, requires = "file")]
        until_synced: bool,
        /// Sweep every table first. This also mends a lost position, and accepts a schema change
        #[arg(long, requires = "file")]
        resync: bool,
    },
    /// Print every problem with its fix, and what `run` would do. Changes nothing
    Check(Input),
    /// Compare every row of the target with the source, and name the keys that differ. Changes nothing
    Verify {
        #[command(flatten)]
        input: Input,
        /// How to print the result
        #[arg(short, long, value_enum, default_value_t)]
        output: verify::Format,
    },
    /// Drop the pipeline's slot, publication and checkpoint. Target tables stay
    Cleanup(Input),
}

#[derive(Args)]
struct Input {
    /// A manifest with one Pipeline and the Secrets that it refers to, or - for standard input. In a
    /// worker Pod, `check` and `verify` use that Pod's Pipeline by default
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The folder for the pipeline's state [default: .penstock/NAME]
    #[arg(long, value_name = "DIR", requires = "file")]
    state_dir: Option<PathBuf>,
}

pub async fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    let bars = output::start_logging();
    let (Command::Run { input, .. }
    | Command::Verify { input, .. }
    | Command::Check(input)
    | Command::Cleanup(input)) = &command;
    let outcome = match (&input.file, Pod::from_environment(), &command) {
        (Some(file), _, _) => match Local::load(file, input.state_dir.clone()) {
            Err(problem) => {
                output::problem(&problem);
                return ExitCode::from(2);
            }
            Ok(local) => match command {
                Command::Run { until_synced, resync, .. } => {
                    local.job().resync.now.set(resync);
                    local.run(until_synced, bars).await
                }
                Command::Verify { output, .. } => verify::run(local.job(), output, bars).await,
                Command::Check(_) => local.check().await,
                Command::Cleanup(_) => local.cleanup().await,
            },
        },
        (None, Some(pod), Command::Run { .. }) => pod.run().await,
        (None, Some(pod), Command::Check(_)) => pod.check().await,
        (None, Some(pod), &Command::Verify { output, .. }) => {
            pod.with_job(async |job| verify::run(job, output, bars).await).await
        }
        (None, _, _) => Cli::command()
            .error(clap::error::ErrorKind::MissingRequiredArgument, "name a manifest with -f FILE")
            .exit(),
    };
    outcome.unwrap_or_else(|problem| {
        output::problem(&problem);
        ExitCode::FAILURE
    })
}

/// Resolves on SIGTERM or SIGINT. Stopping takes no care: it is as safe as being killed.
fn stop_requested() -> impl Future<Output = ()> {
    let listen = |kind| signal(kind).expect("the runtime handles signals");
    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate()), listen(SignalKind::interrupt()));
    async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
