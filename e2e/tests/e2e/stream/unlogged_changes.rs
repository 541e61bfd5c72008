//! Changes that leave no rows in the source's log, such as a truncation on either side.

use penstock_e2e::{Pair, Store, await_that, await_value};

use crate::support::{AnyPair, MYSQL_ENGINES, TABLE_T, from_mysql};

for_each_engine!([a_busy_target_table_that_is_truncated_is_copied_again,]);

#[test]
fn a_truncate_is_followed_however_its_table_is_named() {
    for engine in MYSQL_ENGINES {
        let names = ["2024events", "1ex", "0xg", "a$b", "é世"];
        let pair = from_mysql(engine, "", "tables: [{name: '*'}]");
        names.iter().for_each(|name| {
            pair.source.run(&format!(
                "CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)"
            ))
        });
        pair.sync();
        pair.source.run(&format!(
            r#"TRUNCATE 2024events; TRUNCATE TABLE {}.1ex; /*!50100TRUNCATE 0xg*/; SET sql_mode = 'ANSI_QUOTES'; TRUNCATE "a$b"; TRUNCATE é世#"#,
            pair.source.name
        ));
        pair.sync();
        for name in names {
            assert_eq!(pair.target.value(&format!(r#"SELECT id FROM "{name}""#)), "", "{name}");
        }
    }
}

#[test]
fn a_statement_that_changes_rows_without_logging_them_causes_a_resync() {
    for engine in MYSQL_ENGINES {
        let schema = "
            CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY LIST (id) (PARTITION a VALUES IN (1, 2), PARTITION b VALUES IN (3, 4));
            INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0); CREATE VIEW v AS SELECT * FROM t; CREATE TABLE u (id int);
            CREATE TRIGGER bump AFTER INSERT ON u FOR EACH ROW UPDATE t SET n = n + 1;
            CREATE FUNCTION f() RETURNS int DETERMINISTIC BEGIN UPDATE t SET n = n + 1; RETURN 1; END;
            CREATE TABLE ranges (id int PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (5), PARTITION b VALUES LESS THAN MAXVALUE)";
        let pair = from_mysql(engine, schema, "tables: [{name: t}, {name: ranges}]");
        pair.sync();
        pair.source.run("ALTER TABLE ranges REORGANIZE PARTITION a, b INTO (PARTITION a VALUES LESS THAN (9), PARTITION b VALUES LESS THAN MAXVALUE)");
        assert!(!pair.sync().read_a_table());

        let as_statement =
            |sql| format!("SET binlog_format = STATEMENT; {sql}; SET binlog_format = ROW");
        for sql in [
            "ALTER TABLE t REORGANIZE PARTITION a INTO (PARTITION a VALUES IN (1))".into(),
            r"SET sql_mode = 'NO_BACKSLASH_ESCAPES'; ALTER TABLE t COMMENT '\', MODIFY n tinyint, COMMENT '\'; SET sql_mode = ''".into(),
            as_statement("UPDATE v SET n = n + 1"),
            as_statement("INSERT INTO u VALUES (1)"),
            as_statement("DO f()"),
            "ALTER TABLE t REMOVE PARTITIONING; ALTER TABLE t COMMENT 'x' ENGINE = MEMORY; ALTER TABLE t ENGINE = InnoDB".into(),
        ] {
            pair.source.run(&sql);
            assert!(pair.sync().read_a_table());
            pair.difference("t", "id, n", "true").unwrap();
        }
    }
}

fn a_busy_target_table_that_is_truncated_is_copied_again(pair: AnyPair) {
    let rows = pair.source.series(1, 20_000);
    pair.source
        .run(&format!("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT n FROM {rows}"));
    let worker = pair.streaming();
    let mut next = 20_001..;
    let mut write = || pair.source.run(&format!("INSERT INTO t VALUES ({})", next.next().unwrap()));
    pair.target.run("TRUNCATE t; INSERT INTO t VALUES (1)");
    await_that("the rows to be back", || {
        write();
        pair.target.holds("count(*) > 20000 FROM t")
    });
    await_value("the table", || pair.difference("t", "id", "true"));
    await_that("the resync", || pair.is_synced());

    // What the pipeline deletes itself is no loss.
    pair.source.run("DELETE FROM t WHERE id > 10");
    await_value("the deletes", || pair.difference("t", "id", "true"));
    worker.kill();
    assert!(!pair.sync().read_a_table());
}

#[test]
fn a_truncated_target_partition_is_copied_again_and_a_new_or_dropped_one_is_not() {
    let pair =
        Pair::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)", TABLE_T);
    let partition = |id| format!("CREATE TABLE t{id} PARTITION OF t FOR VALUES IN ({id})");
    pair.target.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); {}; {}",
        partition(1),
        partition(2)
    ));
    pair.sync();
    pair.target.run(&partition(3));
    assert!(!pair.sync().read_a_table());
    pair.target.run("TRUNCATE t2");
    pair.sync();
    pair.assert_mirrored("t");
    pair.target.run("DROP TABLE t1");
    assert!(!pair.sync().read_a_table());
}
