//! A Feed on a real API server, with its replica started by hand.

use penstock_e2e::{Answer, Client, Store, await_that, free_port};
use serde_json::json;

use crate::support::ClusterPipeline;

#[test]
fn a_feed_gets_its_children_reports_status_and_applies_edits_to_open_streams() {
    let pipeline = ClusterPipeline::new("feed");
    let ClusterPipeline { cluster, namespace, pair } = &pipeline;
    let apply = |spec: &str| {
        let url = pair.target.url();
        cluster.apply(
            namespace,
            &format!("{{apiVersion: penstock.dev/v1alpha1, kind: Feed, metadata: {{name: p}}, spec: {{database: {{url: '{url}'}}, log: changes, {spec}}}}}"),
        )
    };
    let await_condition = |kind, wanted| cluster.await_condition(namespace, "feed/p", kind, wanted);
    for (auth, said) in [
        ("{public: false}", "exactly one of"),
        ("{jwksUrl: 'https://id.example.com/keys'}", "needs issuer and audience"),
    ] {
        let refusal = apply(&format!("auth: {auth}, shapes: [{{name: s, table: t}}]")).unwrap_err();
        assert!(refusal.contains(said), "{refusal}");
    }

    let serve = |shapes: &str| {
        apply(&format!("replicas: 3, auth: {{public: true}}, shapes: [{shapes}]")).unwrap()
    };
    serve("{name: s, table: t}, {name: other, table: t}");
    let port = free_port();
    let [bind, listen] = [port, free_port()].map(|port| format!("127.0.0.1:{port}"));
    let variables =
        [("PENSTOCK_BIND", &*bind), ("PENSTOCK_LISTEN", &listen), ("PENSTOCK_MEMORY", "256")];
    let _replica = cluster.start_pod(namespace, "p-penstock-feed", "first", &variables);
    // Only the report of a Pod that exists counts, and nothing else makes Pods here.
    let child =
        |kind: &str| cluster.get(namespace, &format!("{kind}/p-penstock-feed"))["spec"].take();
    let deployment = child("deployment");
    let mut pod = deployment["template"].clone();
    (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) =
        (json!("v1"), json!("Pod"), json!("first"));
    cluster.apply(namespace, &pod.to_string()).unwrap();
    assert!(await_condition("Ready", "False/LogMissing").contains("changelog"));
    assert_eq!(Answer::get(port, "/readyz", "").status, 503);

    let _worker = pipeline.run("tables: [{name: t}], changelog: {table: changes}");
    await_condition("Ready", "True/Serving");
    await_condition("CaughtUp", "True/CaughtUp");
    assert_eq!(deployment["replicas"], 3);
    assert_eq!(child("service")["selector"], deployment["selector"]["matchLabels"]);
    assert_eq!(child("poddisruptionbudget")["selector"], deployment["selector"]);

    let mut client = Client::subscribe(port, json!([{"name": "s"}, {"name": "other"}]), "");
    serve("{name: s, table: t, columns: [id]}");
    await_condition("Ready", "True/Serving");
    pair.source.run("INSERT INTO t VALUES (2, 'hush')");
    client.await_rows("s", &pair.source, "SELECT id FROM t");
    assert!(client.count("revoked") == 1 && !client.has_been_sent("hush"));

    serve("{name: s, table: t, columns: [id, nothing]}");
    assert!(await_condition("Stalled", "True/InvalidShape").contains("column nothing"));
    pipeline.kubectl("delete service/p-penstock-feed");
    await_that("the Service to be made again", || child("service").is_object());
    pipeline.kubectl("delete feed/p pipeline/p");
    pipeline.await_no_children();
}
