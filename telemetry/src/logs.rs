//! Sets up logging and tracing for a program.

use std::io::{self, IsTerminal, Write};

use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

use crate::traces::Traces;

/// These override `RUST_LOG`. At debug level the database drivers log their statements, and the
/// statements of a table copy contain key values. The Kafka client logs what a broker says of a record.
const DRIVER_LOG_LEVELS: [&str; 3] = ["tokio_postgres=warn", "mysql_async=warn", "rskafka=off"];

#[derive(clap::ValueEnum, Clone, Copy, Default)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Starts logging at `level`, unless `RUST_LOG` overrides it. Also exports traces if the `OTEL_*`
/// variables name a collector. Keep the result until the program exits.
pub fn start<W: Write>(
    service: &'static str,
    format: LogFormat,
    level: &str,
    writer: impl Fn() -> W + Send + Sync + 'static,
) -> Traces {
    let mut filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| level.into());
    for directive in DRIVER_LOG_LEVELS {
        filter = filter.add_directive(directive.parse().expect("a valid directive"));
    }
    let logs = fmt::layer().with_target(false).with_writer(writer);
    let logs = match format {
        LogFormat::Text => logs.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let (traces, failure) = match Traces::from_environment(service) {
        Ok(traces) => (traces, None),
        Err(error) => (Traces::default(), Some(error)),
    };
    tracing_subscriber::registry().with(logs.with_filter(filter)).with(traces.layer()).init();
    // The failure can be logged only now that logging has started.
    if let Some(error) = failure {
        tracing::warn!("traces are not exported: {error}");
    }
    traces
}
