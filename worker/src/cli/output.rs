//! What the commands print. Results go to standard output; logs and failures to standard error.

use std::io::{self, Write};
use std::process::ExitCode;

use indicatif::MultiProgress;
use penstock_crds::Problem;
use penstock_telemetry::{LogFormat, Traces};

use crate::engine::Outlook;

#[derive(clap::ValueEnum, Clone, Copy, Default)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Also returns the place for progress bars, if there is a terminal to draw them on.
pub fn start_logging(format: LogFormat) -> (Traces, Option<MultiProgress>) {
    let bars = Some(MultiProgress::new())
        .filter(|bars| !bars.is_hidden() && matches!(format, LogFormat::Text));
    let (level, writer) =
        (if bars.is_some() { "warn" } else { "warn,penstock=info" }, AboveBars(bars.clone()));
    (penstock_telemetry::start("penstock", format, level, move || writer.clone()), bars)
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
