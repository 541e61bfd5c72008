//! Only one worker writes at a time, and `cleanup` removes only the pipeline's own objects.

use penstock_e2e::{Pair, Store, await_that};

use crate::support::TABLE_T;

const SCHEMA: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'first')";
#[test]
fn a_second_owner_can_neither_run_nor_clean_up_while_the_first_lives() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    let worker = pair.streaming();
    for command in ["run", "cleanup", "run --state-dir elsewhere", "cleanup --state-dir elsewhere"]
    {
        pair.penstock(command).finish().expect(1, &["OwnedElsewhere"]);
    }
    pair.source.run("INSERT INTO t VALUES (2)");
    pair.await_mirrored("t");
    assert!(!worker.log().contains("Trying again"), "{}", worker.log());
}

#[test]
fn a_frozen_worker_is_replaced_and_commits_nothing_when_it_wakes() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    let frozen = pair.streaming();
    // It freezes inside a target transaction, holding a row's lock and a value that will be stale.
    let blocker = pair.target.admin();
    blocker.run("BEGIN; LOCK t IN SHARE MODE");
    pair.source.run("UPDATE t SET v = 'stale'");
    await_that("the worker to wait", || {
        blocker.holds("count(*) > 0 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted")
    });
    frozen.freeze();
    blocker.run("ROLLBACK");

    let token = || pair.target.value("SELECT token FROM _penstock_pipelines");
    let frozen_token = token();
    pair.source.run("UPDATE t SET v = 'newest'");
    let _successor = pair.penstock("run --state-dir elsewhere");
    pair.await_mirrored("t");
    assert_ne!(token(), frozen_token);
    frozen.wake();
    frozen.finish().expect(1, &["OwnedElsewhere"]);
    assert_eq!(pair.target.value("SELECT v FROM t"), "newest");
}

#[test]
fn the_fence_stops_a_commit_even_if_the_old_session_survives() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    let worker = pair.streaming();
    let successor = pair.target.admin();
    successor.run("BEGIN; LOCK t IN SHARE MODE");
    pair.source.run("UPDATE t SET v = 'stale'");
    await_that("the worker to wait", || {
        successor.holds("count(*) > 0 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted")
    });
    successor.run("UPDATE _penstock_pipelines SET owner = 'successor', token = 'new', epoch = epoch + 1; COMMIT");
    worker.await_log("Fenced");
    assert_eq!(pair.target.value("SELECT v FROM t"), "first");
}

#[test]
fn cleanup_drops_the_pipelines_own_objects_and_nothing_else() {
    let pair = Pair::new(&format!("{SCHEMA}; CREATE PUBLICATION theirs FOR TABLE t"), TABLE_T);
    pair.sync();
    let slot = pair.slot();
    assert_eq!(pair.source.replication_objects(), format!("{slot} theirs {slot}"));

    pair.penstock("cleanup").finish().expect(0, &[&slot]);
    assert_eq!(pair.source.replication_objects(), "theirs");
    assert!(
        pair.target.holds(
            "NOT EXISTS (TABLE _penstock_pipelines) AND NOT EXISTS (TABLE _penstock_tables)"
        )
    );
    pair.assert_mirrored("t");
    pair.penstock("cleanup").finish().expect(0, &["nothing to clean up"]);
}

#[test]
fn cleanup_frees_the_source_even_when_the_target_is_gone() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    pair.sync();
    pair.edit(&pair.target.url(), &format!("{}_gone", pair.target.url()));
    pair.penstock("cleanup").finish().expect(1, &["does not exist"]);
    assert_eq!(pair.source.replication_objects(), "");
}
