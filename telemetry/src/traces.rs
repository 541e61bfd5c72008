//! Spans go out in batches from a thread of their own, and are dropped when its queue is full.

use std::env::var;
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::registry::LookupSpan;

/// A dead collector must not hold up a standby's takeover.
const LAST_EXPORT: Duration = Duration::from_millis(500);

/// Sends what is still queued when it is dropped.
#[derive(Default)]
pub struct Traces(Option<SdkTracerProvider>);

impl Traces {
    pub(crate) fn from_environment(service: &'static str) -> Result<Self, String> {
        let setting = |name: &str| {
            var(format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|_| var(format!("OTEL_EXPORTER_OTLP_{name}")))
                .ok()
        };
        let is = |name, value: &str| var(name).is_ok_and(|found| found.eq_ignore_ascii_case(value));
        if setting("ENDPOINT").is_none()
            || is("OTEL_SDK_DISABLED", "true")
            || is("OTEL_TRACES_EXPORTER", "none")
        {
            return Ok(Self(None));
        }
        if let Some(protocol) = setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
            return Err(format!(
                "the protocol is {protocol}. Use http/protobuf, and the collector's HTTP port."
            ));
        }
        // This fails only if there is one already.
        #[expect(
            deprecated,
            reason = "kube uses ring too, and two providers in one program conflict"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let exporter =
            SpanExporter::builder().with_http().build().map_err(|error| error.to_string())?;
        let resource = Resource::builder()
            .with_service_name(var("OTEL_SERVICE_NAME").unwrap_or(service.into()));
        Ok(Self(Some(
            SdkTracerProvider::builder()
                .with_resource(resource.build())
                .with_batch_exporter(exporter)
                .build(),
        )))
    }

    /// Only Penstock's own spans, since a library's could hold values.
    pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
    ) -> Option<impl Layer<S> + use<S>> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.as_ref()?.tracer("penstock"));
        Some(layer.with_filter(Targets::new().with_target("penstock", Level::DEBUG)))
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            let _ = provider.shutdown_with_timeout(LAST_EXPORT);
        }
    }
}
