//! Terminal output. Results go to standard output, and logs and errors go to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use indicatif::MultiProgress;
use penstock_crds::Problem;
use penstock_telemetry::{LogFormat, Traces};

#[derive(clap::ValueEnum, Clone, Copy, Default)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Returns the area for progress bars, or `None` if there is no terminal or the log is not text.
pub fn progress_bars(format: LogFormat) -> Option<MultiProgress> {
    let bars = MultiProgress::new();
    if bars.is_hidden() || !matches!(format, LogFormat::Text) {
        return None;
    }
    Some(bars)
}

/// Progress bars replace the informational log lines, so with bars only warnings and errors show.
pub fn start_logging(format: LogFormat, bars: Option<MultiProgress>) -> Traces {
    let level = if bars.is_some() { "warn" } else { "warn,penstock=info" };
    let writer = LogWriter { bars };
    penstock_telemetry::start("penstock", format, level, move || writer.clone())
}

/// Writes log lines to standard error, above the progress bars if there are any.
#[derive(Clone)]
struct LogWriter {
    bars: Option<MultiProgress>,
}

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match &self.bars {
            Some(bars) => bars.suspend(|| io::stderr().write(line)),
            None => io::stderr().write(line),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Prints a line to standard output. Unlike `println!`, this does not panic on a closed pipe.
pub fn print_line(text: impl Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

pub fn print_problem(problem: &Problem) {
    let Problem { reason, object, detail, fix, .. } = problem;
    let _ = writeln!(io::stderr(), "error: {reason}: {object}: {detail}\n  fix: {fix}");
}

pub fn exit_code(passed: bool) -> ExitCode {
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
