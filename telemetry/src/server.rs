//! The HTTP server for metrics and Kubernetes probes.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves `/metrics` and `/healthz` in the background, on the first of `addresses` that can be
/// bound. The server shares the program's only thread, so a program that hangs fails its probe.
pub async fn serve(addresses: &[SocketAddr], registry: Registry) -> io::Result<()> {
    if addresses.is_empty() {
        return Ok(());
    }
    let listener = TcpListener::bind(addresses).await?;
    let registry = Arc::new(registry);
    let metrics = move || async move {
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a String cannot fail");
        ([(CONTENT_TYPE, OPEN_METRICS)], text)
    };
    let routes =
        Router::new().route("/metrics", get(metrics)).route("/healthz", get(async || "ok"));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
