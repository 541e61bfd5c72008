//! The operator: turns each Pipeline into a worker, and the worker's report into status.
//! It connects to no database and reads no Secret.

mod children;
mod conditions;
mod controller;
mod deletion;
mod liveness;
mod notices;
mod reconcile;
mod settings;

use clap::Parser;
use tracing_subscriber::EnvFilter;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), kube::Error> {
    let settings = settings::Settings::parse();
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,penstock_operator=info".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).init();
    controller::run(kube::Client::try_default().await?, settings).await;
    Ok(())
}
