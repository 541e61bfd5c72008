//! The `verify` command: its progress, and its result as text or JSON.

use std::cell::Cell;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use serde_json::json;

use super::databases;
use super::findings::{print_coverage, shortfall};
use super::output::{Format, say};
use crate::engine::{Comparison, Coverage, Job, Keys, TableComparison};
use crate::model::Result;

const LOG_EVERY: Duration = Duration::from_secs(5);
const KEYS_SHOWN: usize = 10;

#[derive(clap::Args, Clone, Copy)]
pub struct Options {
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Exit with 1 also for a warning, a skipped table or a row that could not be compared
    #[arg(long)]
    strict: bool,
}

pub async fn run(job: Job<'_>, options: Options, bars: Option<MultiProgress>) -> Result<ExitCode> {
    let style = ProgressStyle::with_template("comparing {bar:30.cyan/blue} {pos:>3}%")
        .expect("a valid template");
    let (bar, logged) = (
        bars.map(|bars| bars.add(ProgressBar::new(100).with_style(style))),
        Cell::new(Instant::now()),
    );
    let progress = |read: u64, total: u64| {
        let percent = (read * 100 / total.max(1)).min(99);
        bar.iter().for_each(|bar| bar.set_position(percent));
        if logged.get().elapsed() >= LOG_EVERY {
            logged.set(Instant::now());
            tracing::info!(percent, "comparing");
        }
    };
    let comparison = databases::verify(job, &progress).await;
    bar.iter().for_each(ProgressBar::finish_and_clear);
    let comparison = comparison?;
    let Coverage { counts, warnings, .. } = &comparison.coverage;
    let has_doubts =
        !warnings.is_empty() || comparison.tables.iter().any(|t| t.unsettled.count > 0);
    let shortfall = shortfall(counts, has_doubts, options.strict);
    let passed = comparison.equal && shortfall.is_none();
    match options.output {
        Format::Text => {
            print(&comparison);
            shortfall.iter().for_each(|shortfall| say(format!("error: {shortfall}")));
            say(counts);
        }
        Format::Json => {
            let mut result = json!(comparison);
            result["passed"] = json!(passed);
            result["warnings"] = json!(warnings);
            result["counts"] = json!(counts);
            say(format!("{result:#}"));
        }
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(comparison: &Comparison) {
    for table @ TableComparison { name, target, key_columns, rows, .. } in &comparison.tables {
        let verdict = if table.is_equal() { "matches" } else { "differs from" };
        say(format!("{target} {verdict} the source's {name} ({rows} rows)"));
        let kinds = [
            ("missing", &table.missing),
            ("extra", &table.extra),
            ("different", &table.different),
            ("changing too often to compare", &table.unsettled),
        ];
        for (kind, Keys { count, keys }) in kinds.into_iter().filter(|(_, keys)| keys.count > 0) {
            if key_columns.is_empty() {
                say(format!("  at least {count} {kind}"));
                continue;
            }
            let shown = Vec::from_iter(
                keys.iter()
                    .take(KEYS_SHOWN)
                    .map(|key| format!("({})", key.join(", ").escape_debug())),
            );
            let more = if *count > shown.len() as u64 { ", ..." } else { "" };
            say(format!(
                "  {count} {kind}: ({}) = {}{more}",
                key_columns.join(", "),
                shown.join(", ")
            ));
        }
    }
    print_coverage(&comparison.coverage, "not replicated, and so not compared:");
    if comparison.tables.is_empty() {
        say("There is no mirror to compare. A history has nothing to be compared with.");
    }
    match comparison {
        Comparison { equal: true, .. } => {}
        Comparison { cut_over: true, .. } => {
            say("The cutover is past, so what either side has been given since then differs.");
        }
        Comparison { worker_stopped: true, .. } => {
            say(
                "No worker is running, so the target may only be behind. Run the pipeline, and verify again.",
            );
        }
        _ => say(
            "A resync repairs this: change the penstock.dev/resync annotation, or use run --resync.",
        ),
    }
}
