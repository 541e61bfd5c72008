//! What a history table records, how long it keeps rows, and which specs are refused.

use std::collections::BTreeSet;

use penstock_e2e::{Engine, Link, Pair, Store, await_that};
use serde_json::{Value, json};

use crate::support::history::{LOG, SCHEMA, actions, entries};
use crate::support::{AnyPair, LARGE_TEXT, MASK_KEY, hash};

for_each_pairing!([a_masked_mirror_and_a_history_have_every_change_once_through_kills,]);

for_each_engine!([
    the_sample_records_what_it_selects_in_source_order,
    old_rows_expire_and_only_their_own_sources,
    a_history_is_refused_before_anything_is_written,
]);

fn a_masked_mirror_and_a_history_have_every_change_once_through_kills(pair: AnyPair) {
    pair.source.run("CREATE TABLE t (id int PRIMARY KEY, n int, email varchar(30), card text)");
    pair.source.log_whole_rows("t");
    let entry = "name: t, excludeColumns: [card], columns: [{name: email, mask: Hash}]";
    pair.set_spec(&format!(
        "{MASK_KEY}, tables: [{{{entry}}}, {{{entry}, target: log, history: {{}}}}]"
    ));
    pair.sync();

    let (mut random, mut keys, email) = (fastrand::Rng::with_seed(6), BTreeSet::new(), hash("a@b"));
    let (mut written, mut followed, mut last_seq) = (Vec::new(), Vec::new(), 0);
    // As the consumer of an outbox would.
    let mut follow = || {
        let newer =
            format!("SELECT seq, action, record FROM log WHERE seq > {last_seq} ORDER BY seq");
        for row in pair.target.try_rows(&newer).unwrap() {
            let [seq, action, record] = Vec::from_iter(row.split('|'))[..] else { panic!("{row}") };
            let record: Value = serde_json::from_str(record).unwrap();
            assert_eq!(record, json!({"id": record["id"], "n": record["n"], "email": email}));
            followed.push((
                action.to_owned(),
                record["id"].as_u64().unwrap(),
                record["n"].as_u64().unwrap(),
            ));
            last_seq = seq.parse().unwrap();
        }
    };
    for _ in 0..6 {
        let worker = pair.start();
        worker.await_log("streaming");
        let enough = pair.commits() + random.i64(5..30);
        await_that("some commits", || {
            let mut sql = String::new();
            for _ in 0..random.u32(1..9) {
                let (id, n) = (random.u64(..12), written.len() as u64);
                if keys.insert(id) {
                    sql += &format!("INSERT INTO t VALUES ({id}, {n}, 'a@b', '4111');");
                    written.push(("insert".to_owned(), id, n));
                    continue;
                }
                sql += &format!("UPDATE t SET n = {n} WHERE id = {id};");
                written.push(("update".to_owned(), id, n));
                if random.bool() && keys.remove(&id) {
                    sql += &format!("DELETE FROM t WHERE id = {id};");
                    written.push(("delete".to_owned(), id, n));
                }
            }
            pair.source.run(&format!("BEGIN; {sql} COMMIT"));
            follow();
            pair.commits() > enough
        });
        worker.kill();
    }
    pair.sync();
    follow();
    assert_eq!(followed, written);
    pair.difference("t", "id, n", "true").unwrap();
    assert_eq!(pair.target.value("SELECT DISTINCT email FROM t"), email);
    pair.assert_verified();
    assert_eq!(entries(&pair.target, "log").len(), written.len());
}

fn the_sample_records_what_it_selects_in_source_order(pair: AnyPair) {
    pair.source.run(
        "CREATE TABLE orders (id int PRIMARY KEY, total int, card_number text); INSERT INTO orders VALUES (1, 5, 'x');
         CREATE TABLE customers (id int PRIMARY KEY, country varchar(2))",
    );
    ["orders", "customers"].iter().for_each(|table| pair.source.log_whole_rows(table));
    pair.use_sample("audit.yaml");
    pair.sync();
    pair.source.run(
        "BEGIN; UPDATE orders SET id = 2, card_number = 'y'; INSERT INTO customers VALUES (7, 'DE'), (8, 'US');
         UPDATE customers SET country = 'FR'; INSERT INTO orders VALUES (3, NULL, 'z'); DELETE FROM orders WHERE id = 2; COMMIT;
         DELETE FROM customers; TRUNCATE orders",
    );
    pair.sync();
    assert_eq!(
        entries(&pair.target, "audit_log"),
        [
            json!(["update", {"id": 2}, {"id": 2, "total": 5}, {"id": 1}]),
            json!(["update", {"id": 7}, {"id": 7, "country": "FR"}, {"country": "DE"}]),
            json!(["insert", {"id": 3}, {"id": 3, "total": null}, null]),
            json!(["delete", {"id": 2}, {"id": 2, "total": 5}, null]),
            json!(["truncate", null, null, null]),
        ]
    );
    let sources = "count(DISTINCT source_table), count(DISTINCT transaction_id), count(DISTINCT position), count(committed_at)";
    assert_eq!(pair.target.value(&format!("SELECT {sources} FROM audit_log")), "2|2|2|5");
}

#[test]
fn every_value_is_written_exactly() {
    let postgres = [
        ("bigint", "9007199254740993", "9007199254740993"),
        ("numeric", "1.000000000000000000000000000010", "1.000000000000000000000000000010"),
        ("float8", "'NaN'", r#""NaN""#),
        ("boolean", "true", "true"),
        ("text", r#"E'é"\n'"#, r#""é\"\n""#),
        ("char(4)", "'a'", r#""a""#),
        ("bytea", r"'\x00ff'", r#""\\x00ff""#),
        ("timestamptz", "'2025-01-01 12:00:00.5+02'", r#""2025-01-01 10:00:00.5+00""#),
        ("json", r#"'{"a": [18446744073709551617]}'"#, r#"{"a": [18446744073709551617]}"#),
        ("int[]", "'{1,NULL}'", r#""{1,NULL}""#),
    ];
    let mysql = [
        ("bigint unsigned", "18446744073709551615", "18446744073709551615"),
        ("decimal(40, 20)", "0.1", "0.10000000000000000000"),
        ("double", "0.1", "0.1"),
        ("varbinary(9)", "0x00ff", r#""\\x00ff""#),
        ("datetime(3)", "'0000-00-00'", r#""0000-00-00 00:00:00""#),
        ("time", "'-100:00:00'", r#""-100:00:00""#),
        ("enum('a', 'b')", "'b'", r#""b""#),
        ("json", r#"'{"a": 1}'"#, r#"{"a": 1}"#),
    ];
    for (source, values) in [(Engine::Postgres, &postgres[..]), (Engine::Mysql, &mysql)] {
        let list = |part: fn(usize, &(&str, &str, &str)) -> String, for_pairing| {
            Vec::from_iter(values.iter().enumerate().map(|(at, value)| part(at, value)))
                .join(for_pairing)
        };
        let schema =
            format!("CREATE TABLE t ({})", list(|at, value| format!("c{at} {}", value.0), ", "));
        let wanted = format!("{{{}}}", list(|at, value| format!(r#""c{at}":{}"#, value.2), ","));
        for target in [Engine::Postgres, Engine::Mysql] {
            let pair = Link::join(source.source(), target.target(), &schema, LOG);
            pair.source.log_whole_rows("t");
            pair.sync();
            pair.source
                .run(&format!("INSERT INTO t VALUES ({})", list(|_, value| value.1.into(), ", ")));
            pair.sync();
            let wanted = match target {
                Engine::Postgres => pair.target.value(&format!("SELECT '{wanted}'::jsonb")),
                _ => wanted.clone(),
            };
            assert_eq!(pair.target.value("SELECT record FROM log"), wanted);
        }
    }
}

#[test]
fn a_large_value_that_did_not_change_comes_from_the_old_row() {
    let schema = format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t VALUES (1, 1, {LARGE_TEXT})"
    );
    let pair = Pair::new(&schema, LOG);
    pair.source.log_whole_rows("t");
    pair.sync();
    pair.source.run("UPDATE t SET n = 2");
    pair.sync();
    pair.assert_equal("SELECT to_jsonb(t), '{\"n\": 1}' FROM t", "SELECT record, changes FROM log");
}

fn old_rows_expire_and_only_their_own_sources(pair: AnyPair) {
    pair.source.run(&format!("{SCHEMA}; CREATE TABLE kept (id int PRIMARY KEY)"));
    ["t", "kept"].iter().for_each(|table| pair.source.log_whole_rows(table));
    pair.set_spec("tables: [{name: t, target: log, history: {retention: 1d}}, {name: kept, target: log, history: {}}]");
    pair.sync();
    pair.source.run(&format!(
        "INSERT INTO kept VALUES (1); INSERT INTO t SELECT n, n FROM {}",
        pair.source.series(1, 5000)
    ));
    pair.sync();
    // Commits are not logged quite in the order of their times.
    let age = "UPDATE log SET committed_at = '2001-01-01' WHERE";
    pair.target.run(&format!("{age} seq <> 4500"));
    pair.source.run("DELETE FROM t WHERE id = 1");
    let _worker = pair.start();
    await_that("the old rows to go", || actions(&pair) == "insert insert delete");
    pair.target.run(&format!("{age} seq = 4500"));
    await_that("the younger row to go", || actions(&pair) == "insert delete");
    assert!(pair.target.holds("count(*) = 1 FROM log WHERE source_table LIKE '%.kept'"));
}

fn a_history_is_refused_before_anything_is_written(pair: AnyPair) {
    pair.source.run(SCHEMA);
    pair.set_spec(LOG);
    if pair.source.engine() == Engine::Postgres {
        pair.source.run(pair.assert_stalls(&["NoUsableKey", "whole old rows"]).fix());
    }
    for (from, to, said) in [
        ("history: {}", "history: {retention: soon}", "retention"),
        ("history: {}", "history: {actions: []}", "at least one action"),
        ("target: log, ", "", "needs a target"),
    ] {
        pair.edit(from, to);
        pair.penstock("run").finish().expect(2, &[said]);
        pair.set_spec(LOG);
    }
    pair.target.run("CREATE TABLE log (id int PRIMARY KEY)");
    let refused = pair.assert_stalls(&["TargetIncompatible", "a history table needs a column"]);
    assert_eq!(pair.target.columns("_penstock_pipelines"), "");

    pair.target.run(&format!("DROP TABLE log; {}", refused.fix().split_once("shape: ").unwrap().1));
    pair.sync();
}

#[test]
fn a_history_cannot_be_its_own_source() {
    let pair = Pair::new(SCHEMA, "tables: [{name: t, target: t, history: {}}]");
    pair.source.log_whole_rows("t");
    pair.edit(&pair.target.url(), &pair.source.url());
    pair.assert_stalls(&["TargetConflict", "also a source table"]);
}

#[test]
fn a_column_that_is_left_out_does_not_come_in_as_a_new_key() {
    let pair = Pair::new("CREATE TABLE t (n int, secret int NOT NULL)", LOG);
    pair.source.log_whole_rows("t");
    pair.edit("history", "includeColumns: [n], history");
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (1, 2); CREATE UNIQUE INDEX hidden ON t (secret)");
    pair.assert_stalls(&["NoUsableKey", "column secret"]);
    pair.source.run("DROP INDEX hidden");
    pair.sync();
    assert_eq!(entries(&pair.target, "log"), [json!(["insert", {}, {"n": 1}, null])]);
}
