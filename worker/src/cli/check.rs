//! The result of `check`, as text, as JSON or as the SQL that fixes it.

use std::process::ExitCode;

use indexmap::IndexSet;
use penstock_crds::{Problem, Side};
use serde_json::json;

use super::databases;
use super::findings::{print_coverage, print_grouped, shortfall, skipped_json};
use super::output::say;
use crate::engine::{Coverage, Job, Outlook, Remembered};
use crate::model::Result;

#[derive(clap::Args, Clone, Copy)]
pub struct Options {
    /// How to print the result. sql prints only the fixes, for each database
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Exit with 1 also for a warning or a skipped table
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
    let outlook = databases::check(job, &remembered)
        .await
        .unwrap_or_else(|problem| Outlook { problems: vec![problem], ..Outlook::default() });
    let coverage = &outlook.coverage.clone().unwrap_or_default();
    let shortfall = match job.spec.cutover == Some(true) && coverage.holds_cutover() {
        true => Some("The cutover would wait for ever, because data is left out."),
        false => shortfall(&coverage.counts, !coverage.warnings.is_empty(), options.strict),
    };
    let passed = outlook.problems.is_empty() && shortfall.is_none();
    match options.output {
        Format::Text => print_text(&outlook, coverage, shortfall),
        Format::Sql => print_sql(&outlook, coverage),
        Format::Json => {
            let result = json!({
                "passed": passed,
                "problems": outlook.problems,
                "warnings": coverage.warnings,
                "skipped": skipped_json(&coverage.skipped),
                "steps": outlook.steps,
                "counts": outlook.coverage.as_ref().map(|coverage| coverage.counts),
            });
            say(format!("{result:#}"));
        }
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_text(outlook: &Outlook, coverage: &Coverage, shortfall: Option<&str>) {
    print_coverage(coverage, "skipped:");
    print_grouped("error", &outlook.problems);
    if outlook.problems.is_empty() {
        let is_clear = shortfall.is_none() && !coverage.holds_cutover();
        say(if is_clear { "No problem found. A run would:" } else { "A run would:" });
        outlook.steps.iter().for_each(|step| say(format!("  - {step}")));
    }
    shortfall.iter().for_each(|shortfall| say(format!("error: {shortfall}")));
    outlook.coverage.iter().for_each(|coverage| say(coverage.counts));
}

/// All of it can be run as it is. What a person has to do or to decide on is in comments.
fn print_sql(outlook: &Outlook, coverage: &Coverage) {
    let skipped = coverage.skipped.iter().flat_map(|skipped| skipped.problems.iter());
    let problems = Vec::from_iter(outlook.problems.iter().chain(skipped).chain(&coverage.warnings));
    for side in [Some(Side::Source), Some(Side::Target), None] {
        let mut lines = IndexSet::new();
        for problem in problems.iter().filter(|one| one.sql.as_ref().map(|sql| sql.side) == side) {
            lines.insert(match &problem.sql {
                Some(sql) if !sql.risky && !problem.reason.is_warning() => sql.text.clone(),
                _ => comment(problem),
            });
        }
        if !lines.is_empty() {
            say(side.map_or("-- Not fixed by SQL".into(), |side| format!("-- On the {side}")));
            lines.iter().for_each(say);
            say("");
        }
    }
}

/// A name may hold a line break, which would end the comment.
fn comment(problem: &Problem) -> String {
    format!("-- {problem}").replace(['\n', '\r'], " ")
}
