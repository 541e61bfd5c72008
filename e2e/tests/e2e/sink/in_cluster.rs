//! A Sink on a real API server, with its workers started by hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use penstock_e2e::{Reply, Store, Worker, await_value, program};

use crate::support::ClusterPipeline;
use crate::support::sinks::webhook;

#[test]
fn status_shows_a_refusal_and_the_risk_of_expiry_and_a_standby_goes_on_from_the_cursor() {
    let pipeline = ClusterPipeline::new("sink");
    let ClusterPipeline { cluster, namespace, pair } = &pipeline;
    let is_refusing = Arc::new(AtomicBool::new(false));
    let own = is_refusing.clone();
    let (receiver, consumer) =
        webhook(move |_| own.load(Ordering::Relaxed).then_some(Reply::Status(401)));
    pipeline.apply_sink(&receiver.url);
    let await_condition = |kind, wanted| cluster.await_condition(namespace, "sink/p", kind, wanted);
    let await_rows = || {
        await_value("the rows", || {
            consumer.lock().unwrap().difference("public.t", &pair.source, "TABLE t")
        })
    };

    let _worker = pipeline.run("tables: [{name: t}], changelog: {table: changes}");
    let first = pipeline.start_sink("first");
    await_condition("CaughtUp", "True/CaughtUp");
    await_condition("Ready", "True/Delivering");
    await_rows();

    let _second = pipeline.start_sink("second");
    is_refusing.store(true, Ordering::Relaxed);
    pair.source.run("INSERT INTO t VALUES (2, 'b')");
    assert!(await_condition("Stalled", "True/ReceiverRefused").contains("HTTP 401"));
    let shift = |by: &str| {
        pair.target.run(&format!(
            "UPDATE changes SET committed_at = committed_at + '{by}' WHERE key IS NOT NULL"
        ))
    };
    shift("-20 hours");
    await_condition("LogRetained", "False/AtRisk");
    let status = cluster.get(namespace, "sink/p")["status"].take();
    assert!(
        status["failures"].as_i64() > Some(1)
            && status["expiresInSeconds"].as_i64() < Some(4 * 3600),
        "{status}"
    );

    let mut status = cluster.command(program("penstock"));
    Worker::start(status.args(["status", "-n", namespace, "p"]))
        .finish()
        .expect(1, &["EXPIRES-IN", "HTTP 401"]);

    shift("20 hours");
    is_refusing.store(false, Ordering::Relaxed);
    first.terminate().expect(0, &[]);
    await_rows();
    await_condition("LogRetained", "True/Retained");
    assert_eq!(consumer.lock().unwrap().count("read"), 1);
    pipeline.kubectl("delete sink/p pipeline/p");
    pipeline.await_no_children();
}
