//! What a webhook is sent, and what its answers cause.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use penstock_e2e::{Pair, Reply, Sink, Store, Webhook, await_that, free_port, metric};

use crate::support::sinks::webhook;

const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t SELECT n, 'fine' FROM generate_series(1, 50) AS n";
const SPEC: &str = "tables: [{name: t}], changelog: {table: changes}";

fn synced() -> (Pair<'static>, Sink) {
    let pair = Pair::new(SCHEMA, SPEC);
    pair.sync();
    let sink = Sink::new(&pair.target.add_reader().1, "");
    (pair, sink)
}

#[test]
fn requests_keep_to_their_limits_carry_the_headers_and_wait_as_told() {
    let (pair, mut sink) = synced();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let own = seen.clone();
    let (receiver, consumer) = webhook(move |request| {
        let mut seen = own.lock().unwrap();
        seen.push((
            Instant::now(),
            request.headers.clone(),
            request.body.len(),
            request.changes().len(),
        ));
        (seen.len() == 1).then(|| Reply::Header(429, "retry-after: 2".into()))
    });
    sink.add_secret("token", "Bearer hush\n");
    sink.set_spec(&receiver.spec("maxBatchRows: 4, maxBatchBytes: 1000, headers: [{name: Authorization, valueSecretRef: {name: sink, key: token}}]"));
    assert!(!sink.drain().expect(0, &[]).printed.contains("hush"));
    consumer.lock().unwrap().difference("public.t", &pair.source, "TABLE t").unwrap();
    let seen = seen.lock().unwrap();
    for (_, headers, bytes, changes) in seen.iter() {
        assert!(*bytes <= 1000 && *changes <= 4 && headers["authorization"] == "Bearer hush");
    }
    let (first, headers, ..) = &seen[0];
    let again = seen[1..]
        .iter()
        .position(|(_, other, ..)| other["webhook-id"] == headers["webhook-id"])
        .unwrap()
        + 1;
    assert!(again > 1, "the other lanes go on meanwhile");
    assert!(seen[again].0 - *first >= Duration::from_secs(2));
}

#[test]
fn a_refused_change_is_named_and_stays_until_the_user_skips_it() {
    let (pair, sink) = synced();
    let (receiver, consumer) = webhook(|request| match request.body.len() {
        20_000.. => Some(Reply::Status(413)),
        _ => request.body.contains("hush").then_some(Reply::Status(422)),
    });
    let mut skipped = Vec::new();
    for (sql, said) in [
        ("UPDATE t SET body = 'hush' WHERE id = 7", ["ReceiverRefused", "HTTP 422", "of public.t"]),
        (
            "UPDATE t SET body = repeat('x', CASE id WHEN 9 THEN 30000 ELSE 1 END) WHERE id > 7",
            ["ChangeTooLarge", "of public.t", "has 30"],
        ),
    ] {
        pair.source.run(sql);
        pair.sync();
        sink.set_spec(&format!("skip: {skipped:?}, {}", receiver.spec("")));
        let stall = sink.drain().expect(1, &said).printed;
        assert!(!stall.contains("hush"));
        skipped.push(stall.split_once(" add ").unwrap().1.split(' ').next().unwrap().to_owned());
        sink.set_spec(&format!("skip: {skipped:?}, {}", receiver.spec("")));
        sink.drain().expect(0, &["skipping change"]);
    }
    let query = "SELECT id, CASE id WHEN 9 THEN 'fine' ELSE body END AS body FROM t WHERE id <> 7";
    consumer.lock().unwrap().difference("public.t", &pair.source, query).unwrap();
}

#[test]
fn a_receiver_that_is_down_shows_in_the_metrics_and_holds_up_nothing_else() {
    let (pair, sink) = synced();
    let _worker = pair.streaming();
    sink.set_spec(&format!(
        "startFrom: Latest, webhook: {{url: 'http://127.0.0.1:{}/hush'}}",
        free_port()
    ));
    let port = free_port();
    let process = sink.penstock(&format!("deliver --listen 127.0.0.1:{port}"));
    process.await_log("delivering");
    pair.source.run("UPDATE t SET body = 'later'");
    process.await_log("ReceiverUnavailable");
    pair.source.run("DELETE FROM t");
    pair.await_mirrored("t");
    let value = |name: &str| metric(port, &[&format!("penstock_sink_{name}")]).unwrap_or_default();
    await_that("the lag", || {
        value("lag_seconds") > 1.0 && (86_000.0..86_400.0).contains(&value("expires_in_seconds"))
    });
    pair.target.run("DELETE FROM changes");
    await_that("the lag to grow although its rows have expired", || {
        assert!(value("lag_seconds") > 1.0);
        value("lag_seconds") > 7.0
    });
    assert!(value("failures_total") > 1.0 && !process.log().contains("hush"));
}

#[test]
fn check_explains_the_url_the_secret_the_log_and_the_grants() {
    let pair = Pair::new(SCHEMA, "tables: [{name: t}]");
    let (user, url) = pair.target.add_reader();
    let (working, consumer) = webhook(|_| None);
    let mut sink = Sink::new(&url, &working.spec(""));
    pair.sync();
    sink.check().expect(1, &["LogMissing"]);
    pair.set_spec(SPEC);
    pair.sync();
    pair.target.run(&format!("REVOKE SELECT ON changes, t FROM {user}"));
    let printed = sink.check().expect(1, &["MissingPrivilege"]).printed;
    printed
        .lines()
        .filter_map(|line| line.split_once("fix: "))
        .for_each(|(_, fix)| pair.target.run(fix));
    sink.set_spec(&format!("tables: [t, typo], {}", working.spec("")));
    sink.check().expect(
        0,
        &["deliver the changes of public.t from the change log public.changes", "entry typo"],
    );
    assert_eq!(consumer.lock().unwrap().changes.len(), 0);

    let location = format!("location: {}", working.url);
    let redirecting = Webhook::start(move |_| Reply::Header(307, location.clone()));
    sink.add_secret("hook", "hooks.example.com/hush");
    for (spec, status, said) in [
        (redirecting.spec(""), 1, "follows no redirect"),
        (Webhook::start(|_| Reply::Status(404)).spec(""), 1, "HTTP 404"),
        (format!("webhook: {{url: 'http://127.0.0.1:{}'}}", free_port()), 1, "Connection refused"),
        ("webhook: {urlSecretRef: {name: sink, key: hook}}".into(), 1, "not an https or http URL"),
        ("webhook: {url: 'hooks.example.com'}".into(), 2, "must start with https://"),
        (
            working.spec("headers: [{name: webhook-id, valueSecretRef: {name: sink, key: hook}}]"),
            1,
            "sets this header itself",
        ),
        (working.spec("tls: {caSecretRef: {name: sink, key: hook}}"), 1, "no certificate"),
        (working.spec("").replace("signing}", "hook}"), 2, "whsec_"),
        (format!("tables: null, {}", working.spec("")), 2, "spec.tables is blank"),
        (format!("tables: [typo], {}", working.spec("")), 1, "such as: public.t"),
        (String::new(), 2, "it has no receiver"),
    ] {
        sink.set_spec(&spec);
        assert!(!sink.check().expect(status, &[said]).printed.contains("hush"));
    }
}
