//! The `penstock` command line: this file parses the arguments and starts the chosen command.
//!
//! A resource comes either from a manifest file ([`local`]) or from the worker Pod's ConfigMap
//! ([`pod`]). The exit status is 0 for success, 1 if a command found a problem or the pipeline
//! stalled, and 2 for bad usage or an invalid manifest.

mod arguments;
mod backfill;
mod check;
mod databases;
mod deliver;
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
mod serve;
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
use manifest::{ManifestFile, SinkManifest};
use penstock_crds::Problem;
use pod::{FeedPod, LeasedPod, Pod};

use crate::model::Result;
use crate::sink;

const EXIT_INVALID_MANIFEST: u8 = 2;

pub async fn main() -> ExitCode {
    let cli = Cli::from_process();
    // A Feed and a Sink have no progress to show, and so log on a terminal too.
    let bars = output::progress_bars(cli.log_format)
        .filter(|_| !matches!(cli.command, Command::Serve(_) | Command::Deliver(_)));
    let _traces = output::start_logging(cli.log_format, bars.clone());
    let outcome = match cli.command {
        Command::Pipeline(command) => match &command.input().file {
            Some(file) => run_from_file(&command, file, bars).await,
            None => run_in_pod(&command, bars).await,
        },
        Command::Serve(options) => run_serve(&options).await,
        Command::Deliver(options) => run_deliver(&options).await,
        Command::Backfill(options) => run_backfill(&options, bars).await,
        Command::Status(options) => Ok(status::run(&options).await),
        Command::Completions { shell } => Ok(print_completions(shell)),
    };
    outcome.unwrap_or_else(|problem| {
        output::print_problem(&problem);
        ExitCode::FAILURE
    })
}

fn refuse_manifest(problem: &Problem) -> Result<ExitCode> {
    output::print_problem(problem);
    Ok(ExitCode::from(EXIT_INVALID_MANIFEST))
}

async fn run_serve(options: &serve::Options) -> Result<ExitCode> {
    match (&options.file, FeedPod::from_environment()) {
        (Some(file), _) => match ManifestFile::load(file).and_then(|file| file.feed()) {
            Ok(feed) => serve::run(feed, options).await,
            Err(problem) => refuse_manifest(&problem),
        },
        (None, Some(pod)) => pod.serve(options).await,
        (None, None) => exit_for_missing_file("Feed"),
    }
}

async fn run_deliver(options: &deliver::Options) -> Result<ExitCode> {
    match (&options.file, LeasedPod::from_environment::<sink::Progress>()) {
        (Some(file), _) => {
            match ManifestFile::load(file).and_then(|file| file.sink(options.stdout)) {
                Ok(sink) => deliver::run(sink, options).await,
                Err(problem) => refuse_manifest(&problem),
            }
        }
        (None, Some(pod)) => {
            let metrics = deliver::serve_metrics(pod.id(), options).await?;
            pod.run::<sink::Progress>(|state| sink::Progress::new(state.cursor.clone(), &metrics))
                .await
        }
        (None, None) => exit_for_missing_file("Sink"),
    }
}

async fn run_backfill(
    options: &backfill::Options,
    bars: Option<MultiProgress>,
) -> Result<ExitCode> {
    use crate::backfill::Progress;
    match (&options.file, LeasedPod::from_environment::<Progress>()) {
        (Some(file), _) => match ManifestFile::load(file).and_then(|file| file.backfill()) {
            Ok(config) => backfill::run(&config, options, bars).await,
            Err(problem) => refuse_manifest(&problem),
        },
        (None, Some(pod)) => {
            let metrics = backfill::serve_metrics(pod.id(), options).await?;
            pod.run::<Progress>(|state| Progress::new(state.clone(), &metrics)).await
        }
        (None, None) => exit_for_missing_file("Backfill"),
    }
}

/// Returns the Sink or the Backfill that this Pod runs, if it is such a Pod.
async fn leased_resource() -> Result<check::Others> {
    let mut others = check::Others::default();
    if let Some(pod) = LeasedPod::from_environment::<sink::Progress>() {
        let config = pod.config::<sink::Progress>().await?;
        let cursor = pod.state::<sink::Progress>().await?.cursor;
        others
            .sinks
            .push((SinkManifest { id: pod.id().into(), name: String::new(), config }, cursor));
    }
    if let Some(pod) = LeasedPod::from_environment::<crate::backfill::Progress>() {
        others.backfills.push(pod.config::<crate::backfill::Progress>().await?);
    }
    Ok(others)
}

/// `check` takes whichever resources the file has. The other commands read only the Pipeline.
async fn run_from_file(
    command: &PipelineCommand,
    file: &Path,
    bars: Option<MultiProgress>,
) -> Result<ExitCode> {
    let is_check = matches!(command, PipelineCommand::Check { .. });
    let with_cursor = |sink| deliver::stored_cursor(&sink).map(|cursor| (sink, cursor));
    let loaded = ManifestFile::load(file).and_then(|file| {
        let others = if is_check {
            check::Others {
                feeds: file.feeds()?,
                sinks: file.sinks()?.into_iter().map(with_cursor).collect::<Result<_>>()?,
                backfills: file.backfills()?,
            }
        } else {
            check::Others::default()
        };
        let has_pipeline = others.is_empty() || file.has("Pipeline");
        let pipeline =
            has_pipeline.then(|| LocalPipeline::load(&file, command.input().state_dir.clone()));
        Ok((pipeline.transpose()?, others))
    });
    let (pipeline, others) = match (loaded, command) {
        (Ok((Some(pipeline), others)), _) => (pipeline, others),
        (Ok((None, others)), PipelineCommand::Check { options, .. }) => {
            return Ok(check::run(None, &others, *options).await);
        }
        (Ok((None, _)), _) => unreachable!("only check reads the other kinds"),
        (Err(problem), _) => return refuse_manifest(&problem),
    };
    match *command {
        PipelineCommand::Run { until_synced, resync, strict, ref listen, .. } => {
            pipeline.run(RunOptions { until_synced, resync, strict }, bars, listen).await
        }
        PipelineCommand::Check { options, .. } => pipeline.check(&others, options).await,
        PipelineCommand::Verify { options, .. } => {
            verify::run(pipeline.config(), options, bars).await
        }
        PipelineCommand::Schema(_) => schema::run(pipeline.config()).await,
        PipelineCommand::Cleanup(_) => pipeline.cleanup().await,
    }
}

/// Without `--file`, a command works only inside a worker Pod, on that Pod's Pipeline.
async fn run_in_pod(command: &PipelineCommand, bars: Option<MultiProgress>) -> Result<ExitCode> {
    if let (PipelineCommand::Check { options, .. }, Some(pod)) =
        (command, FeedPod::from_environment())
    {
        return pod.check(*options).await;
    }
    if let PipelineCommand::Check { options, .. } = command {
        let others = leased_resource().await?;
        if !others.is_empty() {
            return Ok(check::run(None, &others, *options).await);
        }
    }
    let Some(pod) = Pod::from_environment() else { exit_for_missing_file("Pipeline") };
    match command {
        PipelineCommand::Run { listen, .. } => pod.run(listen).await,
        PipelineCommand::Check { options, .. } => pod.check(*options).await,
        PipelineCommand::Verify { options, .. } => {
            pod.with_job(async |config| verify::run(config, *options, bars).await).await
        }
        PipelineCommand::Schema(_) => pod.with_job(async |config| schema::run(config).await).await,
        PipelineCommand::Cleanup(_) => exit_for_missing_file("Pipeline"),
    }
}

fn exit_for_missing_file(kind: &str) -> ! {
    let message = format!("this command needs a {kind}: name its manifest with -f FILE");
    Cli::command().error(ErrorKind::MissingRequiredArgument, message).exit()
}

fn print_completions(shell: clap_complete::Shell) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "penstock", &mut script);
    output::print_line(String::from_utf8_lossy(&script));
    ExitCode::SUCCESS
}
