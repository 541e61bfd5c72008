//! The `backfill` command, from a manifest file.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{HumanCount, HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use penstock_crds::state::{BackfillActivity, BackfillState};
use penstock_crds::{Assignment, Problem, Reason};
use tokio::time::sleep;

use super::metrics::listen_problem;
use super::output::{exit_code, print_line};
use super::signals::stop_requested;
use crate::backfill::{self, Metrics, Progress};
use crate::config::BackfillConfig;
use crate::model::Result;

const DRAW_INTERVAL: Duration = Duration::from_millis(200);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// A YAML manifest with one Backfill and the Secrets that it refers to, or - for standard input
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// Forget how far the Backfill has got, and go through every row again
    #[arg(long, requires = "file", conflicts_with = "verify")]
    restart: bool,
    /// Change nothing, and exit with 1 if any row still meets the Backfill's where
    #[arg(long, requires = "file")]
    verify: bool,
    /// Serve /metrics and /healthz on this address, or on the first of several that can be bound
    #[arg(long, value_name = "IP:PORT", value_delimiter = ',', env = Assignment::LISTEN_VARIABLE)]
    listen: Vec<SocketAddr>,
}

/// `id` is the Backfill's `namespace/name`.
pub async fn serve_metrics(id: &str, options: &Options) -> Result<Metrics> {
    let metrics = Metrics::default();
    penstock_telemetry::serve(&options.listen, metrics.registry(id))
        .await
        .map_err(listen_problem)?;
    Ok(metrics)
}

pub async fn run(
    config: &BackfillConfig,
    options: &Options,
    bars: Option<MultiProgress>,
) -> Result<ExitCode> {
    if options.verify {
        let count = backfill::verify(config).await?;
        print_line(format!("Rows that meet the Backfill's where: {}", HumanCount(count as u64)));
        return Ok(exit_code(count == 0));
    }
    if config.spec.suspend == Some(true) {
        return Err(Reason::InvalidSpec
            .at("spec.suspend", "the Backfill is suspended")
            .fix("Remove spec.suspend from the manifest."));
    }
    let stop = stop_requested();
    let progress =
        Progress::new(BackfillState::default(), &serve_metrics(&config.id, options).await?);
    // Two runs by hand would otherwise keep taking over from each other.
    let gives_up =
        |problem: &Problem| !problem.reason.is_transient() || problem.reason == Reason::Fenced;
    let is_completed = tokio::select! {
        outcome = backfill::complete(config, options.restart, &progress, gives_up) => outcome.map(|()| true)?,
        never = show(&progress, bars) => match never {},
        () = stop => false,
    };
    let state = progress.state();
    let has_worked =
        state.report.is_some_and(|report| report.activity == BackfillActivity::Running);
    let outcome = match (is_completed, has_worked) {
        (true, true) => "is complete",
        (true, false) => {
            "is complete, and this run had nothing to do. To go through the rows again, use --restart"
        }
        (false, _) => "has stopped. Run it again to go on",
    };
    print_line(format!(
        "Backfill {} {outcome}. Rows changed: {}",
        config.id,
        HumanCount(state.rows_changed as u64)
    ));
    Ok(exit_code(is_completed))
}

/// Draws a bar on a terminal, and otherwise logs a line now and then.
pub async fn show(progress: &Progress, bars: Option<MultiProgress>) -> Infallible {
    let style = ProgressStyle::with_template("{bar:30.cyan/blue} {pos:>3}% {msg}")
        .expect("the template is valid");
    let bar = bars.map(|bars| bars.add(ProgressBar::new(100).with_style(style)));
    loop {
        sleep(if bar.is_some() { DRAW_INTERVAL } else { LOG_INTERVAL }).await;
        let state = progress.state();
        let Some(percent) = state.cursor.as_ref().map(|cursor| cursor.percent()) else { continue };
        let rate = state.report.as_ref().and_then(|report| report.rows_per_second);
        let mut message = format!("{} rows changed", HumanCount(state.rows_changed as u64));
        message.extend(rate.map(|rate| format!(", {} rows/s", HumanCount(rate as u64))));
        message.extend(state.seconds_left().map(|seconds| {
            format!(", {} left", HumanDuration(Duration::from_secs(seconds as u64)))
        }));
        match &bar {
            Some(bar) => {
                bar.set_position(percent as u64);
                bar.set_message(message);
            }
            None if rate.is_some() && percent < 100 => tracing::info!("{percent}%, {message}"),
            None => {}
        }
    }
}
