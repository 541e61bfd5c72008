//! What the cluster's administrator decides, and no Pipeline can.

use clap::Parser;
use k8s_openapi::api::core::v1::ResourceRequirements;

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

    /// The workers' requests and limits, as JSON
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = resources)]
    pub worker_resources: ResourceRequirements,

    /// How long a deleted Pipeline waits for its worker to clean up
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    pub cleanup_deadline: u32,
}

fn resources(json: &str) -> serde_json::Result<ResourceRequirements> {
    serde_json::from_str(json)
}
