use std::io::{self, IsTerminal, Write};

use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

use crate::Traces;

/// At debug level the drivers log their statements, and those of a sweep have keys in them.
const QUIET: [&str; 2] = ["tokio_postgres=warn", "mysql_async=warn"];

#[derive(clap::ValueEnum, Clone, Copy, Default)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Logs at `level` unless `RUST_LOG` gives another, and exports traces if the `OTEL_*` variables say where.
pub fn start<W: Write>(
    service: &'static str,
    format: LogFormat,
    level: &str,
    writer: impl Fn() -> W + Send + Sync + 'static,
) -> Traces {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| level.into());
    let quiet = QUIET.map(|directive| directive.parse().expect("a valid directive"));
    let logs = fmt::layer().with_target(false).with_writer(writer);
    let logs = match format {
        LogFormat::Text => logs.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let (traces, failure) = match Traces::from_environment(service) {
        Ok(traces) => (traces, None),
        Err(error) => (Traces::default(), Some(error)),
    };
    tracing_subscriber::registry()
        .with(logs.with_filter(quiet.into_iter().fold(filter, EnvFilter::add_directive)))
        .with(traces.layer())
        .init();
    failure.inspect(|error| tracing::warn!("traces are not exported: {error}"));
    traces
}
