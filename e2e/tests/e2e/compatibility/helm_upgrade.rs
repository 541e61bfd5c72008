//! `helm upgrade` from the first release, on a real node. `make node` runs it.

use std::collections::BTreeSet;
use std::fs;

use penstock_e2e::{Cluster, Pair, Server, Store, await_that, await_value, first_release, output};

/// Values of the first release's chart.
const VALUES: [&str; 4] = [
    "logFormat=json",
    "operator.replicas=2",
    "operator.cleanupDeadlineSeconds=90",
    "worker.resources.limits.memory=400Mi",
];
const NAMESPACES: [&str; 3] = ["copying", "streaming", "suspended"];
const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT n, 'a' FROM generate_series(1, 3000) AS n";
const SPEC: &str = "tables: [{name: t, where: id > 0}], suspend: false";
const SLOWLY: &str = "copy: {chunkRows: 10, maxRowsPerSecond: 5, parallelism: 1},";

#[test]
#[ignore = "`make node` runs it"]
fn on_a_node_copying_streaming_and_suspended_pipelines_read_no_table_again() {
    let release = first_release();
    let cluster = Cluster::with_node_of(release.path(), &VALUES);
    for namespace in NAMESPACES {
        cluster.kubectl(&format!("create namespace {namespace}"));
    }
    let server = Server::beside(&cluster);
    let pairs = NAMESPACES.map(|_| Pair::on(&server, &server, SCHEMA, SPEC));
    let [copying, streaming, suspended] = &pairs;
    let apply = |namespace, pair: &Pair| cluster.apply(namespace, &pair.manifest()).unwrap();
    let condition =
        |namespace, kind, wanted| cluster.await_condition(namespace, "test", kind, wanted);

    copying.edit("tables:", &format!("{SLOWLY} tables:"));
    NAMESPACES.into_iter().zip(&pairs).for_each(|(namespace, pair)| apply(namespace, pair));
    condition("streaming", "Synced", "True/Synced");
    condition("suspended", "Synced", "True/Synced");
    suspended.edit("suspend: false", "suspend: true");
    apply("suspended", suspended);
    condition("suspended", "Ready", "True/Suspended");
    await_that("a part of the copy", || copying.target.holds("count(*) >= 20 FROM t"));
    for pair in &pairs {
        // Only reading this row from the source again would remove the mark.
        pair.target.run("UPDATE t SET v = 'mark' WHERE id = 1");
        pair.source.run("UPDATE t SET v = 'before' WHERE id = 2");
    }
    let old_metrics = worker_metrics(&cluster);

    cluster.install(&VALUES, &["--wait"]);
    await_value("every Pod to be replaced", || {
        let images = cluster.kubectl("get pods -A -o jsonpath={..spec.containers[*].image}");
        if images.contains(":released") { Err(images) } else { Ok(()) }
    });
    condition("copying", "Synced", "False/Copying");
    condition("suspended", "Ready", "True/Suspended");
    streaming.source.run("UPDATE t SET v = 'after' WHERE id = 3");
    await_that("the stream", || streaming.target.holds("v = 'after' FROM t WHERE id = 3"));
    await_value("the released metrics", || {
        let missing = &old_metrics - &worker_metrics(&cluster);
        if missing.is_empty() { Ok(()) } else { Err(missing) }
    });

    copying.edit(SLOWLY, "");
    suspended.edit("suspend: true", "suspend: false");
    for (namespace, pair) in NAMESPACES.into_iter().zip(&pairs) {
        pair.source.run("UPDATE t SET v = 'after' WHERE id = 3");
        apply(namespace, pair);
        condition(namespace, "Synced", "True/Synced");
        pair.await_equal("SELECT * FROM t WHERE id > 1", "SELECT * FROM t WHERE id > 1");
        assert_eq!(pair.target.value("SELECT v FROM t WHERE id = 1"), "mark", "{namespace}");
        cluster.kubectl(&format!("delete -n {namespace} pipeline/test --timeout=100s"));
        assert_eq!(pair.source.replication_objects(), "");
    }
    for sample in fs::read_dir(release.path().join("config/samples")).unwrap() {
        let sample = sample.unwrap().path();
        cluster.kubectl(&format!("apply --dry-run=server -f {}", sample.display()));
    }
}

/// The names of the metrics that the streaming pipeline's worker exports.
fn worker_metrics(cluster: &Cluster) -> BTreeSet<String> {
    let address = cluster.kubectl("get pods -n streaming -o jsonpath={.items[0].status.podIP}");
    let url = format!("http://{address}:9090/metrics");
    let scraped = output(cluster.command("curl").args(["--silent", "--noproxy", "*", &url]));
    let names = scraped.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    names.map(String::from).collect()
}
