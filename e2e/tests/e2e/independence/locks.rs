//! A table that another session has locked waits alone.

use std::thread;
use std::time::Duration;

use penstock_e2e::{Engine, Pair, Store};

use super::*;
use crate::support::AnyPair;

for_each_engine!([
    a_long_reader_on_the_target_delays_only_the_change_of_its_table,
    a_source_table_that_is_locked_when_it_is_added_waits_alone,
]);

fn a_long_reader_on_the_target_delays_only_the_change_of_its_table(pair: AnyPair) {
    fill(&pair.source);
    pair.set_spec("tables: [{name: t}, {name: other}]");
    let worker = pair.streaming();
    mark(&pair.target, "t");
    let reader = pair.target.another();
    reader.run("BEGIN; SELECT count(*) FROM t");
    pair.source
        .run("ALTER TABLE t ADD level int DEFAULT 5; UPDATE t SET level = id WHERE id > 100");
    let message = await_phase(&pair, "t", "Waiting");
    assert!(message.contains("has a lock on the table"), "{message}");
    if pair.target.engine() == Engine::Postgres {
        assert!(
            message.contains(&format!("pid {}", reader.value("SELECT pg_backend_pid()"))),
            "{message}"
        );
    }
    assert_others_flow(&pair);
    assert_eq!(pair.target.number("SELECT count(*) FROM t"), 200);
    assert_ne!(pair.cursors()["t"]["sweep"]["phase"], "synced");
    pair.penstock("check").finish().expect(0, &["TableStopped", "has a lock on the table"]);
    pair.penstock("verify").finish().expect(1, &["other matches", "t was not compared"]);

    // The keys of the changed rows are in the checkpoint, so a successor needs no resync either.
    worker.kill();
    let worker = pair.start();
    pair.source.run("DELETE FROM t WHERE id > 190");
    assert_others_flow(&pair);
    reader.run("COMMIT");
    await_followed(&pair, "t");
    assert_never_reconnected(worker, &[]);
}

fn a_source_table_that_is_locked_when_it_is_added_waits_alone(pair: AnyPair) {
    fill(&pair.source);
    pair.set_spec("tables: [{name: other}]");
    pair.sync();
    let locker = pair.source.another();
    locker
        .run(locker.dialect("BEGIN; LOCK t IN SHARE UPDATE EXCLUSIVE MODE", "LOCK TABLES t WRITE"));
    pair.set_spec("tables: [{name: t}, {name: other}]");
    let worker = pair.start();
    await_phase(&pair, "t", "Waiting");
    assert_others_flow(&pair);
    locker.run(locker.dialect("COMMIT", "UNLOCK TABLES"));
    await_phase(&pair, "t", "Synced");
    pair.difference("t", "id, n, name", "true").unwrap();
    assert_never_reconnected(worker, &["is being replicated again"]);
}

#[test]
fn more_keys_than_a_cursor_stores_are_kept_in_memory_and_a_successor_resyncs() {
    let schema =
        "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE other (id int PRIMARY KEY);
                  INSERT INTO t SELECT n, n FROM generate_series(1, 5000) AS n";
    let pair = Pair::new(schema, "tables: [{name: t}, {name: other}]");
    let worker = pair.streaming();
    mark(&pair.target, "t");
    let reader = pair.target.another();
    let change_under_lock = |column: &str| {
        reader.run("BEGIN; SELECT count(*) FROM t");
        pair.source.run(&format!(
            "ALTER TABLE t ADD {column} int; UPDATE t SET {column} = id WHERE id > 100"
        ));
        assert_others_flow(&pair);
        assert_eq!(pair.cursors()["t"]["deferred"]["hasMoreKeys"], true);
    };
    change_under_lock("a");
    reader.run("COMMIT");
    await_followed(&pair, "t");

    change_under_lock("b");
    worker.kill();
    reader.run("COMMIT");
    pair.sync();
    pair.assert_mirrored("t");
}

/// MariaDB's catalog leaves out a table that DDL has locked, as if the table were gone.
#[test]
fn a_table_that_mariadb_hides_during_ddl_is_neither_retired_nor_read_again() {
    let spec = "tables: [{name: '*'}], excludeTables: [z]";
    let pair = Link::join(Engine::Mariadb.source(), Engine::Mariadb.target(), "", spec);
    fill(&pair.source);
    let worker = pair.streaming();
    mark(&pair.target, "t");
    for (store, column) in [(&pair.source, "a"), (&pair.target, "b")] {
        thread::scope(|scope| {
            let (reader, renamer) = (store.another(), store.another());
            reader.run("CREATE TABLE z (id int PRIMARY KEY); BEGIN; SELECT * FROM z");
            // This locks t, waits for the reader of z, and then fails.
            let rename = "RENAME TABLE absent TO v, t TO u, z TO y";
            scope.spawn(move || renamer.try_rows(rename).unwrap_err());
            // The worker polls the catalogs every five seconds.
            thread::sleep(Duration::from_secs(7));
            pair.source.run(&format!(
                "ALTER TABLE other ADD {column} int; INSERT INTO other (id, {column}) SELECT count(*), 1 FROM other"
            ));
            await_value("the other table", || {
                pair.difference("other", &format!("id, {column}"), "true")
            });
            reader.run("COMMIT");
        });
    }
    pair.source.run("UPDATE t SET n = 0 WHERE id > 100");
    await_followed(&pair, "t");
    assert!(!worker.log().contains("is gone"), "{}", worker.log());
    assert_never_reconnected(worker, &[]);
}
