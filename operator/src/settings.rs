//! What the cluster's administrator decides, and no Pipeline can.

use std::net::SocketAddr;

use clap::Parser;
use k8s_openapi::api::core::v1::EnvVar;
use penstock_crds::Resources;
use penstock_telemetry::LogFormat;
use serde::de::DeserializeOwned;

/// Runs Penstock Pipelines.
#[derive(Parser)]
#[command(version)]
pub struct Settings {
    /// The image that workers run
    #[arg(long)]
    pub worker_image: String,

    /// When the workers' image is pulled
    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub worker_image_pull_policy: String,

    /// A Secret, in each Pipeline's namespace, to pull the image with. May be repeated
    #[arg(long, value_name = "NAME")]
    pub worker_image_pull_secret: Vec<String>,

    /// The workers' default requests and limits, as JSON
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = json::<Resources>)]
    pub worker_resources: Resources,

    /// A variable for every worker, as JSON. May be repeated
    #[arg(long, value_name = "JSON", value_parser = json::<EnvVar>)]
    pub worker_env: Vec<EnvVar>,

    /// How long a deleted Pipeline waits for its worker to clean up
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    pub cleanup_deadline: u32,

    /// Watch only this namespace. May be repeated
    #[arg(long)]
    pub namespace: Vec<String>,

    /// The Lease, in the operator's own namespace, that its replicas take turns to hold
    #[arg(long, value_name = "NAME", default_value = "penstock-operator")]
    pub lease: String,

    /// Tells this replica from the others
    #[arg(long, env = "HOSTNAME")]
    pub identity: String,

    /// Serve /metrics and /healthz at the first of these addresses that can be bound
    #[arg(long, value_name = "IP:PORT", value_delimiter = ',')]
    pub listen: Vec<SocketAddr>,

    /// How to write the log
    #[arg(long, value_enum, default_value_t, env = "PENSTOCK_LOG_FORMAT")]
    pub log_format: LogFormat,
}

fn json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}
