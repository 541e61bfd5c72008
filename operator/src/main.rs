//! The operator runs the Pods of each Pipeline, Feed, Sink and Backfill, and turns their reports into its
//! status. It never connects to a database or reads a Secret.
//!
//! Start reading at [`reconcile`], which [`controller`] calls whenever a Pipeline or a child changes. [`feed`] and [`leased`] are the same for the other kinds.

mod apply;
mod cache;
mod children;
mod conditions;
mod context;
mod controller;
mod deletion;
mod events;
mod feed;
mod leader;
mod leased;
mod leftovers;
mod metrics;
mod observation;
mod patches;
mod pod;
mod pod_health;
mod publish;
mod readiness;
mod reconcile;
mod reconcile_state;
mod settings;
mod status;
mod worker_pods;
mod workload;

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

    let client = kube::Client::try_default().await?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut lease = leader::Leader::new(client.clone(), &settings);
    let lead = async {
        lease.acquire().await;
        metrics.leader.set(1);
        tokio::select! {
            biased;
            () = lease.hold() => "the lease was lost, so this replica stops and another can lead",
            () = controller::run(client, &settings, &metrics) => "the watches of the API server ended unexpectedly",
        }
    };
    tokio::select! {
        failure = lead => return Err(failure.into()),
        _ = terminate.recv() => {}
    }
    lease.release().await;
    Ok(())
}
