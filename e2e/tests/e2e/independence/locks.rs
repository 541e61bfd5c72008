//! A table that another session has locked waits alone.

use penstock_e2e::{Pair, Store};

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
    if pair.target.engine() == penstock_e2e::Engine::Postgres {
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
