//! The `penstock` command line: this file parses the arguments and starts the chosen command.
//!
//! A pipeline comes either from a manifest file ([`local`]) or from the worker Pod's ConfigMap
//! ([`pod`]). The exit status is 0 for success, 1 if a command found a problem or the pipeline
//! stalled, and 2 for bad usage or an invalid manifest.

mod arguments;
mod check;
mod databases;
mod fields;
mod findings;
mod local;
mod manifest;
mod metrics;
mod output;
mod pod;
mod progress;
mod retry;
mod schema;
mod signals;
mod status;
mod supervise;
mod verify;

use std::path::Path;
use std::process::ExitCode;

use arguments::{Cli, Command, PipelineCommand};
use clap::CommandFactory;
use clap::error::ErrorKind;
use indicatif::MultiProgress;
use local::{LocalPipeline, RunOptions};
use pod::Pod;

use crate::model::Result;

const EXIT_INVALID_MANIFEST: u8 = 2;

pub async fn main() -> ExitCode {
    let cli = Cli::from_process();
    let bars = output::progress_bars(cli.log_format);
    let _traces = output::start_logging(cli.log_format, bars.clone());
    match cli.command {
        Command::Pipeline(command) => run_pipeline_command(&command, bars).await,
        Command::Status(options) => status::run(&options).await,
        Command::Completions { shell } => print_completions(shell),
    }
}

async fn run_pipeline_command(command: &PipelineCommand, bars: Option<MultiProgress>) -> ExitCode {
    let outcome = match &command.input().file {
        Some(file) => run_from_file(command, file, bars).await,
        None => run_in_pod(command, bars).await,
    };
    match outcome {
        Ok(code) => code,
        Err(problem) => {
            output::print_problem(&problem);
            ExitCode::FAILURE
        }
    }
}

async fn run_from_file(
    command: &PipelineCommand,
    file: &Path,
    bars: Option<MultiProgress>,
) -> Result<ExitCode> {
    let pipeline = match LocalPipeline::load(file, command.input().state_dir.clone()) {
        Ok(pipeline) => pipeline,
        Err(problem) => {
            output::print_problem(&problem);
            return Ok(ExitCode::from(EXIT_INVALID_MANIFEST));
        }
    };
    match *command {
        PipelineCommand::Run { until_synced, resync, strict, ref listen, .. } => {
            pipeline.run(RunOptions { until_synced, resync, strict }, bars, listen).await
        }
        PipelineCommand::Check { options, .. } => pipeline.check(options).await,
        PipelineCommand::Verify { options, .. } => {
            verify::run(pipeline.config(), options, bars).await
        }
        PipelineCommand::Schema(_) => schema::run(pipeline.config()).await,
        PipelineCommand::Cleanup(_) => pipeline.cleanup().await,
    }
}

/// Without `--file`, a command works only inside a worker Pod, on that Pod's Pipeline.
async fn run_in_pod(command: &PipelineCommand, bars: Option<MultiProgress>) -> Result<ExitCode> {
    let Some(pod) = Pod::from_environment() else { exit_for_missing_file() };
    match command {
        PipelineCommand::Run { listen, .. } => pod.run(listen).await,
        PipelineCommand::Check { options, .. } => pod.check(*options).await,
        PipelineCommand::Verify { options, .. } => {
            pod.with_job(async |config| verify::run(config, *options, bars).await).await
        }
        PipelineCommand::Schema(_) => pod.with_job(async |config| schema::run(config).await).await,
        PipelineCommand::Cleanup(_) => exit_for_missing_file(),
    }
}

fn exit_for_missing_file() -> ! {
    let message = "this command needs a Pipeline: name its manifest with -f FILE";
    Cli::command().error(ErrorKind::MissingRequiredArgument, message).exit()
}

fn print_completions(shell: clap_complete::Shell) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "penstock", &mut script);
    output::print_line(String::from_utf8_lossy(&script));
    ExitCode::SUCCESS
}
