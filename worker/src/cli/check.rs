//! The `check` command: prints the engine's findings as text, as JSON or as the SQL that fixes them.

use std::process::ExitCode;

use indexmap::IndexSet;
use penstock_crds::state::SinkCursor;
use penstock_crds::{Problem, Reason, Side};
use serde_json::{Value, json};

use super::databases;
use super::findings::{print_coverage, print_grouped, reason_to_fail};
use super::manifest::{FeedManifest, SinkManifest};
use super::output::{exit_code, print_line};
use crate::commands::{CheckReport, LastRun};
use crate::config::{BackfillConfig, PipelineConfig};
use crate::status::{Coverage, Skipped};
use crate::{backfill, feed, sink};

#[derive(clap::Args, Clone, Copy)]
pub struct Options {
    /// The format of the result. sql prints only the fixes, grouped by the database to run them on
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Also exit with 1 if there is a warning or a skipped table
    #[arg(long)]
    strict: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
enum Format {
    #[default]
    Text,
    Json,
    Sql,
}

/// What a manifest has beside its Pipeline.
#[derive(Default)]
pub struct Others {
    pub feeds: Vec<FeedManifest>,
    /// Each with its stored cursor, if it has one.
    pub sinks: Vec<(SinkManifest, Option<SinkCursor>)>,
    pub backfills: Vec<BackfillConfig>,
}

impl Others {
    pub fn is_empty(&self) -> bool {
        self.feeds.is_empty() && self.sinks.is_empty() && self.backfills.is_empty()
    }
}

/// Checks a pipeline, other resources, or both.
pub async fn run(
    pipeline: Option<(PipelineConfig<'_>, LastRun<'_>)>,
    others: &Others,
    options: Options,
) -> ExitCode {
    let mut report = CheckReport::default();
    if let Some((config, last_run)) = &pipeline {
        report = databases::check(*config, last_run).await.unwrap_or_else(|problem| CheckReport {
            problems: vec![problem],
            ..CheckReport::default()
        });
    }
    let spec = pipeline.map(|(config, _)| config.spec);
    let mut coverage = report.coverage.clone().unwrap_or_default();
    let mut checked = Vec::new();
    for FeedManifest { id, config } in &others.feeds {
        checked.push((format!("Feed {id}"), feed::check(config).await));
    }
    for (SinkManifest { id, config, .. }, cursor) in &others.sinks {
        checked.push((format!("Sink {id}"), sink::check(config, cursor.as_ref()).await));
    }
    for config in &others.backfills {
        checked.push((format!("Backfill {}", config.id), backfill::check(config).await));
    }
    for (resource, (mut findings, steps)) in checked {
        // The pipeline of the same file may be about to make the log.
        let is_early = |problem: &mut Problem| {
            spec.is_some_and(|spec| {
                spec.changelog.is_some() || spec.tables.iter().any(|table| table.history.is_some())
            }) && matches!(problem.reason, Reason::LogMissing | Reason::TableNotReady)
        };
        if findings.problems.extract_if(.., is_early).count() > 0 {
            report.steps.push(format!(
                "leave {resource} unchecked until its log has every table. Run check again then"
            ));
        }
        report.problems.extend(findings.problems);
        coverage.warnings.extend(findings.warnings);
        report.steps.extend(steps);
    }
    let failure = if spec.is_some_and(|spec| spec.cutover == Some(true)) && coverage.holds_cutover()
    {
        Some(
            "The cutover would wait for ever, because some source data would not reach the target. Fix the warnings and skipped tables above.",
        )
    } else {
        reason_to_fail(&coverage.counts, coverage.has_warnings(), options.strict)
    };
    let passed = report.problems.is_empty() && failure.is_none();
    match options.output {
        Format::Text => print_text(&report, &coverage, failure),
        Format::Json => print_json(&report, &coverage, passed),
        Format::Sql => print_sql(&report, &coverage),
    }
    exit_code(passed)
}

fn print_text(report: &CheckReport, coverage: &Coverage, failure: Option<&str>) {
    print_coverage(coverage, "skipped:");
    print_grouped("error", &report.problems);
    if report.problems.is_empty() {
        let is_clean = failure.is_none() && !coverage.holds_cutover();
        print_line(if is_clean { "No problem found. A run would:" } else { "A run would:" });
        for step in &report.steps {
            print_line(format!("  - {step}"));
        }
    }
    if let Some(failure) = failure {
        print_line(format!("error: {failure}"));
    }
    // The counts are unknown if the check failed before it looked at the tables.
    if report.coverage.is_some() {
        print_line(coverage.counts);
    }
}

fn print_json(report: &CheckReport, coverage: &Coverage, passed: bool) {
    let skipped: Vec<Value> = coverage.skipped.iter().map(skipped_json).collect();
    let result = json!({
        "passed": passed,
        "problems": report.problems,
        "warnings": coverage.warnings,
        "skipped": skipped,
        "steps": report.steps,
        "counts": report.coverage.as_ref().map(|coverage| coverage.counts),
    });
    print_line(format!("{result:#}"));
}

fn skipped_json(skipped: &Skipped) -> Value {
    let problems: Vec<&Problem> = skipped.problems.iter().collect();
    json!({"table": skipped.table.to_string(), "problems": problems})
}

/// Prints SQL that can be run unedited. Whatever a person must do or decide is in comments.
fn print_sql(report: &CheckReport, coverage: &Coverage) {
    let mut problems: Vec<&Problem> = report.problems.iter().collect();
    problems.extend(coverage.skipped.iter().flat_map(|skipped| skipped.problems.iter()));
    problems.extend(&coverage.warnings);

    print_sql_section("-- On the source", Some(Side::Source), &problems);
    print_sql_section("-- On the target", Some(Side::Target), &problems);
    print_sql_section("-- Not fixed by SQL", None, &problems);
}

/// Prints the fixes that run on `side`, or with `None`, the problems that have no SQL fix.
fn print_sql_section(heading: &str, side: Option<Side>, problems: &[&Problem]) {
    let mut lines = IndexSet::new();
    for problem in problems {
        if problem.sql.as_ref().map(|sql| sql.side) == side {
            lines.insert(statement_or_comment(problem));
        }
    }
    if lines.is_empty() {
        return;
    }
    print_line(heading);
    for line in lines {
        print_line(line);
    }
    print_line("");
}

/// A risky fix, or the fix for a mere warning, is left to the user, so it appears as a comment.
fn statement_or_comment(problem: &Problem) -> String {
    if let Some(sql) = &problem.sql
        && !sql.risky
        && !problem.reason.is_warning()
    {
        return sql.text.clone();
    }
    // A table or column name may contain a line break, which would end the comment.
    format!("-- {problem}").replace(['\n', '\r'], " ")
}
