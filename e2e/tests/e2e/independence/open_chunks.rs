//! A chunk that is still open holds up only the changes to its own table.

use penstock_e2e::{Pair, Store, await_that};

use super::{assert_others_flow, fill};

#[test]
fn a_change_that_an_open_chunk_has_missed_arrives_later_even_after_a_kill() {
    for is_killed in [false, true] {
        let pair = Pair::new("", "tables: [{name: other}]");
        fill(&pair.source);
        pair.sync();
        pair.target.run("CREATE TABLE t (id int PRIMARY KEY, n int, name varchar(20))");
        // The chunk has read the source's rows by the time that it waits for this one.
        let blocker = pair.target.another();
        blocker.run("BEGIN; INSERT INTO t (id) VALUES (200)");
        pair.edit("{name: other}", "{name: other}, {name: t}");
        let worker = pair.start();
        let is_waiting = "count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'";
        await_that("the chunk to wait", || pair.target.holds(is_waiting));

        pair.source.run("UPDATE t SET n = 0 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET id = 900 WHERE id = 3");
        assert_others_flow(&pair);
        assert!(pair.target.holds(is_waiting));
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
