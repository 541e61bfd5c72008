//! The operator's flags: what the cluster's administrator decides, and no Pipeline can override.

use std::net::SocketAddr;

use clap::Parser;
use k8s_openapi::api::core::v1::EnvVar;
use penstock_crds::Resources;
use penstock_telemetry::LogFormat;
use serde::de::DeserializeOwned;

/// The Penstock operator: runs the Pods of each Pipeline, Feed, Sink and Backfill, and reports their status
#[derive(Parser)]
#[command(version)]
pub struct Settings {
    /// The container image of the worker Pods. Use the same release as the operator
    #[arg(long)]
    pub worker_image: String,

    /// The imagePullPolicy of the worker Pods
    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub worker_image_pull_policy: String,

    /// An image pull Secret for the worker Pods, which must exist in each Pipeline's namespace. May
    /// be repeated
    #[arg(long, value_name = "NAME")]
    pub worker_image_pull_secret: Vec<String>,

    /// The default requests and limits of the worker Pods, as JSON, such as {"limits": {"memory":
    /// "512Mi"}}
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = json::<Resources>)]
    pub worker_resources: Resources,

    /// An environment variable for every worker, as JSON, such as {"name": "RUST_LOG", "value":
    /// "debug"}. May be repeated
    #[arg(long, value_name = "JSON", value_parser = json::<EnvVar>)]
    pub worker_env: Vec<EnvVar>,

    /// How long a deleted Pipeline waits for its worker to clean up the databases before it is
    /// removed anyway
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    pub cleanup_deadline: u32,

    /// Watch only this namespace. May be repeated. By default, every namespace is
    /// watched
    #[arg(long)]
    pub namespace: Vec<String>,

    /// The name of the Lease for leader election, in the operator's own namespace
    #[arg(long, value_name = "NAME", default_value = "penstock-operator")]
    pub lease: String,

    /// A name for this replica in leader election, which must differ from that of every other
    /// replica
    #[arg(long, env = "HOSTNAME")]
    pub identity: String,

    /// Serve /metrics and /healthz on the first of these comma-separated addresses that can be
    /// bound
    #[arg(long, value_name = "IP:PORT", value_delimiter = ',')]
    pub listen: Vec<SocketAddr>,

    /// The format of log lines
    #[arg(long, value_enum, default_value_t, env = "PENSTOCK_LOG_FORMAT")]
    pub log_format: LogFormat,
}

fn json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}
