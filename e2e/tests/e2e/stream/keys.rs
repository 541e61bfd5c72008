//! Tables with no primary key, and columns whose values the server generates.

use penstock_e2e::{Engine, Pair, Store, await_that, await_value};

use crate::support::{AnyPair, LARGE_TEXT, TABLE_T};

for_each_pairing!(
    with_mysql,
    [a_table_without_a_key_keeps_its_duplicates_through_writes_and_kills,]
);

for_each_engine!([
    a_unique_index_serves_as_the_key,
    generated_and_identity_columns_end_with_the_sources_values,
]);

fn a_table_without_a_key_keeps_its_duplicates_through_writes_and_kills(pair: AnyPair) {
    let rows = pair.source.series(1, 20_000);
    pair.source.run(&format!(
        "CREATE TABLE t (a int, b varchar(9), hidden int);
         INSERT INTO t SELECT nullif(n % 900, 0), CASE n % 4 WHEN 0 THEN 'x' WHEN 1 THEN 'X' WHEN 2 THEN 'x ' END, n FROM {rows}"
    ));
    pair.set_spec("tables: [{name: t, where: 'hidden % 5 > 0', excludeColumns: [hidden]}]");
    pair.assert_stalls(&[
        "NoUsableKey",
        pair.source.dialect("REPLICA IDENTITY FULL", "GRANT LOCK TABLES"),
    ]);
    pair.source.log_whole_rows("t");

    let mut random = fastrand::Rng::with_seed(3);
    let mut write = || {
        let (a, hidden) = (random.u32(..900), random.u32(..20_000));
        pair.source.run(&match random.u32(..4) {
            0 => format!("INSERT INTO t VALUES ({a}, 'x', 1), ({a}, 'x', 1), (NULL, NULL, 2)"),
            1 => format!("DELETE FROM t WHERE hidden = {hidden}"),
            2 => format!("UPDATE t SET hidden = hidden + 1 WHERE a = {a}"),
            _ => format!("UPDATE t SET a = {a}, b = 'X' WHERE hidden = {hidden}"),
        });
    };
    // The first kills come during the copy, and the last after it.
    for writes in [0, 3, 10, 60] {
        let worker = pair.start();
        await_that("the stream", || {
            write();
            worker.log().contains("streaming")
        });
        (0..writes).for_each(|_| write());
        worker.kill();
    }
    pair.sync();
    pair.difference("t", "a, b, '.'", "hidden % 5 > 0").unwrap();
    pair.penstock("verify").finish().expect(0, &["matches"]);

    pair.target.run("INSERT INTO t SELECT * FROM t LIMIT 2");
    pair.penstock("verify").finish().expect(1, &["at least 2"]);
    pair.edit("% 5", "% 7");
    pair.sync();
    pair.difference("t", "a, b, '.'", "hidden % 7 > 0").unwrap();
}

#[test]
fn rows_without_a_key_are_told_apart_by_values_that_have_no_equality() {
    let schema = format!(
        "CREATE TABLE t (j json, p point, n numeric, body text);
         INSERT INTO t SELECT '[]', '(1,2)', n, {LARGE_TEXT} FROM unnest('{{1.0, 1.00, 1.00}}'::numeric[]) AS n"
    );
    let pair = Pair::new(&schema, TABLE_T);
    pair.source.log_whole_rows("t");
    let _worker = pair.streaming();
    for sql in [
        "UPDATE t SET p = '(3,4)' WHERE ctid = (SELECT max(ctid) FROM t)",
        "DELETE FROM t WHERE n::text = '1.00'",
        "TRUNCATE t; INSERT INTO t DEFAULT VALUES",
    ] {
        pair.source.run(sql);
        pair.await_mirrored("t");
    }
}

fn a_unique_index_serves_as_the_key(pair: AnyPair) {
    pair.source.run(
        "CREATE TABLE t (loose int UNIQUE, code varchar(9) NOT NULL UNIQUE, n int); INSERT INTO t VALUES (NULL, 'a', 1), (NULL, 'b', 2)",
    );
    if pair.source.engine() == Engine::Postgres {
        pair.source.run(pair.assert_stalls(&["NoUsableKey", "USING INDEX"]).fix());
    }
    pair.sync();
    pair.source.run("UPDATE t SET code = 'c' WHERE n = 1; DELETE FROM t WHERE n = 2");
    pair.sync();
    assert_eq!(pair.target.value("SELECT code, n FROM t"), "c|1");
    assert!(pair.target.try_rows("INSERT INTO t (code) VALUES ('c')").is_err());
}

fn generated_and_identity_columns_end_with_the_sources_values(pair: AnyPair) {
    let create = |store: &dyn Store, table: &str| {
        let counted = store.dialect("GENERATED ALWAYS AS IDENTITY", "AUTO_INCREMENT");
        store.run(&format!(
            "CREATE TABLE {table} (id int {counted} PRIMARY KEY, n int,
                 twice int GENERATED ALWAYS AS (n * 2) STORED, thrice int GENERATED ALWAYS AS (n * 3) VIRTUAL)"
        ));
    };
    create(&pair.source, "t");
    create(&pair.target, "generating");
    pair.source.run("INSERT INTO t (n) VALUES (1), (2), (3); DELETE FROM t WHERE n = 1");
    pair.set_spec("tables: [{name: t}, {name: t, target: generating}]");
    let _worker = pair.streaming();
    pair.source.run("INSERT INTO t (n) VALUES (4); UPDATE t SET n = 10 WHERE id = 2");
    for table in ["t", "generating"] {
        await_value(table, || {
            let rows =
                pair.target.value(&format!("SELECT id, twice, thrice FROM {table} ORDER BY id"));
            (rows == "2|20|30 3|6|9 4|8|12").then_some(()).ok_or(rows)
        });
    }
    pair.penstock("verify").finish().expect(0, &["matches"]);
}

#[test]
fn a_not_null_that_was_never_validated_makes_no_key() {
    let schema =
        "CREATE TABLE t (id int UNIQUE, n int); INSERT INTO t VALUES (1, 1), (NULL, 2), (NULL, 3);
                  ALTER TABLE t ADD NOT NULL id NOT VALID, REPLICA IDENTITY FULL";
    let pair = Pair::new(schema, "tables: [{name: t}], copy: {chunkRows: 1}");
    pair.sync();
    pair.assert_mirrored("t");
}
