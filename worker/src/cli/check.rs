//! The `check` command: prints the engine's findings as text, as JSON or as the SQL that fixes them.

use std::process::ExitCode;

use indexmap::IndexSet;
use penstock_crds::{Problem, Side};
use serde_json::{Value, json};

use super::databases;
use super::findings::{print_coverage, print_grouped, reason_to_fail};
use super::output::{exit_code, print_line};
use crate::engine::{Coverage, Job, Outlook, Remembered, Skipped};
use crate::model::Result;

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

pub async fn run(job: Job<'_>, remembered: Remembered<'_>, options: Options) -> Result<ExitCode> {
    let outlook = match databases::check(job, &remembered).await {
        Ok(outlook) => outlook,
        Err(problem) => Outlook { problems: vec![problem], ..Outlook::default() },
    };
    let coverage = outlook.coverage.clone().unwrap_or_default();
    let failure = if job.spec.cutover == Some(true) && coverage.holds_cutover() {
        Some(
            "The cutover would wait for ever, because some source data would not reach the target. Fix the warnings and skipped tables above.",
        )
    } else {
        reason_to_fail(&coverage.counts, !coverage.warnings.is_empty(), options.strict)
    };
    let passed = outlook.problems.is_empty() && failure.is_none();
    match options.output {
        Format::Text => print_text(&outlook, &coverage, failure),
        Format::Json => print_json(&outlook, &coverage, passed),
        Format::Sql => print_sql(&outlook, &coverage),
    }
    Ok(exit_code(passed))
}

fn print_text(outlook: &Outlook, coverage: &Coverage, failure: Option<&str>) {
    print_coverage(coverage, "skipped:");
    print_grouped("error", &outlook.problems);
    if outlook.problems.is_empty() {
        let is_clean = failure.is_none() && !coverage.holds_cutover();
        print_line(if is_clean { "No problem found. A run would:" } else { "A run would:" });
        for step in &outlook.steps {
            print_line(format!("  - {step}"));
        }
    }
    if let Some(failure) = failure {
        print_line(format!("error: {failure}"));
    }
    // The counts are unknown if the check failed before it looked at the tables.
    if outlook.coverage.is_some() {
        print_line(coverage.counts);
    }
}

fn print_json(outlook: &Outlook, coverage: &Coverage, passed: bool) {
    let skipped: Vec<Value> = coverage.skipped.iter().map(skipped_json).collect();
    let result = json!({
        "passed": passed,
        "problems": outlook.problems,
        "warnings": coverage.warnings,
        "skipped": skipped,
        "steps": outlook.steps,
        "counts": outlook.coverage.as_ref().map(|coverage| coverage.counts),
    });
    print_line(format!("{result:#}"));
}

fn skipped_json(skipped: &Skipped) -> Value {
    let problems: Vec<&Problem> = skipped.problems.iter().collect();
    json!({"table": skipped.table.to_string(), "problems": problems})
}

/// Prints SQL that can be run unedited. Whatever a person must do or decide is in comments.
fn print_sql(outlook: &Outlook, coverage: &Coverage) {
    let mut problems: Vec<&Problem> = outlook.problems.iter().collect();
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
