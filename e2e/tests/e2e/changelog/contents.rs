//! What the log has, and what must never enter it.

use std::collections::BTreeMap;

use penstock_e2e::{Engine, Link, Pair, Store, await_that};
use serde_json::Value;

use crate::support::chat::{self, Writer};
use crate::support::{LARGE_TEXT, seeds};

const LOG: &str = "changelog: {table: changes}";

fn objects(target: &dyn Store, query: &str) -> Vec<Value> {
    let rows = target.try_rows(&format!("SELECT to_jsonb(r) FROM ({query}) AS r")).unwrap();
    rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect()
}

fn head(target: &dyn Store) -> i64 {
    target.number("SELECT max(seq) FROM changes")
}

/// The rows of a table, by the text of their keys.
fn read(target: &dyn Store, table: &str, key: &str) -> BTreeMap<String, Value> {
    let rows = objects(target, &format!("TABLE {table}"));
    rows.into_iter().map(|row| (row[key].to_string(), row)).collect()
}

/// Applies the log after `seq`, and asserts that each of its rows follows exactly from the ones before.
fn replay(
    target: &dyn Store,
    table: &str,
    key: &str,
    seq: i64,
    rows: &mut BTreeMap<String, Value>,
) {
    let query = format!(
        "SELECT * FROM changes WHERE seq > {seq} AND source_table = 'public.{table}' AND action <> 'status' ORDER BY seq"
    );
    for entry in objects(target, &query) {
        let (id, record) = (entry["key"][key].to_string(), entry["record"].clone());
        match entry["action"].as_str().unwrap() {
            "insert" => assert_eq!(rows.insert(id, record), None, "{entry}"),
            "delete" => assert_eq!(rows.remove(&id), Some(record), "{entry}"),
            "update" => {
                let old = rows.insert(id, record.clone()).unwrap();
                let mut changed = old.as_object().unwrap().clone();
                changed.retain(|column, value| record[column] != *value);
                assert!(!changed.is_empty(), "{entry}");
                assert_eq!(entry["changes"], Value::from(changed), "{entry}");
            }
            _ => panic!("{entry}"),
        }
    }
}

#[test]
fn replaying_the_log_gives_the_tables_through_kills_and_sweeps() {
    for engine in [Engine::Postgres, Engine::Mysql] {
        let spec = chat::pipeline_spec() + ", copy: {chunkRows: 7}";
        let pair = Link::join(engine.source(), Engine::Postgres.target(), chat::SCHEMA, &spec);
        pair.sync();
        let tables = [("messages", "id"), ("totals", "room_id")];
        let start = head(&pair.target);
        let mut copies = tables.map(|(table, key)| read(&pair.target, table, key));
        for seed in seeds(&pair) {
            let mut writer = Writer::new(seed);
            for filter in ["id > 0", "id > 0", "likes % 3 > 0", "likes % 3 > 0", "id % 2 = 0"] {
                pair.set_spec(
                    &spec.replace("name: messages", &format!("name: messages, where: '{filter}'")),
                );
                let worker = pair.start();
                let enough = pair.commits() + 25;
                await_that("some commits", || {
                    (0..4).for_each(|_| writer.write(&pair.source));
                    pair.commits() > enough
                });
                worker.kill();
            }
        }
        pair.sync();
        pair.difference("messages", "id, room_id, likes, md5(body)", "id % 2 = 0").unwrap();
        for ((table, key), rows) in tables.into_iter().zip(&mut copies) {
            replay(&pair.target, table, key, start, rows);
            assert_eq!(*rows, read(&pair.target, table, key));
        }
        assert!(head(&pair.target) > start + 100);
        assert!(pair.target.holds("count(*) = max(seq) - min(seq) + 1 FROM changes"));
    }
}

#[test]
fn a_commit_is_logged_as_its_net_changes() {
    let pair = Pair::new(
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY, n numeric, body text); INSERT INTO t VALUES (1, 1, {LARGE_TEXT}), (2, 2, 'b'), (3, 3, 'c')"
        ),
        &format!("tables: [{{name: t, target: u}}], {LOG}"),
    );
    pair.sync();
    assert_eq!(
        pair.target.value("SELECT action FROM changes ORDER BY seq DESC LIMIT 1"),
        "snapshot"
    );
    assert!(pair.target.holds("count(key) = 0 FROM changes"), "the first copy is not logged");
    let logged = |sql: &str| {
        let start = head(&pair.target);
        pair.source.run(sql);
        pair.sync();
        assert!(pair.target.holds(&format!(
            "bool_and(transaction_id::bigint = {start} + 1) FROM changes WHERE seq > {start}"
        )));
        pair.target.value(&format!(
            "SELECT source_table, action, key, record -> 'n', length(record ->> 'body') > 1, changes FROM changes WHERE seq > {start} AND action <> 'status' ORDER BY key NULLS FIRST"
        ))
    };
    assert_eq!(
        logged(
            "UPDATE t SET n = 5 WHERE id = 1; UPDATE t SET n = 1.0 WHERE id = 1; UPDATE t SET n = n WHERE id = 2;
             INSERT INTO t VALUES (9); DELETE FROM t WHERE id = 9; UPDATE t SET id = 4 WHERE id = 3"
        ),
        r#"public.u|update|{"id": 1}|1.0|t|{"n": 1} public.u|delete|{"id": 3}|3|f|NULL public.u|insert|{"id": 4}|3|f|NULL"#
    );
    assert_eq!(
        logged("TRUNCATE t; INSERT INTO t VALUES (2, 2, 'b')"),
        r#"public.u|truncate|NULL|NULL|NULL|NULL public.u|insert|{"id": 2}|2|f|NULL"#
    );
}

#[test]
fn what_a_new_mask_or_exclusion_removes_never_enters_the_log() {
    let spec = |table: &str| {
        format!(
            "tables: [{{name: t, {table}}}], views: [{{name: v, query: 'SELECT id, max(email) AS email FROM t GROUP BY id'}}], copy: {{chunkRows: 20}}, {LOG}"
        )
    };
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int, email text, card text);
         INSERT INTO t SELECT n, 0, 'hush' || n, 'hush' FROM generate_series(1, 300) AS n",
        &spec(""),
    );
    pair.sync();
    let start = head(&pair.target);
    pair.source.run("UPDATE t SET n = 1; DELETE FROM t WHERE id > 290");
    pair.set_spec(&spec("excludeColumns: [card], columns: [{name: email, mask: Nullify}]"));
    pair.sync();
    pair.source.run("UPDATE t SET n = 2 WHERE id = 1");
    pair.sync();
    assert_eq!(pair.target.value("SELECT action FROM changes c WHERE c::text LIKE '%hush%'"), "");
    let actions = |table: &str| {
        pair.target.value(&format!("SELECT action FROM changes WHERE seq > {start} AND source_table = 'public.{table}' AND action <> 'status' ORDER BY seq"))
    };
    assert_eq!([actions("t"), actions("v")], ["pause snapshot update", "pause snapshot"]);
}

#[test]
fn a_view_without_a_key_numbers_the_copies_of_a_row() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 7)",
        "tables: [{name: t}], views: [{name: v, query: SELECT n FROM t}], changelog: {table: changes, tables: [v]}",
    );
    for sql in ["SELECT", "INSERT INTO t VALUES (2, 7)", "UPDATE t SET n = NULL WHERE id = 1"] {
        pair.source.run(sql);
        pair.sync();
    }
    assert_eq!(
        pair.target.value("SELECT action, key FROM changes WHERE key IS NOT NULL ORDER BY transaction_id::bigint, action"),
        r#"insert|{"n": 7, "_penstock_copy": 2} delete|{"n": 7, "_penstock_copy": 2} insert|{"n": null, "_penstock_copy": 1}"#
    );
}

#[test]
fn a_transaction_whose_keys_do_not_fit_in_memory_is_logged_whole() {
    let pair = Pair::new(
        "CREATE TABLE t (id text PRIMARY KEY, n int); INSERT INTO t VALUES ('first', 0)",
        &format!("tables: [{{name: t}}], {LOG}"),
    );
    pair.sync();
    pair.source.run("INSERT INTO t SELECT n || repeat('k', 1500), 0 FROM generate_series(1, 13000) AS n; UPDATE t SET n = 1");
    pair.sync();
    assert_eq!(
        pair.target.value("SELECT action, count(*), count(DISTINCT transaction_id), min(record ->> 'n') FROM changes WHERE key IS NOT NULL GROUP BY 1 ORDER BY 1"),
        "insert|13000|1|1 update|1|1|1"
    );
}
