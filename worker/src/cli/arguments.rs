//! The commands and their flags. The doc comments on them are the `--help` text.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::{Args, CommandFactory, Parser, Subcommand};
use penstock_crds::Assignment;
use penstock_telemetry::LogFormat;

use super::{backfill, check, deliver, serve, status, verify};

/// Change data capture for PostgreSQL and MySQL: copies chosen tables, rows and columns to another
/// database, and keeps them up to date.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The format of log lines, which go to standard error
    #[arg(long, global = true, value_enum, default_value_t, env = "PENSTOCK_LOG_FORMAT")]
    pub log_format: LogFormat,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Pipeline(PipelineCommand),
    /// Serve a Feed: let clients subscribe to their own rows of a pipeline's target, until you stop it
    Serve(serve::Options),
    /// Run a Sink: send the changes in a pipeline's log to a webhook or to Kafka, until you stop it
    Deliver(deliver::Options),
    /// Run a Backfill: update each row of a large table exactly once, in small transactions
    Backfill(backfill::Options),
    /// List the Pipelines, Feeds, Sinks and Backfills in a Kubernetes cluster, or show one of them in detail
    Status(status::Options),
    /// Print a tab-completion script for a shell
    Completions {
        /// The shell that will run the script
        shell: clap_complete::Shell,
    },
}

// These commands connect to the databases of one pipeline.
#[derive(Subcommand)]
pub enum PipelineCommand {
    /// Copy a pipeline's tables and then stream their changes, until you stop it or it stalls
    Run {
        #[command(flatten)]
        input: Input,
        /// Exit when every table is synced and the target has caught up with the source
        #[arg(long, requires = "file")]
        until_synced: bool,
        /// Resync every table first: read the source again, and repair the target rows that differ.
        /// This also recovers from a lost WAL or binlog position, and accepts a schema change
        #[arg(long, requires = "file")]
        resync: bool,
        /// When the run ends, also exit with 1 if there is a warning or a skipped table
        #[arg(long, requires = "file")]
        strict: bool,
        /// Serve /metrics and /healthz on this address. Given a comma-separated list, use the first
        /// address that can be bound
        #[arg(long, value_name = "IP:PORT", value_delimiter = ',', env = Assignment::LISTEN_VARIABLE)]
        listen: Vec<SocketAddr>,
    },
    /// Check both databases, and print each problem with its fix and what `run` would do. Also
    /// checks any other resources in the file, which posts an empty batch to a webhook. Changes nothing
    Check {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        options: check::Options,
    },
    /// Print the DDL that the pipeline would run on the target, and what is left to you. Changes nothing
    Schema(Input),
    /// Compare every target row with the source, and print the keys of the rows that differ. Changes
    /// nothing
    Verify {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        options: verify::Options,
    },
    /// Remove the pipeline's checkpoint from the target and, if the source is PostgreSQL, drop its
    /// replication slot and publication. Target tables are kept
    Cleanup(Input),
}

// These flags say where a pipeline's manifest and state are.
#[derive(Args)]
pub struct Input {
    /// A YAML manifest with one Pipeline and the Secrets that it refers to, or - for standard input.
    /// Inside a worker Pod, `check`, `schema` and `verify` default to that Pod's Pipeline
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// The folder that stores the pipeline's local state [default: .penstock/NAME]
    #[arg(long, value_name = "DIR", requires = "file")]
    pub state_dir: Option<PathBuf>,
}

impl Cli {
    /// Parses this process's arguments. `kubectl penstock` defaults to the `status` command.
    pub fn from_process() -> Self {
        let mut arguments: Vec<OsString> = std::env::args_os().collect();
        let is_plugin = arguments.first().is_some_and(is_kubectl_plugin);
        let has_command = arguments.get(1).is_some_and(is_command);
        if is_plugin && !has_command {
            arguments.insert(1, "status".into());
        }
        Self::parse_from(arguments)
    }
}

impl PipelineCommand {
    pub fn input(&self) -> &Input {
        match self {
            Self::Run { input, .. }
            | Self::Check { input, .. }
            | Self::Verify { input, .. }
            | Self::Schema(input)
            | Self::Cleanup(input) => input,
        }
    }
}

fn is_kubectl_plugin(program: &OsString) -> bool {
    Path::new(program).ends_with("kubectl-penstock")
}

fn is_command(word: &OsString) -> bool {
    word == "help" || word == "--version" || Cli::command().find_subcommand(word).is_some()
}
