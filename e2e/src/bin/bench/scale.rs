//! The operator and its workers against a real API server that has no node.

use std::thread::sleep;
use std::time::{Duration, Instant};

use penstock_e2e::{Cluster, Pair, Server, Store, Worker, await_that, free_port, metric, scrape};
use rustix::process::Signal;

const QUIET: Duration = Duration::from_secs(20);
/// The API server reads all of a namespace's RoleBindings for each Role that is written there.
const PIPELINES_PER_NAMESPACE: usize = 100;
/// For each Pipeline: a finalizer, six children and a status.
const FIRST_WRITES: usize = 8;

pub fn run() -> String {
    let header = "| Pipelines | Until each has its children and a status | Operator's CPU time for each | Its peak memory | Its writes in 20 idle seconds |\n|---|---|---|---|---|";
    format!("{header}\n{}\n\n{}", [200, 1000, 5000].map(pipelines).join("\n"), workers())
}

fn manifest(name: &str, [source, target]: [&str; 2], spec: &str) -> String {
    format!(
        "---\napiVersion: penstock.dev/v1alpha1\nkind: Pipeline\nmetadata: {{name: {name}}}\nspec: {{source: {{url: '{source}'}}, target: {{url: '{target}'}}, {spec}}}\n"
    )
}

/// The Pipelines all exist before the operator starts, so the time is the operator's and not
/// kubectl's.
fn pipelines(count: usize) -> String {
    eprintln!("{count} Pipelines");
    let cluster = Cluster::control_plane(&[]);
    let port = free_port();
    for team in 0..count / PIPELINES_PER_NAMESPACE {
        let manifests = (0..PIPELINES_PER_NAMESPACE).map(|index| {
            manifest(&format!("p{index}"), ["postgres://u@127.0.0.1:1/d"; 2], "tables: [{name: t}]")
        });
        cluster.kubectl(&format!("create namespace team{team}"));
        cluster.apply(&format!("team{team}"), &String::from_iter(manifests)).unwrap();
    }
    let started = Instant::now();
    let operator = cluster.start_operator("bench", port);
    // A scrape costs the operator time for each Pipeline, so every round gets about as many scrapes.
    let pause = Duration::from_millis(count as u64);
    let writes = || metric(port, &["penstock_operator_writes_total"]).unwrap();
    await_total("writes", FIRST_WRITES * count, pause, || writes() as usize);
    let lines_with = |list: &str, text: &str| {
        cluster.kubectl(&format!("get {list} -A --no-headers")).matches(text).count()
    };
    // The operator publishes a status only after creating the children.
    await_total("statuses", count, pause, || {
        let series = scrape(port);
        series.lines().filter(|line| line.contains(r#"type="Ready""#)).count()
    });
    let took = started.elapsed();

    await_total("missing workers", count, 4 * pause, || {
        lines_with("pipelines", "WorkerUnavailable")
    });
    await_total("Pods", count, 4 * pause, || lines_with("pods", "-penstock-"));
    let children = cluster.kubectl("get deployments,configmaps,serviceaccounts,roles,rolebindings -A -l app.kubernetes.io/managed-by=penstock-operator -o name");
    assert_eq!(children.lines().count(), 6 * count);
    sleep(Duration::from_secs(2));
    let before = writes();
    sleep(QUIET);
    let row = format!(
        "| {count} | {took:.1?} | {:.1} ms | {:.0} MiB | {} |",
        operator.ticks() as f64 * 10.0 / count as f64,
        operator.peak_mebibytes().unwrap(),
        writes() - before
    );
    eprintln!("{row}");
    row
}

/// Waits until `measure` reaches `total`, for as long as it keeps rising.
fn await_total(what: &str, total: usize, pause: Duration, measure: impl Fn() -> usize) {
    let mut reached = 0;
    while reached < total {
        let before = reached;
        await_that(&format!("more than {before} {what}"), || {
            sleep(pause);
            reached = measure();
            reached > before
        });
    }
}

fn workers() -> String {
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
