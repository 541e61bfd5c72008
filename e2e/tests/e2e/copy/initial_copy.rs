//! The initial copy: resuming on every kind of key, throttling, and races with open transactions.

use std::thread;
use std::time::{Duration, Instant};

use penstock_e2e::{Pair, Server, Store, await_that};

use crate::support::interrupt_copy_and_finish;

const ROWS: i64 = 120;

fn assert_resumes(setup: &str, columns: &str, values: &str) {
    let names: Vec<&str> =
        columns.split(", ").map(|column| column.split(' ').next().unwrap()).collect();
    let schema = format!(
        "{setup}; CREATE TABLE t (n int, {columns}, PRIMARY KEY ({})); INSERT INTO t SELECT n, {values} FROM generate_series(1, {ROWS}) AS n",
        names.join(", ")
    );
    let pair = Pair::new(
        &schema,
        "tables: [{name: t}], copy: {chunkRows: 3, parallelism: 3, maxRowsPerSecond: 50}",
    );
    interrupt_copy_and_finish(&pair, ROWS);
    pair.assert_mirrored("t");
}

#[test]
fn resumes_on_integers_past_2_to_the_53() {
    assert_resumes("", "k int8", "9223372036854775807 - n");
}

#[test]
fn resumes_on_binary_keys() {
    assert_resumes("", "k bytea", r"'\x00ff5c27'::bytea || int4send(n * 2113) || '\x00'");
}

#[test]
fn resumes_on_uuids() {
    assert_resumes("", "k uuid", "md5(n::text)::uuid");
}

#[test]
fn resumes_on_multibyte_text() {
    assert_resumes("", "k text", r"chr(128500 + n % 7) || E'\'\\\n' || chr(200 + n) || ' '");
}

#[test]
fn resumes_on_collated_text() {
    assert_resumes(
        "",
        r#"k text COLLATE "de-x-icu""#,
        "(ARRAY['a', 'Ä', 'B', 'ß', '_z', 'Z'])[n % 6 + 1] || n",
    );
}

#[test]
fn resumes_on_times() {
    assert_resumes(
        "",
        "d date, k timestamptz, i interval",
        "'0044-03-15 BC'::date + n % 2, '2024-10-27 00:59:59.99995+00'::timestamptz + n / 3 * interval '1 us', n * interval '-1 day 1 us'",
    );
}

#[test]
fn resumes_on_numerics_and_floats() {
    assert_resumes("", "k numeric, f float4", "1e30 + n / 4 * 1e-30, 1 + n * 1.2e-7");
}

#[test]
fn resumes_on_enums_whose_order_is_not_that_of_their_labels() {
    let labels: Vec<String> = (1..=ROWS).map(|n| format!("'{}'", n * 37 % 127)).collect();
    assert_resumes(
        &format!("CREATE TYPE e AS ENUM ({})", labels.join(", ")),
        "k e",
        "(n * 37 % 127)::text::e",
    );
}

#[test]
fn resumes_on_composite_keys() {
    assert_resumes(
        "CREATE DOMAIN id AS int",
        "a bool, b char(4), c bit(3), d id, e int[]",
        "n % 2 = 0, (n % 5)::text, (n % 3)::bit(3), n / 40, ARRAY[-n]",
    );
}

#[test]
fn the_copy_keeps_to_its_settings() {
    let schema =
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 1000)";
    let pair = Pair::new(
        schema,
        "tables: [{name: t}], copy: {chunkRows: 50, parallelism: 3, maxRowsPerSecond: 400}",
    );
    let (started, worker) = (Instant::now(), pair.penstock("run --until-synced"));
    // One session watches, one applies the stream, and each lane has its own.
    let sessions = format!(
        "count(*) = 2 + 3 FROM pg_stat_activity WHERE usename = '{}' AND application_name LIKE 'penstock%'",
        pair.target.user
    );
    await_that("three lanes", || pair.target.holds(&sessions));
    worker.finish().expect(0, &[]);
    assert!(started.elapsed() >= Duration::from_secs_f64(950.0 / 400.0));
    assert_eq!(
        pair.target.number(
            "SELECT max(count) FROM (SELECT count(*) FROM t GROUP BY xmin::text) AS chunks"
        ),
        50
    );
}

#[test]
fn a_table_that_is_added_waits_for_a_writer_that_began_before_it_was_published() {
    let pair = Pair::new(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)",
        "tables: [{name: a}]",
    );
    pair.sync();
    let writer = pair.source.admin();
    writer.run("BEGIN; INSERT INTO b VALUES (1)");
    pair.set_spec("tables: [{name: a}, {name: b}]");
    let worker = pair.penstock("run --until-synced");
    worker.await_log("copying waits for the transaction of pid");
    pair.source.run("INSERT INTO a VALUES (1)");
    pair.await_mirrored("a");
    writer.run("COMMIT");
    worker.finish().expect(0, &[]);
    assert_eq!(pair.target.value("TABLE b"), "1");
}

#[test]
fn a_chunk_never_undoes_a_commit_that_was_streamed_before_it_became_visible() {
    let server = Server::start("synchronous_standby_names = 'absent'\nsynchronous_commit = local");
    let schema = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT generate_series(1, 100), 'old'";
    let pair = Pair::on(
        &server,
        &server,
        schema,
        "tables: [{name: t}], copy: {chunkRows: 5, maxRowsPerSecond: 40}",
    );
    let worker = pair.penstock("run --until-synced");
    await_that("the copy to start", || pair.target.holds("count(*) > 0 FROM t"));

    thread::scope(|scope| {
        let mut stuck = server.connect(&pair.source.name);
        scope.spawn(move || {
            stuck
                .batch_execute("SET synchronous_commit = on; UPDATE t SET v = 'new' WHERE id = 90")
                .unwrap()
        });
        let admin = pair.source.admin();
        await_that("the commit to wait", || {
            admin.holds("count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
        });
        await_that("the copy to pass the row", || pair.target.holds("count(*) = 100 FROM t"));
        admin.run(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
        );
    });
    worker.finish().expect(0, &[]);
    assert_eq!(pair.target.value("SELECT v FROM t WHERE id = 90"), "new");
}
