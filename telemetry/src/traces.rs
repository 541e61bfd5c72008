//! Exports traces over OTLP. A separate thread sends spans in batches, and spans are dropped when
//! its queue is full, so a slow collector never slows the program down.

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

/// Limits the last export at exit, so that a dead collector cannot delay a standby's takeover.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

/// The trace exporter, if one is configured. Dropping it sends the spans that are still queued.
#[derive(Default)]
pub struct Traces(Option<SdkTracerProvider>);

impl Traces {
    pub(crate) fn from_environment(service: &'static str) -> Result<Self, String> {
        if otlp_setting("ENDPOINT").is_none()
            || variable_is("OTEL_SDK_DISABLED", "true")
            || variable_is("OTEL_TRACES_EXPORTER", "none")
        {
            return Ok(Self(None));
        }
        if let Some(protocol) = otlp_setting("PROTOCOL")
            && protocol != "http/protobuf"
        {
            return Err(format!(
                "the OTLP protocol is set to {protocol}, which is not supported. Use http/protobuf, and point the endpoint at the collector's HTTP port."
            ));
        }
        // This fails only if a provider is already installed.
        #[expect(
            deprecated,
            reason = "kube uses ring too, and two providers in one program conflict"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let exporter =
            SpanExporter::builder().with_http().build().map_err(|error| error.to_string())?;
        let resource = Resource::builder()
            .with_service_name(var("OTEL_SERVICE_NAME").unwrap_or(service.into()));
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build();
        Ok(Self(Some(provider)))
    }

    /// The layer exports only Penstock's own spans, because a library's spans could contain row values.
    pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
    ) -> Option<impl Layer<S> + use<S>> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.as_ref()?.tracer("penstock"));
        Some(layer.with_filter(Targets::new().with_target("penstock", Level::DEBUG)))
    }
}

/// Reads an OTLP setting. The variable for traces overrides the general one.
fn otlp_setting(name: &str) -> Option<String> {
    var(format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|_| var(format!("OTEL_EXPORTER_OTLP_{name}")))
        .ok()
}

fn variable_is(name: &str, value: &str) -> bool {
    var(name).is_ok_and(|found| found.eq_ignore_ascii_case(value))
}

impl Drop for Traces {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            let _ = provider.shutdown_with_timeout(SHUTDOWN_TIMEOUT);
        }
    }
}
