//! A change log's snapshots, and where a Sink begins.

use std::sync::Mutex;
use std::thread::sleep;
use std::time::Duration;

use penstock_e2e::{Client, Feed, Pair, Reply, Sink, Store, await_that, await_value};
use serde_json::{Value, json};

use crate::support::chat::{self, Writer};
use crate::support::sinks::webhook;

#[test]
fn a_consumer_ends_equal_to_the_source_through_kills_failures_and_schema_changes() {
    let pair = Pair::new(chat::SCHEMA, &chat::pipeline_spec());
    pair.source
        .run("INSERT INTO messages (id, room_id) SELECT n, 4 FROM generate_series(100, 3000) AS n");
    let _worker = pair.streaming();
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    let (receiver, consumer) = webhook(move |_| {
        let luck = random.lock().unwrap().u32(..60);
        // The Sink gives up on such a request, so its changes are applied out of order.
        sleep(Duration::from_millis(if luck == 0 { 1500 } else { 5 }));
        [Reply::Cut, Reply::Status(500)].into_iter().nth(luck.wrapping_sub(1) as usize)
    });
    let sink =
        Sink::new(&pair.target.add_reader().1, &receiver.spec("maxBatchRows: 60, timeout: 1s"));
    let mut writer = Writer::new(seed);
    for round in 0..6 {
        let (process, before) = (sink.start(), consumer.lock().unwrap().changes.len());
        match round {
            2 => pair.source.run("ALTER TABLE messages ADD pinned bool DEFAULT true"),
            4 => pair.source.run("TRUNCATE members; INSERT INTO members VALUES ('cat', 3)"),
            _ => {}
        }
        await_that("some deliveries", || {
            (0..5).for_each(|_| writer.write(&pair.source));
            consumer.lock().unwrap().changes.len() > before + 400
        });
        process.kill();
    }
    // A comparison locks the consumer, which would make the backlog's requests time out.
    sink.drain();
    let _process = sink.start();
    for (table, query) in
        [("messages", "TABLE messages"), ("members", "TABLE members"), ("totals", chat::TOTALS)]
    {
        await_value(table, || {
            consumer.lock().unwrap().difference(&format!("public.{table}"), &pair.source, query)
        });
    }
}

#[test]
fn a_snapshot_resumes_at_its_key_and_holds_no_transaction_while_the_receiver_is_down() {
    let pair = Pair::new(
        r#"CREATE TABLE t (flags bit(12), name text, PRIMARY KEY (name, flags));
           INSERT INTO t SELECT n::bit(12), E'é"\n' || n % 7 FROM generate_series(1, 3000) AS n"#,
        "tables: [{name: t}], changelog: {table: changes}",
    );
    pair.sync();
    let (user, url) = pair.target.add_reader();
    let requests = Mutex::new(0);
    let (failing, consumer) = webhook(move |_| {
        *requests.lock().unwrap() += 1;
        (*requests.lock().unwrap() > 2).then_some(Reply::Status(503))
    });
    let sink = Sink::new(&url, &failing.spec("maxBatchRows: 4000"));
    let process = sink.start();
    process.await_log("HTTP 503");
    let holders = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE usename = '{user}' AND (backend_xmin IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE relation = 't'::regclass))"
    );
    await_that("a moment between the measurements", || pair.target.admin().number(&holders) == 0);
    process.terminate().expect(0, &[]);

    let (working, rest) = webhook(|_| None);
    sink.set_spec(&working.spec(""));
    sink.drain().expect(0, &[]);
    let mut consumer = consumer.lock().unwrap();
    assert!(consumer.count("read") > 100);
    rest.lock().unwrap().changes.iter().for_each(|change| consumer.apply(change));
    assert_eq!((consumer.count("read"), consumer.count("truncate")), (3000, 0));
    consumer.difference("public.t", &pair.source, "TABLE t").unwrap();
}

#[test]
fn stdout_shows_what_each_start_gives_and_moves_no_cursor() {
    let pair = Pair::new(chat::SCHEMA, &chat::pipeline_spec());
    pair.sync();
    pair.source.run("UPDATE messages SET likes = 1 WHERE id = 1");
    pair.sync();
    let sink = Sink::new(&pair.target.add_reader().1, "");
    let printed = |spec: &str| {
        sink.set_spec(&format!("tables: [mess*], {spec}"));
        let finished = sink.penstock("deliver --stdout --until-synced").finish().expect(0, &[]);
        Vec::from_iter(
            finished.printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()),
        )
    };
    let actions =
        |spec: &str| Value::from_iter(printed(spec).iter().map(|change| change["action"].clone()));
    assert_eq!([actions(""), actions("")], [(); 2].map(|()| json!(["read", "read"])));
    assert_eq!(actions("startFrom: Latest"), json!([]));
    assert_eq!(actions("startFrom: Earliest"), json!(["truncate", "update", "read", "read"]));
    let update = &printed("startFrom: Earliest")[1];
    assert_eq!(
        [&update["table"], &update["key"], &update["changes"]],
        [&json!("public.messages"), &json!({"id": 1}), &json!({"likes": 0})]
    );
    assert!(sink.state().is_null());
}

#[test]
fn a_sink_that_has_missed_changes_stalls_until_a_resync_gives_a_new_snapshot() {
    let pair = Pair::new(
        chat::SCHEMA,
        &chat::pipeline_spec().replace("table: changes", "table: changes, retention: 2s"),
    );
    let worker = pair.streaming();
    let (receiver, consumer) = webhook(|_| None);
    let spec = format!("tables: [messages], {}", receiver.spec(""));
    let sink = Sink::new(&pair.target.add_reader().1, &spec);
    let await_expiry =
        || await_that("the expiry", || pair.target.holds("count(*) = 0 FROM changes"));
    sink.drain().expect(0, &[]);
    await_expiry();
    sink.drain().expect(0, &[]);

    pair.source.run("DELETE FROM messages WHERE id = 1");
    pair.await_mirrored("messages");
    await_expiry();
    sink.check().expect(1, &["ChangesMissed"]);
    sink.drain().expect(1, &["ChangesMissed", "expired", "resync"]);
    sink.set_spec(&format!("resync: first, {spec}"));
    sink.drain().expect(0, &[]);
    consumer.lock().unwrap().difference("public.messages", &pair.source, "TABLE messages").unwrap();
    assert_eq!(consumer.lock().unwrap().count("truncate"), 1);

    worker.kill();
    pair.target.run("DROP TABLE changes, _penstock_logs, _penstock_logged_tables");
    pair.sync();
    sink.drain().expect(1, &["ChangesMissed", "made again"]);
}

#[test]
fn a_table_that_is_selected_again_starts_over_and_a_masked_one_is_never_read_half_done() {
    let pair = Pair::new(chat::SCHEMA, &chat::pipeline_spec());
    pair.source
        .run("INSERT INTO messages (id, body) SELECT n, 'hush' FROM generate_series(10, 60) AS n");
    pair.sync();
    let (receiver, consumer) = webhook(|_| None);
    let sink = Sink::new(&pair.target.add_reader().1, "");
    let select =
        |tables: &str| sink.set_spec(&format!("tables: [{tables}], {}", receiver.spec("")));
    for (tables, sql) in [
        ("members", "SELECT"),
        ("totals", "DELETE FROM members WHERE user_id = 'bob'"),
        ("members", "SELECT"),
    ] {
        pair.source.run(sql);
        pair.sync();
        select(tables);
        sink.drain().expect(0, &[]);
    }
    consumer.lock().unwrap().difference("public.members", &pair.source, "TABLE members").unwrap();

    let masked = chat::pipeline_spec()
        .replace("name: messages", "name: messages, columns: [{name: body, mask: Nullify}]");
    pair.set_spec(&format!("{masked}, copy: {{chunkRows: 5, maxRowsPerSecond: 20}}"));
    let _worker = pair.start();
    await_that("the resync", || pair.target.holds("count(body) BETWEEN 25 AND 50 FROM messages"));
    select("messages");
    let _process = sink.start();
    let query = "SELECT id, room_id, org, NULL AS body, likes, version FROM messages";
    await_value("the snapshot", || {
        consumer.lock().unwrap().difference("public.messages", &pair.source, query)
    });
    assert!(
        consumer.lock().unwrap().changes.iter().all(|change| change["record"]["body"].is_null())
    );
}

#[test]
fn a_snapshot_has_a_tables_partitions_and_not_the_tables_that_inherit_from_it() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE parted (id int PRIMARY KEY); INSERT INTO t VALUES (1); INSERT INTO parted VALUES (1)",
        "tables: [{name: t}, {name: parted}], changelog: {table: changes}",
    );
    pair.target.run(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (2);
         CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF parted DEFAULT",
    );
    let _worker = pair.streaming();
    let (receiver, consumer) = webhook(|_| None);
    Sink::new(&pair.target.url(), &receiver.spec("timeout: 10s")).drain();
    let feed = Feed::over(
        &pair.target,
        "auth: {public: true}, shapes: [{name: t, table: t}, {name: parted, table: parted}]",
    );
    let replica = feed.serving();
    let mut client =
        Client::subscribe(replica.port, json!([{"name": "t"}, {"name": "parted"}]), "");
    for table in ["t", "parted"] {
        let query = format!("TABLE {table}");
        consumer
            .lock()
            .unwrap()
            .difference(&format!("public.{table}"), &pair.source, &query)
            .unwrap();
        client.await_rows(table, &pair.source, &query);
    }
}
