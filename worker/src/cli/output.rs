//! What the commands print. Results go to standard output; logs and failures to standard error.

use std::io::{self, Write};

use indicatif::MultiProgress;
use penstock_crds::Problem;
use penstock_telemetry::{LogFormat, Traces};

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

pub fn problem(Problem { reason, object, detail, fix, .. }: &Problem) {
    let _ = writeln!(io::stderr(), "error: {reason}: {object}: {detail}\n  fix: {fix}");
}
