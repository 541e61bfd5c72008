//! A crash of a PostgreSQL target may undo the commits that did not wait for its disk.

use penstock_e2e::{Pair, Restart, Server, Stop, Store, await_that};

#[test]
fn a_crash_of_the_target_takes_back_no_history_row_and_nothing_that_was_acknowledged() {
    let target = Server::start("wal_writer_delay = 10s\nautovacuum = off");
    let schema = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE recorded (id int PRIMARY KEY);
                  ALTER TABLE recorded REPLICA IDENTITY FULL";
    let spec = "tables: [{name: t}, {name: recorded, target: log, history: {}}]";
    let mut pair = Pair::on(Server::shared_source(), &target, schema, spec);
    pair.sync();
    let mut id = 0;
    let mut write_and_crash = |pair: &mut Pair, table: &str, copy: &str| {
        let worker = pair.streaming();
        // The second row is not part of the backlog that the run began with.
        for _ in 0..2 {
            id += 1;
            pair.source.run(&format!("INSERT INTO {table} VALUES ({id})"));
            let rows = pair.source.number(&format!("SELECT count(*) FROM {table}"));
            await_that("the row", || pair.target.holds(&format!("count(*) = {rows} FROM {copy}")));
        }
        worker.kill();
        target.restart(Stop::Crash, &|_| {});
        pair.target.reconnect();
        let stored =
            pair.target.value("SELECT split_part(position, ':', 3) FROM _penstock_pipelines");
        let state = std::fs::read(pair.path(".penstock/test/state.json")).unwrap();
        let state: serde_json::Value = serde_json::from_slice(&state).unwrap();
        assert!(state["cursors"]["commits"].as_i64().unwrap() <= pair.commits());
        assert!(pair.source.holds(&format!(
            "confirmed_flush_lsn <= '{stored}' FROM pg_replication_slots WHERE database = current_database()"
        )));
        let count =
            |store: &dyn Store, table| store.number(&format!("SELECT count(*) FROM {table}"));
        count(&pair.source, table) - count(&pair.target, copy)
    };

    assert_eq!(write_and_crash(&mut pair, "recorded", "log"), 0);
    await_that("a crash to undo a commit", || write_and_crash(&mut pair, "t", "t") > 0);
    assert!(!pair.sync().read_a_table());
    pair.assert_mirrored("t");
    assert_eq!(pair.target.number("SELECT count(*) FROM log"), 2);
}
