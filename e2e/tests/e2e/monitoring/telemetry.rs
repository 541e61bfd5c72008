//! Metrics, alerts, the dashboard, logs and traces.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use penstock_e2e::{
    Answer, Backfill, Collector, Engine, Feed, Pair, Server, Sink, Store, Worker, await_that,
    checkout, free_port, installed, metric, output, scrape,
};
use serde_json::{Value, json};

use crate::support::{CLUSTER, ClusterPipeline, OPERATOR, TABLE_T, from_mysql};

const SCHEMA: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'canary')";

fn promtool() -> Command {
    Command::new(installed("prometheus/usr/bin/promtool"))
}

fn read(path: &str) -> String {
    fs::read_to_string(checkout().join(path)).unwrap()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("penstock_"))
        .collect()
}

#[test]
fn each_alert_fires_and_points_to_a_remedy_that_exists() {
    output(
        promtool()
            .args(["test", "rules"])
            .arg(checkout().join("config/monitoring/alerts_test.yaml")),
    );
    let (alerts, tests) =
        (read("charts/penstock/files/alerts.yaml"), read("config/monitoring/alerts_test.yaml"));
    for alert in alerts.split("- alert: ").skip(1) {
        let (name, runbook) =
            (alert.lines().next().unwrap(), alert.split_once("runbook: ").unwrap().1.trim());
        let (page, anchor) = runbook.split_once('#').unwrap();
        let is_heading = |line: &str| {
            line.starts_with('#')
                && line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-") == anchor
        };
        assert!(
            tests.contains(name) && read(&format!("docs/{page}")).lines().any(is_heading),
            "{name}"
        );
    }
}

#[test]
fn the_metrics_follow_the_pipeline_and_have_all_that_is_queried_or_documented() {
    let server = Server::start("max_slot_wal_keep_size = 1GB").trusting();
    let (pipeline, [port, standby_port, mysql_port]) =
        (ClusterPipeline::with_source(&server, "measured"), [(); 3].map(|()| free_port()));
    pipeline.apply("tables: [{name: t, target: '\"a\\b\"'}]");
    let _worker = CLUSTER.start_worker("measured", "p", "first", port);
    pipeline.await_condition("SlotHealthy", "True/Healthy");
    pipeline.await_condition("Synced", "True/Synced");
    let _standby = CLUSTER.start_worker("measured", "p", "second", standby_port);
    let mysql = from_mysql(Engine::Mysql, SCHEMA, TABLE_T);
    let _other = mysql.penstock(&format!("run --listen 127.0.0.1:{mysql_port}"));

    pipeline.pair.source.run("INSERT INTO t SELECT generate_series(2, 11)");
    await_that("the changes", || {
        metric(port, &["penstock_changes_total", r#"pipeline="measured/p""#]) == Some(10.0)
    });
    pipeline.pair.source.admin().run("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = current_database()");
    for (port, parts) in [
        (port, &["penstock_errors_total", "SourceUnavailable"][..]),
        (port, &["penstock_table_synced", r#"a\\b"#]),
        (port, &["penstock_slot_health", "Healthy"]),
        (port, &["penstock_lag_seconds"]),
        (mysql_port, &["penstock_safe_log_seconds"]),
        (OPERATOR.1, &["measured/p", r#"type="Ready",status="True""#]),
    ] {
        await_that(parts[0], || {
            metric(port, parts).is_some_and(|value| value > 0.0 || parts[0].contains("lag"))
        });
    }
    assert_eq!(
        [port, standby_port].map(|port| metric(port, &["penstock_worker_leader"])),
        [Some(1.0), Some(0.0)]
    );

    let feed =
        Feed::over(&pipeline.pair.target, "auth: {public: true}, shapes: [{name: s, table: t}]");
    CLUSTER.apply("measured", &feed.manifest()).unwrap();
    CLUSTER.await_condition("measured", "feed/live", "Ready", "False/Starting");
    let replica = feed.start("");
    Answer::get(replica.port, "/v1/shapes/s", "").expect(503, "change log");

    let logged = Pair::new(SCHEMA, "tables: [{name: t}], changelog: {table: changes}");
    logged.source.run("INSERT INTO t (id) VALUES (7)");
    logged.sync();
    let sink = Sink::new(
        &logged.target.url(),
        &format!("webhook: {{url: 'http://127.0.0.1:{}'}}", free_port()),
    );
    CLUSTER.apply("measured", &sink.manifest()).unwrap();
    CLUSTER.await_condition("measured", "sink/out", "Ready", "False/Starting");
    let sink_port = free_port();
    let _delivering = sink.penstock(&format!("deliver --listen 127.0.0.1:{sink_port}"));
    await_that("a failure", || metric(sink_port, &["penstock_sink_failures_total"]).is_some());

    let backfill = Backfill::new(&logged.source, "table: nowhere, set: {n: '1'}");
    CLUSTER.apply("measured", &backfill.manifest()).unwrap();
    CLUSTER.await_condition("measured", "backfill/fill", "Completed", "False/Starting");
    let backfill_port = free_port();
    let _filling = CLUSTER.start_pod(
        "measured",
        "fill-penstock-backfill",
        "first",
        &[("PENSTOCK_LISTEN", &format!("127.0.0.1:{backfill_port}"))],
    );
    CLUSTER.await_condition("measured", "backfill/fill", "Stalled", "True/SecretMissing");

    let scraped = [port, mysql_port, backfill_port, sink_port, replica.metrics_port, OPERATOR.1]
        .map(scrape)
        .concat();
    let (exported, manual) = (metric_names(&scraped), read("docs/reference/metrics.md"));
    let dashboard = read("config/monitoring/dashboard.json");
    for text in [&dashboard, &read("charts/penstock/files/alerts.yaml"), &manual] {
        assert_eq!(Vec::from_iter(metric_names(text).difference(&exported)), [&""; 0]);
    }
    for family in scraped.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
    {
        assert!(manual.contains(family), "{family} is not documented");
    }

    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules = Vec::from_iter(
        targets
            .enumerate()
            .map(|(at, target)| json!({"record": format!("q{at}"), "expr": target["expr"]})),
    );
    fs::write(
        mysql.path("rules.yaml"),
        json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string(),
    )
    .unwrap();
    output(promtool().args(["check", "rules"]).arg(mysql.path("rules.yaml")));
}

#[test]
fn traces_reach_a_collector_and_logs_are_json_and_neither_contains_a_row_value() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    let mut command = pair.command("run --log-format json");
    let collector = Collector::for_traces_of(&mut command);
    let worker = Worker::start(command.env("OTEL_RESOURCE_ATTRIBUTES", "team=data"));
    pair.await_mirrored("t");
    pair.source.run("INSERT INTO t VALUES (2, 'canary')");

    let received =
        collector.receive(&["penstock", "team", "survey", "chunk", "public.t", "batch", "changes"]);

    // From here on the collector takes connections and never answers.
    for id in 3..200 {
        pair.source.run(&format!("INSERT INTO t VALUES ({id})"));
    }
    pair.await_mirrored("t");
    let printed = worker.terminate().expect(0, &[r#""message":"streaming""#]).printed;
    printed.lines().for_each(|line| {
        assert!(serde_json::from_str::<Value>(line).unwrap()["level"].is_string())
    });
    assert!(!(received + &printed).contains("canary"));
}
