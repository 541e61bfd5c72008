//! The `verify` command: shows the comparison's progress, and prints the result as text or JSON.

use std::cell::Cell;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use penstock_crds::ViewMode;
use serde_json::json;

use super::databases;
use super::findings::{print_coverage, reason_to_fail};
use super::output::{Format, exit_code, print_line};
use crate::config::PipelineConfig;
use crate::model::Result;
use crate::status::Coverage;
use crate::verify::{Comparison, Keys, TableComparison, ViewComparison};

const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// The text output lists this many keys for each kind of difference in a table.
const MAX_KEYS_SHOWN: usize = 10;

#[derive(clap::Args, Clone, Copy)]
pub struct Options {
    /// The format of the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Also exit with 1 if there is a warning, a skipped table or a row that could not be compared
    #[arg(long)]
    strict: bool,
}

pub async fn run(
    config: PipelineConfig<'_>,
    options: Options,
    bars: Option<MultiProgress>,
) -> Result<ExitCode> {
    let comparison = compare_with_progress(config, bars).await?;
    let Coverage { counts, warnings, .. } = &comparison.coverage;
    let has_uncompared_rows = comparison.tables.iter().any(|table| table.unsettled.count > 0);
    let has_warnings = comparison.coverage.has_warnings() || has_uncompared_rows;
    let failure = reason_to_fail(counts, has_warnings, options.strict);
    let passed = comparison.equal && failure.is_none();
    match options.output {
        Format::Text => print_text(&comparison, failure),
        Format::Json => {
            let mut result = json!(comparison);
            result["passed"] = json!(passed);
            result["warnings"] = json!(warnings);
            result["counts"] = json!(counts);
            print_line(format!("{result:#}"));
        }
    }
    Ok(exit_code(passed))
}

async fn compare_with_progress(
    config: PipelineConfig<'_>,
    bars: Option<MultiProgress>,
) -> Result<Comparison> {
    let style = ProgressStyle::with_template("comparing {bar:30.cyan/blue} {pos:>3}%")
        .expect("the template is valid");
    let bar = bars.map(|bars| bars.add(ProgressBar::new(100).with_style(style)));
    let last_logged = Cell::new(Instant::now());
    let on_progress = |rows_read: u64, estimated_rows: u64| {
        // The total is only an estimate, so the figure stays below 100 until the comparison ends.
        let percent = (rows_read * 100 / estimated_rows.max(1)).min(99);
        if let Some(bar) = &bar {
            bar.set_position(percent);
        }
        if last_logged.get().elapsed() >= LOG_INTERVAL {
            last_logged.set(Instant::now());
            tracing::info!(percent, "comparing the target with the source");
        }
    };
    let comparison = databases::verify(config, &on_progress).await;
    if let Some(bar) = &bar {
        bar.finish_and_clear();
    }
    comparison
}

fn print_text(comparison: &Comparison, failure: Option<&str>) {
    for table in &comparison.tables {
        print_table(table);
    }
    for view in &comparison.views {
        print_view(view);
    }
    for view in &comparison.views_not_ready {
        print_line(format!(
            "View {view} was not compared, because it has yet to be built, or its query has a problem"
        ));
    }
    for table in &comparison.not_ready {
        print_line(format!(
            "Target table {table} was not compared, because it has yet to be created or altered, or to get its primary key"
        ));
    }
    print_coverage(&comparison.coverage, "not replicated, and so not compared:");
    if comparison.tables.is_empty() {
        print_line(
            "There is no table to compare. History tables are not compared, because the source has only current rows.",
        );
    }
    if !comparison.equal {
        print_line(advice(comparison));
    }
    if let Some(failure) = failure {
        print_line(format!("error: {failure}"));
    }
    print_line(comparison.coverage.counts);
}

fn print_table(table: &TableComparison) {
    let TableComparison { name, target, key_columns, rows, .. } = table;
    let result = if table.is_equal() { "matches" } else { "differs from" };
    let unit = if *rows == 1 { "row" } else { "rows" };
    print_line(format!("Target table {target} {result} source table {name} ({rows} {unit})"));
    print_keys("missing", &table.missing, key_columns);
    print_keys("extra", &table.extra, key_columns);
    print_keys("different", &table.different, key_columns);
    print_keys("changing too often to compare", &table.unsettled, key_columns);
}

fn print_view(view: &ViewComparison) {
    let ViewComparison { name, rows, missing, extra, .. } = view;
    let result = if view.is_equal() { "matches" } else { "differs from" };
    let unit = if *rows == 1 { "row" } else { "rows" };
    print_line(format!("View {name} {result} its query, which gives {rows} {unit}"));
    if !view.is_equal() {
        print_line(format!("  {missing} missing, {extra} extra"));
    }
}

/// Prints a line such as `2 missing: (id) = (7), (9)`, unless no row has this kind of difference.
fn print_keys(difference: &str, rows: &Keys, key_columns: &[String]) {
    let count = rows.count;
    if count == 0 {
        return;
    }
    if key_columns.is_empty() {
        print_line(format!("  at least {count} {difference}"));
        return;
    }
    let mut shown = Vec::new();
    for key in rows.keys.iter().take(MAX_KEYS_SHOWN) {
        shown.push(format!("({})", key.join(", ").escape_debug()));
    }
    let ellipsis = if count > shown.len() as u64 { ", ..." } else { "" };
    let columns = key_columns.join(", ");
    print_line(format!("  {count} {difference}: ({columns}) = {}{ellipsis}", shown.join(", ")));
}

/// Says why the tables may differ, or how to repair them.
fn advice(comparison: &Comparison) -> &'static str {
    if comparison.cut_over {
        "The cutover has happened, so any later write to either database shows as a difference."
    } else if comparison.worker_stopped {
        "No worker is running, so the target may only be behind. Run the pipeline, and verify again."
    } else if !comparison.not_ready.is_empty() || !comparison.not_synced.is_empty() {
        "Some tables are still being copied, or are waiting or suspended. Run the pipeline, or see its status or log if it is running, and verify again once they are synced."
    } else if !comparison.views_not_ready.is_empty() {
        "Correct any query that has an error above. Run the pipeline, and verify again once its views are synced."
    } else if comparison.tables.iter().all(TableComparison::is_equal)
        && comparison.views.iter().all(|view| view.is_equal() || view.mode == ViewMode::Full)
    {
        "A view whose mode is Full is behind from each change until its next refresh, and one with a volatile function may never match. Verify again after a refresh, while its tables are not being written."
    } else {
        "A resync repairs the target: change the Pipeline's penstock.dev/resync annotation, or use `penstock run --resync`."
    }
}
