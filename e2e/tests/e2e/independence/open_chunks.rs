//! A chunk that is still open holds up only the changes to its own table.

use penstock_e2e::{Pair, Store, await_that};

use super::{assert_others_flow, fill};

const IS_WAITING: &str = "count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'";

/// The next worker adds `t`, into a table that is already there.
fn pair() -> Pair<'static> {
    let pair = Pair::new("", "tables: [{name: other}]");
    fill(&pair.source);
    pair.source.run("ALTER TABLE t ALTER name TYPE text");
    pair.sync();
    pair.target.run("CREATE TABLE t (id int PRIMARY KEY, n int, name text)");
    pair.edit("{name: other}", "{name: other}, {name: t}");
    pair
}

/// The chunk has read the source's rows by the time that it waits for this one.
const BLOCK_CHUNK: &str = "BEGIN; INSERT INTO t (id) VALUES (200)";

#[test]
fn a_change_that_an_open_chunk_has_missed_arrives_later_even_after_a_kill() {
    for is_killed in [false, true] {
        let pair = pair();
        let blocker = pair.target.another();
        blocker.run(BLOCK_CHUNK);
        let worker = pair.start();
        await_that("the chunk to wait", || pair.target.holds(IS_WAITING));

        pair.source.run("UPDATE t SET n = 0 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET id = 900 WHERE id = 3");
        assert_others_flow(&pair);
        assert!(pair.target.holds(IS_WAITING));
        assert_eq!(pair.cursors()["t"]["deferred"]["keys"].as_array().unwrap().len(), 4);
        let _worker = if is_killed {
            worker.kill();
            blocker.run("ROLLBACK");
            pair.start()
        } else {
            blocker.run("ROLLBACK");
            worker
        };
        pair.await_mirrored("t");
        await_that("the table to be synced", || pair.is_synced());
    }
}

#[test]
fn missed_changes_that_are_too_large_to_keep_arrive_as_well_as_those_after_them() {
    let pair = pair();
    let blocker = pair.target.another();
    blocker.run(BLOCK_CHUNK);
    let _worker = pair.start();
    await_that("the chunk to wait", || pair.target.holds(IS_WAITING));

    for id in 1..=10 {
        pair.source.run(&format!("UPDATE t SET name = repeat('x', 500000) WHERE id = {id}"));
    }
    pair.source.run("UPDATE t SET n = 0 WHERE id = 11");
    assert_others_flow(&pair);
    assert!(pair.target.holds(IS_WAITING));
    blocker.run("ROLLBACK");
    await_that("the table to be synced", || pair.is_synced());
    pair.await_mirrored("t");
}
