//! Standby workers, and outages of the operator and the API server. The benchmark times the takeovers.

use penstock_e2e::await_value;
use penstock_e2e::{Cluster, Store, await_that, free_port, metric};

use crate::support::sinks::webhook;
use crate::support::{ClusterPipeline, SERVER, TABLE_T};

#[test]
fn a_standby_replaces_a_frozen_worker_which_commits_nothing_when_it_wakes() {
    let (pipeline, first) = ClusterPipeline::running("lease");
    let (source, target) = (&pipeline.pair.source, &pipeline.pair.target);
    // It is frozen with a change in hand.
    target.run("BEGIN; SELECT FROM t FOR UPDATE");
    source.run("UPDATE t SET v = 'stale'");
    await_that("the worker to wait", || {
        target.holds("count(*) > 0 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))")
    });
    first.freeze();
    target.run("ROLLBACK");
    let second = pipeline.start_worker("second");
    source.run("UPDATE t SET v = 'newest'");
    pipeline.pair.await_mirrored("t");

    let written = || target.value("SELECT t.xmin, v, epoch FROM t, _penstock_pipelines");
    let before = written();
    first.wake();
    first.await_log("the lease has passed to another worker");
    assert_eq!(written(), before);

    second.terminate().expect(0, &[]);
    source.run("UPDATE t SET v = 'last'");
    pipeline.pair.await_mirrored("t");
    first.kill();
    pipeline.await_condition("Ready", "False/WorkerUnavailable");
    ["Synced", "CaughtUp"]
        .iter()
        .for_each(|kind| _ = pipeline.await_condition(kind, "Unknown/WorkerUnavailable"));
    pipeline.await_condition("SlotHealthy", "Unknown/Unknown");
}

#[test]
fn confined_operators_take_turns_and_rows_flow_without_them_or_the_api_server() {
    let cluster = Cluster::control_plane(&[]);
    let [pipeline, outside] =
        ["inside", "outside"].map(|namespace| ClusterPipeline::on(&cluster, &SERVER, namespace));
    cluster.install(&["namespaces={inside}"], &[]);
    assert_eq!(cluster.kubectl("get clusterroles,clusterrolebindings -l app.kubernetes.io/name=penstock-operator -o name"), "");

    let ports = [free_port(), free_port()];
    let leader = cluster.start_operator("a", ports[0]);
    leader.await_log("leading");
    let standby = cluster.start_operator("b", ports[1]);
    outside.apply(TABLE_T);
    let worker = pipeline.run(TABLE_T);
    pipeline.await_condition("SlotHealthy", "True/Healthy");

    // Other tests share the source, so the WAL that it retains keeps changing.
    let writes = |port| metric(port, &["penstock_operator_writes_total"]).unwrap();
    await_that("a quiet spell", || {
        let before = writes(ports[0]);
        pipeline.await_renewals(2);
        writes(ports[0]) == before
    });
    assert_eq!((writes(ports[1]), &outside.status()["observedGeneration"]), (0.0, &(-1).into()));

    leader.terminate().expect(0, &[]);
    pipeline.apply(&format!("{TABLE_T}, copy: {{parallelism: 1}}, changelog: {{table: changes}}"));
    pipeline.await_condition("Ready", "True/Running");
    let (receiver, consumer) = webhook(|_| None);
    pipeline.apply_sink(&receiver.url);
    let sink = pipeline.start_sink("sink");
    cluster.await_condition(pipeline.namespace, "sink/p", "CaughtUp", "True/CaughtUp");

    cluster.signal_api_server("STOP");
    standby.finish().expect(1, &["the lease was lost"]);
    let sessions = format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{}'",
        pipeline.pair.source.user
    );
    pipeline.pair.source.admin().run(&format!("{sessions}; UPDATE t SET v = 'during the outage'"));
    pipeline.pair.await_mirrored("t");
    worker.await_log("the state was not saved");

    // Cut off from its lease, it must not take the target back from a successor that has gone quiet.
    pipeline.pair.target.run("UPDATE _penstock_pipelines SET term = term + 1, token = 'successor'");
    worker.await_log("confirming the lease");
    assert_eq!(pipeline.pair.target.value("SELECT token FROM _penstock_pipelines"), "successor");
    // A Sink has no fence, so it pauses before a standby could take over.
    sink.await_log("could not renew its lease");
    cluster.signal_api_server("CONT");
    pipeline.await_renewals(1);
    await_value("the Sink to go on", || {
        consumer.lock().unwrap().difference("public.t", &pipeline.pair.source, "TABLE t")
    });
}
