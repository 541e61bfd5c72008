//! The operator: turns each Pipeline into a worker, and the worker's report into status.
//! It connects to no database and reads no Secret.

mod cache;
mod children;
mod conditions;
mod controller;
mod deletion;
mod events;
mod leader;
mod memory;
mod metrics;
mod patches;
mod pod;
mod reconcile;
mod settings;
mod troubles;

use std::error::Error;
use std::sync::Arc;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let settings = Arc::new(settings::Settings::parse());
    let _traces = penstock_telemetry::start(
        "penstock-operator",
        settings.log_format,
        "warn,penstock_operator=info",
        std::io::stderr,
    );
    let (metrics, registry) = metrics::Metrics::new();
    penstock_telemetry::serve(&settings.listen, registry).await?;

    let (client, mut terminate) =
        (kube::Client::try_default().await?, signal(SignalKind::terminate())?);
    let mut lease = leader::Leader::new(client.clone(), &settings);
    let lead = async {
        lease.acquire().await;
        metrics.leader.set(1);
        tokio::select! {
            biased;
            () = lease.hold() => "the lease was lost",
            () = controller::run(client, &settings, &metrics) => "the watches ended",
        }
    };
    tokio::select! {
        why = lead => return Err(why.into()),
        _ = terminate.recv() => {}
    }
    lease.release().await;
    Ok(())
}
