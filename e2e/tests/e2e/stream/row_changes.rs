//! Streaming from PostgreSQL: each kind of row change, and when the replication slot advances.

use std::thread::sleep;
use std::time::Duration;

use penstock_e2e::{Pair, Server, Store, await_that};

use crate::support::{LARGE_TEXT, TABLE_T};

#[test]
fn inserts_updates_deletes_and_key_changes_arrive() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'copied')",
        TABLE_T,
    );
    let worker = pair.streaming();
    for sql in [
        "INSERT INTO t VALUES (2, 'b'), (3, NULL), (4, '')",
        "UPDATE t SET v = 'changed' WHERE id <= 2",
        "UPDATE t SET id = 10 WHERE id = 1",
        "UPDATE t SET id = 0 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 3; UPDATE t SET id = 3 WHERE id = 0",
        "DELETE FROM t WHERE id = 4; INSERT INTO t VALUES (4, 'again'), (5, 'brief'); DELETE FROM t WHERE id = 5",
        "INSERT INTO t VALUES (6, 'before'); TRUNCATE t; INSERT INTO t VALUES (7, 'after')",
    ] {
        pair.source.run(sql);
        pair.await_mirrored("t");
    }
    assert_eq!(pair.target.value("SELECT t::text FROM t"), "(7,after)");
    worker.terminate().expect(0, &[]);
}

#[test]
fn a_large_value_survives_updates_that_do_not_send_it() {
    for identity in ["DEFAULT", "FULL"] {
        let schema = format!(
            "CREATE TABLE t (id int PRIMARY KEY, n int, a text, b text); ALTER TABLE t REPLICA IDENTITY {identity};
             INSERT INTO t SELECT id, 0, {LARGE_TEXT}, {LARGE_TEXT} FROM generate_series(1, 5) AS id"
        );
        let pair = Pair::new(&schema, TABLE_T);
        pair.sync();
        pair.source.run(&format!(
            "UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET a = NULL WHERE id = 2; UPDATE t SET id = 30 WHERE id = 3;
             UPDATE t SET b = {LARGE_TEXT} WHERE id = 4; UPDATE t SET n = 2 WHERE id = 4;
             UPDATE t SET id = 50 WHERE id = 5; UPDATE t SET id = 5 WHERE id = 50"
        ));
        pair.sync();
        pair.assert_mirrored("t");
    }
}

#[test]
fn a_key_that_is_stored_out_of_line_is_taken_from_the_old_row() {
    let schema = format!(
        "CREATE TABLE t (id text PRIMARY KEY, n int); ALTER TABLE t ALTER id SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (left({LARGE_TEXT}, 2500), 0)"
    );
    let pair = Pair::new(&schema, TABLE_T);
    pair.sync();
    pair.source.run("UPDATE t SET n = 1");
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn a_partitioned_table_arrives_as_one_whatever_its_partitions_look_like() {
    let schema = format!(
        "CREATE TABLE t (id int, zone int, v text, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
         CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
         CREATE TABLE t2 (v text, dropped int, zone int NOT NULL, id int NOT NULL) PARTITION BY HASH (id);
         ALTER TABLE t2 DROP dropped;
         CREATE TABLE t2a PARTITION OF t2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2); ALTER TABLE t REPLICA IDENTITY FULL;
         INSERT INTO t SELECT id, id % 2 + 1, {LARGE_TEXT} FROM generate_series(1, 20) AS id"
    );
    let pair = Pair::new(&schema, "tables: [{name: t}], copy: {chunkRows: 7}");
    if pair.source.server.major == 12 {
        // This version cannot name a partitioned table in a publication.
        pair.source.admin().run("CREATE PUBLICATION everything FOR ALL TABLES");
        pair.edit("source: {", "source: {publication: everything, ");
    }
    let _worker = pair.streaming();
    for sql in [
        "INSERT INTO t2 VALUES ('direct', 2, 100); UPDATE t SET zone = 3 - zone WHERE id < 6",
        "UPDATE t SET id = id + 1000 WHERE id > 15; DELETE FROM t WHERE id IN (7, 8)",
        "TRUNCATE t; INSERT INTO t VALUES (1, 2, 'after')",
    ] {
        pair.source.run(sql);
        pair.await_mirrored("t");
    }
}

#[test]
fn the_children_of_an_inherited_table_are_left_out() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE keyless () INHERITS (t);
                  INSERT INTO t VALUES (1); INSERT INTO keyless VALUES (2)";
    let pair = Pair::new(schema, TABLE_T);
    pair.sync();
    pair.source.run("UPDATE t SET id = id + 10");
    pair.sync();
    assert_eq!(pair.target.value("TABLE t"), "11");
}

#[test]
fn a_replica_identity_index_serves_as_the_key() {
    let schema = "CREATE TABLE t (code text NOT NULL, v int); CREATE UNIQUE INDEX code ON t (code) INCLUDE (v);
                  ALTER TABLE t REPLICA IDENTITY USING INDEX code; INSERT INTO t VALUES ('a', 1), ('b', 2)";
    let pair = Pair::new(schema, TABLE_T);
    pair.sync();
    pair.source.run("UPDATE t SET code = 'c' WHERE v = 1; UPDATE t SET v = 3 WHERE code = 'b'");
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn generated_columns_arrive_with_the_values_of_the_source() {
    let schema = "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int,
                      stored int GENERATED ALWAYS AS (n * 2) STORED, virtual int GENERATED ALWAYS AS (n * 3) VIRTUAL);
                  CREATE TABLE full_rows (id int PRIMARY KEY, stored int GENERATED ALWAYS AS (id * 2) STORED);
                  ALTER TABLE full_rows REPLICA IDENTITY FULL;
                  INSERT INTO t (n) VALUES (1), (2); INSERT INTO full_rows VALUES (1)";
    let computed = if Server::shared_source().major >= 18 { "VIRTUAL" } else { "STORED" };
    let pair =
        Pair::new(&schema.replace("VIRTUAL", computed), "tables: [{name: t}, {name: full_rows}]");
    pair.sync();
    pair.source.run("UPDATE t SET n = 10 WHERE id = 1; INSERT INTO t (n) VALUES (3); UPDATE full_rows SET id = 2");
    pair.sync();
    pair.assert_mirrored("t");
    pair.assert_mirrored("full_rows");
}

#[test]
fn awkward_names_stay_names() {
    let schema = r#"CREATE SCHEMA "My.Schema"; CREATE TABLE "My.Schema"."a""; DROP *" ("select" int PRIMARY KEY, "It's \ é" text, t int, n int);
                    CREATE TABLE excluded (id int PRIMARY KEY); CREATE TABLE "Excluded" (id int PRIMARY KEY, v int);
                    INSERT INTO "My.Schema"."a""; DROP *" VALUES (1, 'x'); INSERT INTO excluded VALUES (1); INSERT INTO "Excluded" VALUES (2)"#;
    let table = r#""My.Schema"."a""; DROP *""#;
    let pair = Pair::new(
        schema,
        &format!(
            r#"tables: [{{name: '{table}', where: '"It''s \ é" <> '''''}}, {{name: excluded}}, {{name: Excluded}}]"#
        ),
    );
    pair.sync();
    pair.source.run(&format!(r#"UPDATE {table} SET "select" = 2; INSERT INTO excluded VALUES (3); UPDATE "Excluded" SET v = 4"#));
    pair.sync();
    [table, "excluded", r#""Excluded""#].into_iter().for_each(|table| pair.assert_mirrored(table));
}

#[test]
fn the_slot_advances_while_only_other_tables_change() {
    let pair =
        Pair::new("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int)", TABLE_T);
    let worker = pair.streaming();
    pair.source.run("INSERT INTO other SELECT generate_series(1, 10000)");
    let head = pair.source.value("SELECT pg_current_wal_lsn()");
    let passed = format!(
        "confirmed_flush_lsn >= '{head}' FROM pg_replication_slots WHERE database = current_database()"
    );
    await_that("the slot to advance", || pair.source.holds(&passed));
    // The checkpoint moved before the slot did, so the advance is not a lost position.
    worker.kill();
    pair.sync();
}

#[test]
fn a_transaction_larger_than_the_queues_appears_whole_and_once_despite_a_kill() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY, v text)", TABLE_T);
    let worker = pair.streaming();
    pair.source.run("INSERT INTO t SELECT id, repeat(md5(id::text), 30) FROM generate_series(1, 60000) AS id; DELETE FROM t WHERE id % 3 = 0");
    await_that("the target to be written", || pair.target.holds("pg_relation_size('t') > 0"));
    worker.kill();

    let _worker = pair.start();
    await_that("the commit", || {
        let count = pair.target.number("SELECT count(*) FROM t");
        assert!(count == 0 || count == 40_000, "{count} rows were visible");
        count > 0
    });
    pair.assert_mirrored("t");
}

#[test]
fn a_blocked_target_keeps_the_slot_from_being_acknowledged() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY)", TABLE_T);
    let worker = pair.streaming();
    let blocker = pair.target.admin();
    blocker.run("BEGIN; LOCK t IN SHARE MODE");
    let before_commit =
        pair.source.value("INSERT INTO t VALUES (1) RETURNING pg_current_wal_insert_lsn()");

    let sender = format!("FROM pg_stat_replication WHERE application_name = '{}'", pair.slot());
    let admin = pair.source.admin();
    await_that("the change to be sent", || {
        admin.holds(&format!("sent_lsn > '{before_commit}' {sender}"))
    });
    await_that("the worker to wait", || {
        blocker.holds("count(*) > 0 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted")
    });
    worker.kill();
    assert!(admin.holds(&format!("confirmed_flush_lsn <= '{before_commit}' FROM pg_replication_slots WHERE database = current_database()")));
    blocker.run("ROLLBACK");
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn rows_that_share_a_log_position_or_precede_the_checkpoint_arrive() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY)", TABLE_T);
    pair.sync();
    let slow = pair.source.admin();
    slow.run("BEGIN; COPY t FROM PROGRAM 'seq 1 500'");
    pair.source.run("INSERT INTO t VALUES (501)");
    pair.sync();
    assert_eq!(pair.target.value("TABLE t"), "501");
    slow.run("COMMIT");
    pair.sync();
    assert_eq!(pair.target.number("SELECT count(*) FROM t"), 501);
}

#[test]
fn a_target_that_is_slower_than_the_senders_timeout_keeps_the_stream() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY, v text)", TABLE_T);
    let _worker = pair.streaming();
    pair.target.run(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(70); RETURN NEW; END';
         CREATE TRIGGER dawdle AFTER INSERT ON t FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION dawdle();
         ALTER TABLE t ENABLE ALWAYS TRIGGER dawdle",
    );
    let sender = "SELECT active_pid FROM pg_replication_slots WHERE database = current_database()";
    let before = pair.source.number(sender);
    // More than the queues hold, so that the worker stops reading.
    pair.source.run(
        "INSERT INTO t SELECT id, repeat(md5(id::text), 30) FROM generate_series(1, 60000) AS id",
    );
    let asleep = "count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    let admin = pair.target.admin();
    await_that("the target to dawdle", || admin.holds(asleep));
    sleep(Duration::from_secs(65));
    pair.await_mirrored("t");
    assert_eq!(pair.source.number(sender), before);
}
