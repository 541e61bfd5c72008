//! Masked columns, and a search of every output for values that must stay hidden.

use std::fs;

use penstock_e2e::{Collector, Engine, Link, Store, Worker, await_that, free_port, scrape};

use crate::support::{AnyPair, ClusterPipeline, MASK_KEY, hash, hmac};

for_each_engine!([
    the_sample_hides_values_and_keeps_joins,
    a_changed_mask_or_key_resyncs_the_table,
    a_bad_mask_is_refused_before_anything_is_written,
    no_hidden_value_gets_out_of_the_worker,
]);

fn the_sample_hides_values_and_keeps_joins(pair: AnyPair) {
    pair.source.run(
        "CREATE TABLE customers (id int PRIMARY KEY, email varchar(20), name text, born date NOT NULL, phone text);
         CREATE TABLE orders (id int PRIMARY KEY, email text, total int);
         INSERT INTO customers VALUES (1, 'é@example.com', 'A', '1990-01-01', '1')",
    );
    pair.use_sample("staging.yaml");
    pair.sync();
    pair.source.run("INSERT INTO orders VALUES (1, 'é@example.com', 5); INSERT INTO customers VALUES (2, NULL, NULL, '1990-01-01', '2')");
    pair.sync();
    assert_eq!(
        pair.target.value(
            "SELECT customers.*, total FROM customers LEFT JOIN orders USING (email) ORDER BY 1"
        ),
        format!("1|{}|[redacted]|NULL|5 2|NULL|NULL|NULL|NULL", hash("é@example.com"))
    );
    pair.assert_verified();
    pair.target.run("UPDATE customers SET email = 'é@example.com' WHERE id = 1");
    pair.penstock("verify").finish().expect(1, &["customers", "different"]);
}

#[test]
fn equal_values_hash_alike_in_every_database_whether_copied_or_streamed() {
    let columns = [
        ("bigint", "bigint", "-5", "-5"),
        ("numeric(6, 2)", "decimal(6, 2)", "1.5", "1.50"),
        ("float8", "double", "0.25", "0.25"),
        ("char(5)", "char(5)", "'é'", "é"),
        ("date", "date", "'2025-01-31'", "2025-01-31"),
        ("timestamp(3)", "datetime(6)", "'2025-01-31 01:02:03.5'", "2025-01-31 01:02:03.5"),
        ("bytea", "blob", "'ab'", r"\x6162"),
        (
            "uuid",
            "char(36)",
            "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
            "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        ),
    ];
    let list =
        |part: &dyn Fn(usize) -> String| Vec::from_iter((0..columns.len()).map(part)).join(", ");
    let masks = list(&|at| format!("{{name: c{at}, mask: Hash}}"));
    for engine in [Engine::Postgres, Engine::Mysql, Engine::Mariadb] {
        let spec = format!("{MASK_KEY}, tables: [{{name: t, columns: [{masks}]}}]");
        let pair = Link::join(engine.source(), Engine::Postgres.target(), "", &spec);
        let definitions =
            list(&|at| format!("c{at} {}", pair.source.dialect(columns[at].0, columns[at].1)));
        pair.source.run(&format!("CREATE TABLE t (id int PRIMARY KEY, {definitions})"));
        for id in [1, 2] {
            pair.source
                .run(&format!("INSERT INTO t VALUES ({id}, {})", list(&|at| columns[at].2.into())));
            pair.sync();
        }
        let select = format!("SELECT concat_ws(', ', {}) FROM t", list(&|at| format!("c{at}")));
        assert_eq!(
            pair.target.try_rows(&select).unwrap(),
            vec![list(&|at| hash(columns[at].3)); 2]
        );
    }
}

fn a_changed_mask_or_key_resyncs_the_table(pair: AnyPair) {
    pair.source
        .run("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL); INSERT INTO t VALUES (1, 42)");
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: other}, stringData: {key: second}}";
    let other_key = "maskKeySecretRef: {name: other, key: key}";
    for (mask, key, wanted) in [
        ("", MASK_KEY, "42".into()),
        ("Hash", MASK_KEY, hash("42")),
        ("Hash", other_key, hmac("second", "42")),
        ("Redact", other_key, "[redacted]".into()),
        ("Nullify", other_key, "NULL".into()),
        ("", other_key, "42".into()),
    ] {
        let column =
            if mask.is_empty() { String::new() } else { format!("{{name: v, mask: {mask}}}") };
        pair.set_spec(&format!("{key}, tables: [{{name: t, columns: [{column}]}}]"));
        pair.edit("---", &format!("---\n{secret}\n---"));
        pair.sync();
        assert_eq!(pair.target.value("SELECT v FROM t"), wanted);
    }
}

fn a_bad_mask_is_refused_before_anything_is_written(pair: AnyPair) {
    pair.source.run("CREATE TABLE t (id int PRIMARY KEY, v varchar(9))");
    let refused = |key: &str, column: &str, said: &[&str]| {
        pair.set_spec(&format!("tables: [{{name: t, columns: [{{{column}}}]}}], {key}"));
        pair.assert_stalls(said);
        assert_eq!(pair.target.columns("_penstock_pipelines"), "");
    };
    refused(MASK_KEY, "name: id, mask: Hash", &["InvalidSpec", "cannot be masked"]);
    refused("", "name: v, mask: Hash", &["InvalidSpec", "Set spec.maskKeySecretRef"]);
    refused(
        MASK_KEY,
        "name: v, mask: Hash, type: varchar(20)",
        &["TargetIncompatible", "column v"],
    );
    pair.target.run("CREATE TABLE t (id int PRIMARY KEY, v varchar(9) NOT NULL)");
    for mask in ["Hash", "Redact", "Nullify"] {
        refused(MASK_KEY, &format!("name: v, mask: {mask}"), &["TargetIncompatible", "column v"]);
    }
}

const HIDDEN: &str = "CREATE TABLE c (id int PRIMARY KEY, n int, hashed text, redacted text, nulled text, excluded text)";

fn hidden_row(id: i32, n: i32) -> String {
    format!("INSERT INTO c VALUES ({id}, {n}, 'canary', 'canary', 'canary', 'canary')")
}

fn hiding(hash: &str, filter: &str) -> String {
    let entry = format!(
        r#"name: c, where: "{filter}", excludeColumns: [excluded],
           columns: [{{name: hashed, mask: {hash}}}, {{name: redacted, mask: Redact}}, {{name: nulled, mask: Nullify}}]"#
    );
    format!("tables: [{{{entry}}}, {{{entry}, target: log, history: {{}}}}]")
}

/// A filter that fails on a row with `n = 9`, with an error that quotes the excluded value.
fn fragile(source: &dyn Store) -> &str {
    source.dialect("CASE n WHEN 9 THEN excluded::int > 0 ELSE true END", "CASE n WHEN 9 THEN inet6_aton(excluded) IS NULL AND json_extract(excluded, '$') ELSE true END")
}

fn no_hidden_value_gets_out_of_the_worker(pair: AnyPair) {
    pair.source.run(&format!("{HIDDEN}; {}", hidden_row(1, 1)));
    pair.source.log_whole_rows("c");
    pair.set_spec(&format!("{MASK_KEY}, {}", hiding("Hash", fragile(&pair.source))));
    let port = free_port();
    let mut command = pair.command(&format!("run --listen 127.0.0.1:{port}"));
    let collector = Collector::for_traces_of(&mut command);
    let worker = Worker::start(command.env("RUST_LOG", "trace"));
    await_that("the copy", || pair.is_synced());
    pair.source.run(&format!(
        "{}; UPDATE c SET n = 2, redacted = 'canary 2'; DELETE FROM c WHERE id = 1",
        hidden_row(2, 1)
    ));
    await_that("the stream", || pair.target.holds("count(*) = 4 FROM log"));
    let mut seen = vec![collector.receive(&["chunk", "batch"]), scrape(port)];

    pair.target.run("ALTER TABLE c ADD CONSTRAINT small CHECK (n < 5)");
    pair.source.run(&hidden_row(3, 5));
    seen.push(collector.receive(&["TargetRejectedRow"]));
    drop(collector);
    seen.push(worker.finish().expect(1, &["TargetRejectedRow"]).printed);
    pair.source.run(&hidden_row(4, 9));
    for command in ["check", "verify", "run --until-synced", "run --until-synced --resync"] {
        seen.push(Worker::start(pair.command(command).env("RUST_LOG", "trace")).finish().printed);
    }
    seen.push(fs::read_to_string(pair.path(".penstock/test/state.json")).unwrap());
    for table in ["c", "log", "_penstock_tables", "_penstock_pipelines"] {
        seen.push(pair.target.value(&format!("SELECT * FROM {table}")));
    }
    assert_no_canary(&seen.join("\n"));
}

#[test]
fn no_hidden_value_reaches_the_api_server() {
    let pipeline = ClusterPipeline::new("hidden");
    let source = &pipeline.pair.source;
    source.run(&format!("{HIDDEN}; {}", hidden_row(1, 1)));
    source.log_whole_rows("c");
    let worker = pipeline.run(&hiding("Redact", fragile(source)));
    source.run(&hidden_row(2, 9));
    pipeline.await_condition("Stalled", "True/InvalidFilter");
    pipeline.await_event("InvalidFilter", "public.c");
    let seen = pipeline.kubectl("get pipelines,configmaps,events -o yaml") + &worker.log();
    assert_no_canary(&seen);
}

#[track_caller]
fn assert_no_canary(text: &str) {
    let spellings = ["canary", "63616e617279", "99, 97, 110, 97, 114, 121"];
    let found = text
        .lines()
        .find(|line| spellings.iter().any(|canary| line.to_lowercase().contains(canary)));
    assert_eq!(found, None);
}
