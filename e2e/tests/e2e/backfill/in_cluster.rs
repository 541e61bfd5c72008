//! A Backfill on a real node. `make node` runs it.

use penstock_e2e::{
    Backfill, Cluster, Database, Server, Store, Worker, await_that, await_value, program,
};

use crate::support::backfills::{INCREMENT, assert_exactly_once, changed, create};

#[test]
#[ignore = "`make node` runs it"]
fn on_a_node_it_survives_killed_and_frozen_pods_and_never_runs_again() {
    const ROWS: i64 = 50_000;
    let cluster = Cluster::with_node(&[]);
    cluster.kubectl("label namespace default pod-security.kubernetes.io/enforce=restricted");
    let server = Server::beside(&cluster);
    let database = Database::target(&server);
    create(&database, ROWS);
    let backfill = Backfill::new(&database, "");
    let apply = |spec: &str| {
        backfill.set_spec(&format!("{spec}, worker: {{replicas: 2}}"));
        cluster.apply("default", &backfill.manifest())
    };
    let await_condition =
        |kind, wanted| cluster.await_condition("default", "backfill/fill", kind, wanted);
    let status = || cluster.get("default", "backfill/fill")["status"].take();
    let holder = || {
        let state =
            cluster.get("default", "configmap/fill-penstock-backfill-state")["data"]["state.json"]
                .take();
        serde_json::from_str::<serde_json::Value>(state.as_str().unwrap()).unwrap()["lease"]["holder"].as_str().unwrap().to_owned()
    };
    let await_progress = || {
        let before = changed(&database);
        await_that("progress", || changed(&database) > before + 200);
    };
    let complete = || {
        cluster.kubectl("wait --for=condition=Completed backfill/fill --timeout=2m");
        await_that("the Pods to go", || cluster.kubectl("get pods -o name").is_empty());
        assert_eq!(
            (status()["percent"].as_i64(), status()["rowsChanged"].as_i64()),
            (Some(100), Some(ROWS))
        );
    };

    assert_exactly_once(&database, ROWS, || {
        apply(&format!("{INCREMENT}, maxRowsPerSecond: 300")).unwrap();
        await_condition("Ready", "True/Running");
        await_value("the rate", || {
            Some(status())
                .filter(|status| status["secondsLeft"].as_i64() > Some(60))
                .ok_or_else(status)
        });
        Worker::start(cluster.command(program("penstock")).arg("status"))
            .finish()
            .expect(0, &["TIME-LEFT", "Running"]);
        assert!(apply("table: t, set: {n: n + 2}").unwrap_err().contains("cannot be changed"));
        for _ in 0..3 {
            cluster.signal_pod(&holder(), "SIGKILL");
            std::thread::sleep(std::time::Duration::from_secs(1));
            await_progress();
        }
        let frozen = holder();
        cluster.signal_pod(&frozen, "SIGSTOP");
        await_that("its replacement", || holder() != frozen);
        await_progress();
        cluster.signal_pod(&frozen, "SIGCONT");
        await_progress();
        apply(&format!("{INCREMENT}, suspend: true")).unwrap();
        await_condition("Ready", "True/Suspended");
        assert!(changed(&database) < ROWS);
        apply(INCREMENT).unwrap();
        complete();
    });
    cluster.kubectl("delete backfill/fill --cascade=foreground");
    apply(INCREMENT).unwrap();
    complete();
    assert_eq!(database.value("SELECT DISTINCT n - 1000 * writes FROM t"), "1");
}
