//! History tables.

use std::collections::BTreeSet;

use penstock_e2e::{Engine, Link, Pair, Store, await_that};
use serde_json::{Value, json};

use crate::masks::hash;
use crate::{Any, FLAVOURS, LARGE, MASK_KEY, from_mysql};

const LOG: &str = "tables: [{name: t, target: log, history: {}}]";
const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY, n int)";

for_each_pairing!([a_masked_mirror_and_a_history_have_every_change_once_through_kills,]);

round_the_databases!([
    the_sample_records_what_it_selects_in_source_order,
    old_rows_expire_and_only_their_own_sources,
    a_history_is_refused_before_anything_is_written,
]);

/// Each row as its action, key, record and changes.
fn entries(target: &dyn Store, table: &str) -> Vec<Value> {
    let key = target.dialect("key", "`key`");
    let select = format!("SELECT action, {key}, record, changes FROM {table} ORDER BY seq");
    let cell =
        |text: &str| serde_json::from_str(&text.replace("NULL", "null")).unwrap_or(json!(text));
    target.try_rows(&select).unwrap().iter().map(|row| row.split('|').map(cell).collect()).collect()
}

fn actions(pair: &Link<impl Store, impl Store>) -> String {
    pair.target.value("SELECT action FROM log ORDER BY seq")
}

fn a_masked_mirror_and_a_history_have_every_change_once_through_kills(pair: Any) {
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

fn the_sample_records_what_it_selects_in_source_order(pair: Any) {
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
        let list = |part: fn(usize, &(&str, &str, &str)) -> String, between| {
            Vec::from_iter(values.iter().enumerate().map(|(at, value)| part(at, value)))
                .join(between)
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
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t VALUES (1, 1, {LARGE})"
    );
    let pair = Pair::new(&schema, LOG);
    pair.source.log_whole_rows("t");
    pair.sync();
    pair.source.run("UPDATE t SET n = 2");
    pair.sync();
    pair.assert_equal("SELECT to_jsonb(t), '{\"n\": 1}' FROM t", "SELECT record, changes FROM log");
}

fn old_rows_expire_and_only_their_own_sources(pair: Any) {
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

fn a_history_is_refused_before_anything_is_written(pair: Any) {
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
    let refused = pair.assert_stalls(&["TargetIncompatible", "a history needs a column"]);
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

/// `write` leaves out of the log something that the history needs.
fn assert_stalls_until_a_gap(pair: &Link<impl Store, impl Store>, write: &str, reason: &str) {
    pair.sync();
    pair.source.run("INSERT INTO t (id) VALUES (1)");
    pair.sync();
    pair.source.run(write);
    for _ in 0..2 {
        pair.penstock("run --until-synced").finish().expect(1, &[reason]);
    }
    pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
    pair.source.run("INSERT INTO t (id) VALUES (-1)");
    pair.sync();
    assert_eq!(actions(pair), "insert gap insert");
}

#[test]
fn a_change_that_postgresql_did_not_log_whole_stalls_and_so_does_a_lost_slot() {
    for (write, reason) in [
        (
            "ALTER TABLE t REPLICA IDENTITY DEFAULT; UPDATE t SET n = 2; ALTER TABLE t REPLICA IDENTITY FULL",
            "ChangeNotLogged",
        ),
        (
            "RESET ROLE; SELECT pg_terminate_backend(active_pid, 2000), pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()",
            "PositionLost",
        ),
    ] {
        let pair = Pair::new(SCHEMA, LOG);
        pair.source.log_whole_rows("t");
        assert_stalls_until_a_gap(&pair, write, reason);
    }
}

#[test]
fn a_change_that_mysql_did_not_log_whole_stalls() {
    let cascading = "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
                     CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 1, FOREIGN KEY (n) REFERENCES parent (id) ON DELETE CASCADE)";
    for (engine, schema, write) in [
        (
            Engine::Mariadb,
            SCHEMA,
            "SET binlog_row_image = MINIMAL; UPDATE t SET n = 2; SET binlog_row_image = FULL",
        ),
        (Engine::Mysql, cascading, "DELETE FROM parent; INSERT INTO parent VALUES (1)"),
    ] {
        assert_stalls_until_a_gap(&from_mysql(engine, schema, LOG), write, "ChangeNotLogged");
    }
}

#[test]
fn an_xa_transaction_is_recorded_when_it_commits_or_stalls_if_it_is_too_large() {
    for engine in FLAVOURS {
        let pair = from_mysql(engine, "CREATE TABLE t (id int PRIMARY KEY, body text)", LOG);
        let xa = |rows: &str, verdict: &str| {
            let id = format!("'{}'", pair.source.name);
            format!(
                "XA START {id}; INSERT INTO t {rows}; XA END {id}; XA PREPARE {id}; XA {verdict} {id}"
            )
        };
        pair.sync();
        pair.source
            .run(&[xa("VALUES (5, '')", "ROLLBACK"), xa("VALUES (6, '')", "COMMIT")].join(";"));
        pair.sync();
        assert_eq!(pair.target.value("DELETE FROM log RETURNING key"), r#"{"id": 6}"#);
        let large = format!("SELECT n, repeat('x', 60000) FROM {}", pair.source.series(10, 99));
        assert_stalls_until_a_gap(&pair, &xa(&large, "COMMIT"), "ChangeNotLogged");
    }
}

#[test]
fn a_backlog_is_not_read_with_other_labels() {
    for engine in FLAVOURS {
        let pair = from_mysql(
            engine,
            "CREATE TABLE t (id int PRIMARY KEY, s set('x'), e enum('new', 'paid'))",
            LOG,
        );
        let write = "UPDATE t SET e = 'paid'; ALTER TABLE t MODIFY e enum('draft', 'new', 'paid')";
        assert_stalls_until_a_gap(&pair, write, "ChangeNotLogged");
    }
}

#[test]
fn what_came_and_went_unseen_leaves_a_gap() {
    let schema = "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
                  CREATE TABLE t (id int PRIMARY KEY, CONSTRAINT up FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
                  INSERT INTO t VALUES (1)";
    let pair = from_mysql(Engine::Mysql, schema, LOG);
    pair.sync();
    pair.source.run("DELETE FROM parent; ALTER TABLE t DROP FOREIGN KEY up");
    pair.sync();
    assert_eq!(actions(&pair), "gap");
    pair.target.run("DROP TABLE log");
    pair.sync();
    assert_eq!(actions(&pair), "gap");

    let partition = |name, id| {
        format!(
            "CREATE TABLE {name} PARTITION OF t FOR VALUES IN ({id}); ALTER TABLE {name} REPLICA IDENTITY FULL"
        )
    };
    let pair = Pair::new(&format!("{SCHEMA} PARTITION BY LIST (id); {}", partition("one", 1)), LOG);
    pair.sync();
    pair.source.run(&format!(
        "{}; INSERT INTO t VALUES (2); ALTER TABLE t DETACH PARTITION two",
        partition("two", 2)
    ));
    pair.sync();
    assert_eq!(actions(&pair), "gap");

    pair.target.run("DROP TABLE log");
    pair.sync();
    assert_eq!(actions(&pair), "gap");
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
