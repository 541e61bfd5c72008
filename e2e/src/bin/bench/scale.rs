//! The operator with many Pipelines, against a real API server that has no node.

use std::thread::sleep;
use std::time::{Duration, Instant};

use penstock_e2e::{Cluster, await_that, free_port, metric, scrape};

/// How long a process is left idle before it is measured.
pub const QUIET: Duration = Duration::from_secs(20);
/// The API server reads all of a namespace's RoleBindings for each Role that is written there.
const PIPELINES_PER_NAMESPACE: usize = 100;
/// For each Pipeline: a finalizer, six children and a status.
const FIRST_WRITES: usize = 8;

pub fn run() -> String {
    let header = "| Pipelines | Until each has its children and a status | Operator's CPU time for each | Its peak memory | Its writes in 20 idle seconds |\n|---|---|---|---|---|";
    format!("{header}\n{}", [200, 1000, 5000].map(pipelines).join("\n"))
}

pub fn manifest(name: &str, [source, target]: [&str; 2], spec: &str) -> String {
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
