//! The whole product on a real node: Helm, the operator's Pod, a worker's Pod, two servers.

use std::fs;
use std::mem::replace;
use std::process::Stdio;

use penstock_e2e::{
    Cluster, Database, Engine, Link, MysqlDatabase, MysqlServer, Pair, Process, Server, Store,
    await_that, await_value, output,
};

use crate::support::can_run_pods;

const SPEC: &str = "
  tables: [{name: pgbench_accounts, where: 'abalance >= 0', excludeColumns: [filler]},
           {name: pgbench_tellers}, {name: pgbench_branches}, {name: pgbench_history}],
  copy: {chunkRows: 2000, maxRowsPerSecond: 6000}";

/// Starts a one-node cluster, or returns `None` if this machine cannot run Pods.
fn node() -> Option<Cluster> {
    if !can_run_pods() {
        return None;
    }
    let cluster = Cluster::with_node(&[]);
    let label = "label namespaces default penstock pod-security.kubernetes.io/enforce=restricted";
    let labelled = cluster.command("kubectl").args(label.split(' ')).output();
    // kubectl warns of any Pod in those namespaces that breaks the policy.
    assert_eq!(String::from_utf8_lossy(&labelled.unwrap().stderr), "");
    Some(cluster)
}

#[test]
#[ignore = "`make node` runs it"]
fn mysql_reaches_postgresql_through_a_pod_and_status_tells_how_it_goes() {
    let Some(cluster) = node() else { return };
    let servers = (MysqlServer::beside(&cluster, Engine::Mysql), Server::beside(&cluster));
    let schema = "SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, region char(2), day date);
                  INSERT INTO t VALUES (1, 'eu', '0000-00-00'), (2, 'US', '2025-01-01')";
    let spec = r#"tables: [{name: t, where: "region = 'EU'"}]"#;
    let pair =
        Link::join(MysqlDatabase::source(&servers.0), Database::target(&servers.1), schema, spec);
    let condition = |kind, wanted| cluster.await_condition("default", "test", kind, wanted);
    cluster.apply("default", &pair.manifest()).unwrap();
    assert!(condition("Stalled", "True/ValueDoesNotFit").contains("column day"));

    pair.edit("name: t,", "name: t, columns: [{name: day, onInvalid: SetNull}],");
    cluster.apply("default", &pair.manifest()).unwrap();
    condition("Synced", "True/Synced");
    condition("SlotHealthy", "True/Healthy");
    assert_eq!(cluster.get("default", "pipeline/test")["status"]["tables"][0]["valuesNulled"], 1);
    // It shows only in the pause before a restart, and each pause is longer than the last.
    let mut killed = String::new();
    let stalled = await_value("the crashes to show", || {
        let running = cluster
            .kubectl("get pods -o jsonpath={.items[0].status.containerStatuses[?(@.ready==true)].containerID}");
        if !running.is_empty() && replace(&mut killed, running) != killed {
            kill_worker(&cluster);
        }
        cluster.condition("default", "test", "Stalled", "True/WorkerCrashing")
    });
    assert!(stalled.contains("status 137"), "{stalled}");
    pair.source.run("UPDATE t SET region = 'EU'");
    await_that("the stream", || {
        pair.target.value("TABLE t ORDER BY id") == "1|EU|NULL 2|EU|2025-01-01"
    });
    cluster.kubectl("delete pipeline/test --timeout=100s");
    assert_eq!(pair.target.value("TABLE _penstock_pipelines"), "");
}

#[test]
fn a_pipeline_survives_killed_pods_under_load_and_cleans_up_after_itself() {
    let Some(cluster) = node() else { return };
    let servers = [Server::beside(&cluster), Server::beside(&cluster)];
    let pair = Pair::on(&servers[0], &servers[1], "", SPEC);
    output(&mut pair.source.pgbench("--initialize --quiet --scale=1"));
    pair.source.run("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY");
    let load = Process::spawn(
        pair.source.pgbench("--no-vacuum --client=2 --rate=150 --time=900").stdout(Stdio::null()),
    );

    let manifest = pair.manifest();
    let (secret, pipeline) = manifest.split_once("---").unwrap();
    cluster.apply("default", pipeline).unwrap();
    let message = cluster.await_condition("default", "test", "Stalled", "True/SecretMissing");
    assert!(message.contains("key password of Secret db"), "{message}");
    cluster.apply("default", secret).unwrap();

    let copying = "(cursor::jsonb ->> 'rowsCopied')::int BETWEEN 5000 AND 80000 FROM _penstock_tables WHERE target = 'public.pgbench_accounts'";
    await_that("the copy to be under way", || pair.target.holds(copying));
    kill_worker(&cluster);
    assert!(pair.target.holds(copying), "the copy ended before it was interrupted");
    cluster.await_condition("default", "test", "Synced", "False/Copying");
    cluster.kubectl("wait --for=condition=Synced pipeline/test --timeout=3m");

    let balanced = "(SELECT sum(delta) FROM pgbench_history) = ALL (SELECT sum(tbalance) FROM pgbench_tellers UNION SELECT sum(bbalance) FROM pgbench_branches)";
    let await_progress = || {
        let newest = pair.source.number("SELECT max(id) FROM pgbench_history");
        await_that("the stream", || {
            assert!(pair.target.holds(balanced), "half a transaction is visible");
            pair.target.holds(&format!("max(id) > {newest} + 100 FROM pgbench_history"))
        });
    };
    await_progress();
    kill_worker(&cluster);
    await_progress();
    cluster
        .kubectl("delete pod -l app.kubernetes.io/name=penstock-worker --force --grace-period=0");
    await_progress();
    drop(load);

    pair.await_mirrored("pgbench_history");
    pair.await_equal(
        "SELECT aid, bid, abalance FROM pgbench_accounts WHERE abalance >= 0",
        "TABLE pgbench_accounts",
    );
    ["pgbench_tellers", "pgbench_branches"]
        .into_iter()
        .for_each(|table| pair.await_mirrored(table));
    assert!(pair.target.holds("count(*) < 100000 FROM pgbench_accounts"));
    assert!(
        cluster
            .kubectl("exec deployment/test-penstock -- penstock check")
            .contains("resume from replication slot")
    );

    pair.edit("abalance >= 0", "abalance >= 0 AND aid % 2 = 0");
    pair.edit("maxRowsPerSecond: 6000", "maxRowsPerSecond: 20000");
    cluster.apply("default", &pair.manifest()).unwrap();
    cluster.await_condition("default", "test", "Synced", "False/Pruning");
    cluster.await_condition("default", "test", "Synced", "True/Synced");
    pair.assert_equal(
        "SELECT aid, bid, abalance FROM pgbench_accounts WHERE abalance >= 0 AND aid % 2 = 0",
        "TABLE pgbench_accounts",
    );
    cluster.kubectl("exec deployment/test-penstock -- penstock verify");

    // As Helm and Argo CD do it: the Secret first, and the dependents before their owner.
    cluster.kubectl("delete secret/db");
    let mut check = cluster.command("kubectl");
    check.args("exec deployment/test-penstock -- penstock check".split(' '));
    await_that("the Secret to be unmounted", || {
        String::from_utf8_lossy(&check.output().unwrap().stderr).contains("SecretMissing")
    });
    cluster.kubectl("delete pipeline/test --cascade=foreground --timeout=100s");
    assert_eq!(pair.source.replication_objects(), "");
    await_that("the Pod to go", || cluster.kubectl("get pods -o name").is_empty());
}

#[test]
fn a_chart_with_a_pipeline_installs_fails_over_rotates_and_uninstalls() {
    let Some(cluster) = node() else { return };
    let server = Server::beside(&cluster);
    let schema = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')";
    let pair = Pair::on(&server, &server, schema, "tables: [{name: t}], worker: {replicas: 2}");
    let condition = |kind, wanted| cluster.await_condition("default", "test", kind, wanted);
    let helm = |arguments: &str| {
        fs::create_dir_all(pair.path("chart/templates")).unwrap();
        fs::write(pair.path("chart/Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}")
            .unwrap();
        fs::write(pair.path("chart/templates/all.yaml"), pair.manifest()).unwrap();
        output(
            cluster
                .command("helm")
                .args(arguments.replace("CHART", pair.path("chart").to_str().unwrap()).split(' ')),
        );
    };
    let assert_streams = |value: &str| {
        pair.source.run(&format!("UPDATE t SET v = '{value}'"));
        pair.await_mirrored("t");
    };
    helm("install shop CHART --wait --timeout=3m");
    assert_eq!(
        cluster.get("default", "pipeline/test")["status"]["conditions"][0]["reason"],
        "Running"
    );
    cluster.kubectl("rollout status deployment/test-penstock");

    let holder = || {
        let state =
            cluster.get("default", "configmap/test-penstock-state")["data"]["state.json"].take();
        serde_json::from_str::<serde_json::Value>(state.as_str().unwrap()).unwrap()["lease"]["holder"].as_str().unwrap().to_owned()
    };
    let frozen = holder();
    cluster.signal_pod(&frozen, "SIGSTOP");
    assert_streams("while one is frozen");
    cluster.signal_pod(&frozen, "SIGCONT");
    await_that("it to stand by", || {
        cluster.kubectl(&format!("logs {frozen}")).contains("the lease has passed")
    });
    assert_ne!(holder(), frozen);

    let users = [&pair.source.user, &pair.target.user];
    users
        .iter()
        .for_each(|user| pair.source.admin().run(&format!("ALTER ROLE {user} PASSWORD 'rotated'")));
    pair.source.admin().run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename LIKE '%penstock'",
    );
    condition("Stalled", "True/AuthenticationFailed");
    pair.edit(Database::PASSWORD, "rotated");
    helm("upgrade shop CHART");
    assert_streams("with a new password");

    let set = |from, to| {
        pair.edit(from, to);
        helm("upgrade shop CHART");
    };
    set("replicas: 2", "nodeSelector: {zone: none}");
    assert!(condition("Ready", "False/WorkerUnschedulable").contains("node affinity/selector"));
    set(
        "nodeSelector: {zone: none}",
        "resources: {requests: {memory: 32Mi}, limits: {memory: 40Mi}}",
    );
    condition("WorkersHealthy", "True/WorkersHealthy");
    cluster.kubectl("rollout status deployment/test-penstock");
    await_that("the old Pods to go", || cluster.kubectl("get pods -o name").lines().count() == 1);
    pair.source.run("UPDATE t SET v = repeat('x', 30000000)");
    assert!(condition("Stalled", "True/WorkerOutOfMemory").contains("limits.memory"));
    set("40Mi", "512Mi");
    pair.await_mirrored("t");
    condition("WorkersHealthy", "True/WorkersHealthy");
    helm("uninstall shop --wait --timeout=3m");
    assert_eq!(pair.source.replication_objects(), "");
}

fn kill_worker(cluster: &Cluster) {
    cluster
        .signal_pod(&cluster.kubectl("get pods -o jsonpath={.items[0].metadata.name}"), "SIGKILL");
}
