//! The operator and its workers against a real API server that has no node.

use std::thread::sleep;
use std::time::{Duration, Instant};

use penstock_e2e::{Cluster, Pair, Server, Store, await_that, free_port, metric};
use rustix::process::Signal;

const QUIET: Duration = Duration::from_secs(20);

pub fn run() -> String {
    let header = "| Pipelines | Until each has its children and a status | Operator's peak memory | Its writes in 20 idle seconds |\n|---|---|---|---|";
    format!("{header}\n{}\n\n{}", [20, 200, 1000].map(pipelines).join("\n"), workers())
}

fn manifest(name: &str, [source, target]: [&str; 2], spec: &str) -> String {
    format!(
        "---\napiVersion: penstock.dev/v1alpha1\nkind: Pipeline\nmetadata: {{name: {name}}}\nspec: {{source: {{url: '{source}'}}, target: {{url: '{target}'}}, {spec}}}\n"
    )
}

/// They are all there when the operator starts, so the time is the operator's and not kubectl's.
fn pipelines(count: usize) -> String {
    eprintln!("{count} Pipelines");
    let (cluster, port) = (Cluster::control_plane(&[]), free_port());
    let all = String::from_iter((0..count).map(|at| {
        manifest(&format!("p{at}"), ["postgres://u@127.0.0.1:1/d"; 2], "tables: [{name: t}]")
    }));
    cluster.apply("default", &all).unwrap();
    let (started, operator) = (Instant::now(), cluster.start_operator("bench", port));
    // It publishes a status only after it has made the children.
    let writes = || metric(port, &["penstock_operator_writes_total"]).unwrap();
    let statuses = "get pipelines -o jsonpath={.items[*].status.observedGeneration}";
    await_that("every status", || {
        writes() >= 8.0 * count as f64 && !cluster.kubectl(statuses).contains("-1")
    });
    let took = started.elapsed();
    let children = cluster.kubectl("get deployments,configmaps,serviceaccounts,roles,rolebindings -l app.kubernetes.io/managed-by=penstock-operator -o name");
    assert_eq!(children.lines().count(), 6 * count);

    await_that("the missing workers to be noticed", || {
        cluster.kubectl("get pipelines --no-headers").matches("WorkerUnavailable").count() == count
    });
    sleep(Duration::from_secs(2));
    let before = writes();
    sleep(QUIET);
    format!(
        "| {count} | {took:.1?} | {:.0} MiB | {} |",
        operator.peak_mebibytes().unwrap(),
        writes() - before
    )
}

fn workers() -> String {
    let (cluster, server) =
        (Cluster::control_plane(&[]), Server::start("max_locks_per_transaction = 512").trusting());
    let (_operator, pair) = (
        cluster.start_operator("bench", free_port()),
        Pair::on(&server, &server, "CREATE TABLE t (id serial PRIMARY KEY)", ""),
    );
    let apply = |spec| {
        cluster
            .apply("default", &manifest("p", [&pair.source.url(), &pair.target.url()], spec))
            .unwrap()
    };
    let start = |pod: &str| {
        let port = free_port();
        let worker = cluster.start_worker("default", "p", pod, port);
        await_that("it to start", || metric(port, &["penstock_worker_leader"]).is_some());
        worker
    };
    apply("tables: [{name: t}]");
    let mut worker = start("first");
    cluster.await_condition("default", "p", "Synced", "True/Synced");
    sleep(QUIET);
    let mut lines = vec![format!(
        "| An idle worker's peak memory | {:.0} MiB |",
        worker.peak_mebibytes().unwrap()
    )];

    for (name, signal) in
        [("SIGTERM", Signal::TERM), ("SIGKILL", Signal::KILL), ("SIGSTOP", Signal::STOP)]
    {
        let standby = start(&name.to_lowercase());
        sleep(Duration::from_secs(4));
        let (epoch, started) =
            (pair.target.number("SELECT epoch FROM _penstock_pipelines"), Instant::now());
        worker.signal(signal);
        await_that("the fence", || {
            pair.target.holds(&format!("epoch > {epoch} FROM _penstock_pipelines"))
        });
        pair.source.run("INSERT INTO t DEFAULT VALUES");
        pair.await_mirrored("t");
        lines.push(format!(
            "| From {name} to a row through the standby | {:.1?} |",
            started.elapsed()
        ));
        worker = standby;
    }

    (0..2000).for_each(|at| pair.source.run(&format!("CREATE TABLE customer_invoice_lines_{at} (id int PRIMARY KEY, v text); INSERT INTO customer_invoice_lines_{at} VALUES (1)")));
    apply("tables: [{name: 'customer_*'}]");
    cluster.await_condition("default", "p", "Synced", "True/Synced");
    let (state, pipeline) = (
        cluster.get("default", "configmap/p-penstock-state"),
        cluster.get("default", "pipeline/p"),
    );
    assert_eq!(pipeline["status"]["tables"].as_array().unwrap().len(), 2000);
    let [state, status] =
        [state["data"]["state.json"].as_str().unwrap().len(), pipeline["status"].to_string().len()]
            .map(|bytes| bytes >> 10);
    lines.push(format!("| 2,000 tables: state, status, and the worker's peak memory | {state} KiB, {status} KiB, {:.0} MiB |", worker.peak_mebibytes().unwrap()));
    format!("| Worker | |\n|---|---|\n{}", lines.join("\n"))
}
