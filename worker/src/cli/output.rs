//! What the commands print. Results go to standard output; logs and failures to standard error.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use indicatif::MultiProgress;
use penstock_crds::Problem;
use tracing_subscriber::EnvFilter;

use crate::engine::Outlook;

/// Returns the place for progress bars, if there is a terminal to draw them on.
pub fn start_logging() -> Option<MultiProgress> {
    let bars = Some(MultiProgress::new()).filter(|bars| !bars.is_hidden());
    let level = if bars.is_some() { "warn" } else { "warn,penstock=info" };
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| level.into());
    // At debug level the drivers log their statements, and those of the copy have keys in them.
    let quiet = ["tokio_postgres=warn", "mysql_async=warn"]
        .map(|directive| directive.parse().expect("a valid directive"));
    let filter = quiet.into_iter().fold(filter, EnvFilter::add_directive);
    let writer = AboveBars(bars.clone());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    logger.with_ansi(io::stderr().is_terminal()).with_writer(move || writer.clone()).init();
    bars
}

#[derive(Clone)]
struct AboveBars(Option<MultiProgress>);

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match &self.0 {
            Some(bars) => bars.suspend(|| io::stderr().write(line)),
            None => io::stderr().write(line),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Unlike `println!`, it lets a closed pipe pass.
pub fn say(text: impl std::fmt::Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

pub fn problem(problem: &Problem) {
    let _ = writeln!(io::stderr(), "{}", describe(problem));
}

fn describe(Problem { reason, object, detail, fix }: &Problem) -> String {
    format!("error: {reason}: {object}: {detail}\n  fix: {fix}")
}

pub fn outlook(Outlook { findings, steps }: &Outlook) -> ExitCode {
    findings.warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
    findings.problems.iter().for_each(|problem| say(describe(problem)));
    if !findings.problems.is_empty() {
        return ExitCode::FAILURE;
    }
    say("No problem found. A run would:");
    steps.iter().for_each(|step| say(format!("  - {step}")));
    ExitCode::SUCCESS
}
