//! The command line. Exit status: 0 fine, 1 a finding or a stall, 2 bad usage or a bad manifest.

mod assignment;
mod check;
mod databases;
mod findings;
mod local;
mod manifest;
mod metrics;
mod output;
mod pod;
mod progress;
mod retry;
mod status;
mod supervise;
mod verify;
mod views;
mod yaml;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use penstock_crds::Assignment;
use penstock_telemetry::LogFormat;
use tokio::signal::unix::{SignalKind, signal};

use local::{Goal, Local};
use pod::Pod;

/// Keeps chosen rows and columns of one database in another.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to write the log
    #[arg(long, global = true, value_enum, default_value_t, env = "PENSTOCK_LOG_FORMAT")]
    log_format: LogFormat,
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
        /// At the end of the run, exit with 1 also for a warning or a skipped table
        #[arg(long, requires = "file")]
        strict: bool,
        /// Serve /metrics and /healthz at the first of these addresses that can be bound
        #[arg(long, value_name = "IP:PORT", value_delimiter = ',', env = Assignment::LISTEN_VARIABLE)]
        listen: Vec<SocketAddr>,
    },
    /// Print every problem with its fix, and what `run` would do. Changes nothing
    Check {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        options: check::Options,
    },
    /// Compare every row of the target with the source, and name the keys that differ. Changes nothing
    Verify {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        options: verify::Options,
    },
    /// Drop the pipeline's slot, publication and checkpoint. Target tables stay
    Cleanup(Input),
    /// Show the Pipelines of a cluster, or one in detail
    Status(status::Status),
    /// Print a script that completes these commands
    Completions { shell: clap_complete::Shell },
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
    let Cli { command, log_format } = Cli::parse_from(arguments());
    let (_traces, bars) = output::start_logging(log_format);
    let input = match &command {
        Command::Run { input, .. }
        | Command::Verify { input, .. }
        | Command::Check { input, .. }
        | Command::Cleanup(input) => input,
        Command::Status(status) => {
            let shown = status
                .show()
                .await
                .inspect_err(|error| eprintln!("error: the Pipelines were not read: {error}\n  fix: Point KUBECONFIG at the cluster. Without one, use `penstock check -f FILE`."));
            return if shown.unwrap_or(false) { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        }
        &Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "penstock", &mut script);
            output::say(String::from_utf8_lossy(&script));
            return ExitCode::SUCCESS;
        }
    };
    let outcome = match (&input.file, Pod::from_environment(), &command) {
        (Some(file), _, _) => match Local::load(file, input.state_dir.clone()) {
            Err(problem) => {
                output::problem(&problem);
                return ExitCode::from(2);
            }
            Ok(local) => match command {
                Command::Run { until_synced, resync, strict, listen, .. } => {
                    local.job().resync.now.set(resync);
                    local.run(Goal { until_synced, strict }, bars, &listen).await
                }
                Command::Verify { options, .. } => verify::run(local.job(), options, bars).await,
                Command::Check { options, .. } => local.check(options).await,
                _ => local.cleanup().await,
            },
        },
        (None, Some(pod), Command::Run { listen, .. }) => pod.run(listen).await,
        (None, Some(pod), &Command::Check { options, .. }) => pod.check(options).await,
        (None, Some(pod), &Command::Verify { options, .. }) => {
            pod.with_job(async |job| verify::run(job, options, bars).await).await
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

/// As a plugin of kubectl, the command is `status` unless another is named.
fn arguments() -> Vec<OsString> {
    let mut arguments = Vec::from_iter(std::env::args_os());
    let is_plugin =
        arguments.first().is_some_and(|program| Path::new(program).ends_with("kubectl-penstock"));
    let is_named = |word: &OsString| {
        word == "help" || word == "--version" || Cli::command().find_subcommand(word).is_some()
    };
    if is_plugin && !arguments.get(1).is_some_and(is_named) {
        arguments.insert(1, "status".into());
    }
    arguments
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
