//! One Pipeline's workers under the operator: how soon a standby takes over, and how much memory it needs.

use std::thread::sleep;
use std::time::{Duration, Instant};

use penstock_e2e::{Cluster, Pair, Server, Store, Worker, await_that, free_port, metric};
use rustix::process::Signal;

use crate::scale::{QUIET, manifest};

pub fn run() -> String {
    let cluster = Cluster::control_plane(&[]);
    let server = Server::start("max_locks_per_transaction = 512").trusting();
    let _operator = cluster.start_operator("bench", free_port());
    let pair = Pair::on(&server, &server, "CREATE TABLE t (id serial PRIMARY KEY)", "");
    apply(&cluster, &pair, "tables: [{name: t}]");
    let mut worker = start_worker(&cluster, "first");
    cluster.await_condition("default", "p", "Synced", "True/Synced");
    sleep(QUIET);
    let idle_peak = worker.peak_mebibytes().unwrap();
    let mut lines = vec![format!("| An idle worker's peak memory | {idle_peak:.0} MiB |")];

    for (name, signal) in
        [("SIGTERM", Signal::TERM), ("SIGKILL", Signal::KILL), ("SIGSTOP", Signal::STOP)]
    {
        let standby = start_worker(&cluster, &name.to_lowercase());
        sleep(Duration::from_secs(4));
        let took = time_takeover(&pair, &worker, signal);
        lines.push(format!("| From {name} to a row through the standby | {took:.1?} |"));
        worker = standby;
    }

    lines.push(many_tables(&cluster, &pair, &worker));
    format!("| Worker | |\n|---|---|\n{}", lines.join("\n"))
}

fn apply(cluster: &Cluster, pair: &Pair, spec: &str) {
    let manifest = manifest("p", [&pair.source.url(), &pair.target.url()], spec);
    cluster.apply("default", &manifest).unwrap();
}

fn start_worker(cluster: &Cluster, pod: &str) -> Worker {
    let port = free_port();
    let worker = cluster.start_worker("default", "p", pod, port);
    await_that("the worker to start", || metric(port, &["penstock_worker_leader"]).is_some());
    worker
}

/// The time from signalling the active worker until the standby has replicated a new row.
fn time_takeover(pair: &Pair, active: &Worker, signal: Signal) -> Duration {
    let epoch = pair.target.number("SELECT epoch FROM _penstock_pipelines");
    let started = Instant::now();
    active.signal(signal);
    await_that("the fence", || {
        pair.target.holds(&format!("epoch > {epoch} FROM _penstock_pipelines"))
    });
    pair.source.run("INSERT INTO t DEFAULT VALUES");
    pair.await_mirrored("t");
    started.elapsed()
}

/// Replicates 2,000 tables, and reports how large the Kubernetes objects and the worker become.
fn many_tables(cluster: &Cluster, pair: &Pair, worker: &Worker) -> String {
    for index in 0..2000 {
        let table = format!("customer_invoice_lines_{index}");
        pair.source.run(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, v text); INSERT INTO {table} VALUES (1)"
        ));
    }
    apply(cluster, pair, "tables: [{name: 'customer_*'}]");
    cluster.await_condition("default", "p", "Synced", "True/Synced");
    let state = cluster.get("default", "configmap/p-penstock-state");
    let pipeline = cluster.get("default", "pipeline/p");
    assert_eq!(pipeline["status"]["tables"].as_array().unwrap().len(), 2000);
    let state_size = state["data"]["state.json"].as_str().unwrap().len() / 1024;
    let status_size = pipeline["status"].to_string().len() / 1024;
    let peak = worker.peak_mebibytes().unwrap();
    format!(
        "| 2,000 tables: state, status, and the worker's peak memory | {state_size} KiB, {status_size} KiB, {peak:.0} MiB |"
    )
}
