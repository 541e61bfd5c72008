//! The checks on every connect: a lost position stalls the pipeline, and anything else resumes.

use std::fs;

use penstock_e2e::{Pair, Server, Store, await_that};

use crate::support::TABLE_T;

const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
#[test]
fn a_slot_or_publication_that_was_dropped_advanced_or_recreated_is_a_lost_position() {
    for (harm, said) in [
        ("SELECT pg_drop_replication_slot('NAME')", "no longer exists"),
        (
            "SELECT pg_replication_slot_advance('NAME', pg_current_wal_lsn())",
            "past the target's checkpoint",
        ),
        (
            "SELECT pg_drop_replication_slot('NAME'), pg_create_logical_replication_slot('NAME', 'pgoutput')",
            "past the target's checkpoint",
        ),
        ("DROP PUBLICATION NAME", "publication was dropped"),
    ] {
        let pair = Pair::new(SCHEMA, TABLE_T);
        pair.sync();
        await_that("the slot to be free", || {
            pair.source
                .holds("NOT active FROM pg_replication_slots WHERE database = current_database()")
        });
        pair.source.run("INSERT INTO t VALUES (2)");
        pair.source.admin().run(&harm.replace("NAME", &pair.slot()));
        pair.assert_stalls(&["error: PositionLost", &pair.slot(), said]);
        assert_eq!(pair.target.value("TABLE t"), "1");

        pair.source.run("DELETE FROM t WHERE id = 1");
        pair.penstock("run --until-synced --resync").finish().expect(0, &["position was lost"]);
        pair.source.run("INSERT INTO t VALUES (3)");
        pair.sync();
        assert_eq!(pair.target.value("TABLE t ORDER BY id"), "2 3");
    }
}

#[test]
fn changes_that_the_source_skips_without_a_publication_are_not_acknowledged() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    let (worker, admin) = (pair.streaming(), pair.source.admin());
    let before = admin.value(&format!(
        "DROP PUBLICATION {}; INSERT INTO t VALUES (2); SELECT pg_current_wal_insert_lsn()",
        pair.slot()
    ));
    worker.finish().expect(1, &["PositionLost", "publication"]);
    assert!(admin.holds(&format!(
        "confirmed_flush_lsn <= '{before}' FROM pg_replication_slots WHERE database = current_database()"
    )));
}

#[test]
fn a_slot_whose_wal_was_removed_is_a_lost_position() {
    let server = Server::start("max_slot_wal_keep_size = 0");
    let pair = Pair::on(&server, &server, SCHEMA, TABLE_T);
    pair.sync();
    let admin = pair.source.admin();
    await_that("the slot to be lost", || {
        admin.run("INSERT INTO t SELECT max(id) + 1 FROM t; SELECT pg_switch_wal(); CHECKPOINT");
        admin.holds("wal_status = 'lost' FROM pg_replication_slots")
    });
    pair.assert_stalls(&["PositionLost", "removed WAL"]);
    pair.set_spec(&format!("{TABLE_T}, onPositionLost: Resync"));
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn a_wiped_target_is_a_lost_position() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    pair.sync();
    pair.target.run("DROP TABLE t, _penstock_pipelines, _penstock_tables");
    pair.assert_stalls(&["PositionLost", "wiped"]);
    pair.penstock("cleanup").finish().expect(0, &[]);
    assert_eq!(pair.source.replication_objects(), "");
}

#[test]
fn a_target_that_was_restored_to_before_the_slot_is_repaired_by_difference() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT generate_series(1, 50), 0";
    let pair = Pair::new(schema, &format!("{TABLE_T}, onPositionLost: Resync"));
    pair.sync();
    let tables = ["t", "_penstock_pipelines", "_penstock_tables"];
    let each = |sql: &str| pair.target.run(&tables.map(|table| sql.replace('?', table)).join("; "));
    each("CREATE TABLE dump? (LIKE ? INCLUDING ALL); INSERT INTO dump? TABLE ?");

    let worker = pair.start();
    let written = pair.source.value(
        "DELETE FROM t WHERE id < 3; UPDATE t SET n = 1 WHERE id = 9 RETURNING pg_current_wal_insert_lsn()",
    );
    await_that("the acknowledgement", || {
        pair.source.holds(&format!(
            "confirmed_flush_lsn > '{written}' FROM pg_replication_slots WHERE database = current_database()"
        ))
    });
    worker.kill();
    each("DROP TABLE ?; ALTER TABLE dump? RENAME TO ?");
    pair.sync().expect(0, &["the target was restored"]);
    pair.assert_mirrored("t");
    assert_eq!(pair.swept("t"), [1, 2]);
}

#[test]
fn a_running_worker_outlives_its_slot_under_resync() {
    let pair = Pair::new(SCHEMA, &format!("{TABLE_T}, onPositionLost: Resync"));
    let worker = pair.streaming();
    worker.freeze();
    pair.source.admin().run(
        "SELECT pg_terminate_backend(active_pid, 5000), pg_drop_replication_slot(slot_name)
         FROM pg_replication_slots WHERE database = current_database(); UPDATE t SET id = 2",
    );
    worker.wake();
    pair.await_mirrored("t");
}

#[test]
fn another_source_behind_the_same_name_is_a_lost_position() {
    let (pair, other) = (Pair::new(SCHEMA, TABLE_T), Server::start(""));
    pair.sync();
    let impostor = Pair::on(&other, &other, SCHEMA, TABLE_T);
    pair.edit(&pair.source.url(), &impostor.source.url());
    pair.assert_stalls(&["error: PositionLost", "a different cluster"]);
    impostor.source.run("UPDATE t SET id = 2");
    pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
    assert_eq!(pair.target.value("TABLE t"), "2");
}

#[test]
fn a_promoted_standby_is_followed_only_if_it_has_all_that_the_target_has() {
    let (primary, target) = (Server::start(""), Server::start(""));
    let pair = Pair::on(&primary, &target, SCHEMA, TABLE_T);
    pair.sync();
    let (early, late, slot) = (primary.standby(), primary.standby(), pair.slot());
    for standby in [&early, &late] {
        std::thread::scope(|scope| {
            let mut client = standby.connect(&pair.source.name);
            let create = format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')");
            let creating = scope.spawn(move || client.batch_execute(&create).unwrap());
            await_that("the standby's slot", || {
                pair.source.admin().holds("pg_log_standby_snapshot() IS NOT NULL")
                    && creating.is_finished()
            });
        });
    }
    early.control(&["promote"]);
    pair.source.run("INSERT INTO t VALUES (2)");
    pair.sync();
    let head = pair.source.value("SELECT pg_current_wal_lsn()");
    await_that("the standby", || {
        pair.source.on(&late).holds(&format!("pg_last_wal_replay_lsn() >= '{head}'"))
    });
    late.control(&["promote"]);

    // The WAL has grown past the checkpoint, so only the timeline history shows the loss.
    pair.source.on(&early).run("INSERT INTO t VALUES (3); SELECT pg_switch_wal()");
    pair.edit(&format!(":{}/", primary.port), &format!(":{}/", early.port));
    pair.assert_stalls(&["PositionLost", "promoted"]);

    pair.source.on(&late).run("INSERT INTO t VALUES (4)");
    pair.edit(&format!(":{}/", early.port), &format!(":{}/", late.port));
    // As if a chunk had been read from the old primary after the fork.
    let horizon = pair.target.value("SELECT horizon FROM _penstock_pipelines");
    let later = pair
        .source
        .value("INSERT INTO t VALUES (5) RETURNING pg_current_wal_insert_lsn() + 100000");
    pair.source.on(&late).run("SELECT pg_switch_wal()");
    pair.target.run(&format!(
        "UPDATE _penstock_pipelines SET horizon = regexp_replace(horizon, '[^:]*$', '{later}')"
    ));
    pair.assert_stalls(&["PositionLost", "promoted"]);

    pair.target.run(&format!("UPDATE _penstock_pipelines SET horizon = '{horizon}'"));
    pair.sync();
    assert_eq!(pair.target.value("SELECT id FROM t ORDER BY id"), "1 2 4");
}

#[test]
fn a_copied_row_is_never_from_a_commit_that_the_source_can_still_lose() {
    let (source, target) = (Server::start("wal_writer_delay = 2s"), Server::start(""));
    let pair =
        Pair::on(&source, &target, SCHEMA, "tables: [{name: t}], copy: {maxRowsPerSecond: 4}");
    pair.source.run("INSERT INTO t VALUES (2), (3), (4)");
    let _worker = pair.start();
    await_that("the copy to start", || pair.target.holds("EXISTS (TABLE t)"));
    let written = pair.source.value("SET synchronous_commit = off; INSERT INTO t VALUES (5) RETURNING pg_current_wal_insert_lsn()");
    await_that("the row", || pair.target.holds("EXISTS (SELECT FROM t WHERE id = 5)"));
    assert!(pair.source.holds(&format!("pg_current_wal_flush_lsn() > '{written}'")));
    let reached =
        "greatest(split_part(horizon, ':', 3)::pg_lsn, split_part(position, ':', 3)::pg_lsn)";
    assert!(pair.target.holds(&format!("{reached} > '{written}' FROM _penstock_pipelines")));
}

#[test]
fn either_server_may_be_down_or_crash_and_nothing_is_lost() {
    // The target's default would let it forget commits that it has reported.
    let (source, target) =
        (Server::start(""), Server::start("synchronous_commit = off\nwal_writer_delay = 10s"));
    let mut pair = Pair::on(&source, &target, SCHEMA, TABLE_T);
    target.control(&["stop"]);
    pair.penstock("check").finish().expect(1, &["TargetUnavailable"]);
    let worker = pair.start();
    worker.await_log("Trying again in 400ms");
    target.control(&["start"]);
    pair.target = pair.target.admin();

    for (round, (server, mode)) in
        [(&target, "immediate"), (&source, "immediate"), (&source, "fast")].into_iter().enumerate()
    {
        let written = pair.source.value(&format!(
            "INSERT INTO t VALUES ({round} + 10) RETURNING pg_current_wal_insert_lsn()"
        ));
        await_that("the acknowledgement", || {
            pair.source
                .holds(&format!("confirmed_flush_lsn > '{written}' FROM pg_replication_slots"))
        });
        server.control(&["restart", "--mode", mode]);
        (pair.source, pair.target) = (pair.source.admin(), pair.target.admin());
        pair.source.run(&format!("INSERT INTO t VALUES ({round} + 20)"));
        pair.await_mirrored("t");
    }
    worker.terminate().expect(0, &["SourceUnavailable", "TargetUnavailable"]);
}

#[test]
fn state_that_is_damaged_or_newer_is_refused_by_name_and_left_as_it_is() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    pair.sync();
    let path = pair.path(".penstock/test/state.json");
    let good = fs::read_to_string(&path).unwrap();
    for (bad, said) in [
        (good.replacen("\"version\":1", "\"version\":2", 1), "version 2"),
        (good[..40].into(), "is not valid at line"),
    ] {
        fs::write(&path, &bad).unwrap();
        pair.assert_stalls(&["StateUnreadable", "state.json", said]);
        assert_eq!(fs::read_to_string(&path).unwrap(), bad);
    }
    fs::write(&path, good).unwrap();

    pair.target.run("UPDATE _penstock_pipelines SET version = 2");
    pair.assert_stalls(&["StateUnreadable", "_penstock_pipelines", "version 2"]);
    pair.target.run("UPDATE _penstock_pipelines SET version = 1");
    let set_range = |range: &str| {
        let sweep = format!(r#"{{"phase": "filling", "ranges": [{range}]}}"#);
        pair.target.run(&format!(
            "UPDATE _penstock_tables SET cursor = jsonb_set(cursor::jsonb, '{{sweep}}', '{sweep}')"
        ));
    };
    for range in [
        r#"{"after": [{"type": "pg_catalog.int4", "text": 5}], "until": null}"#,
        r#"{"after": null}"#,
        r#"{"after": [{"type": "pg_catalog.text", "text": "5"}], "until": null}"#,
    ] {
        set_range(range);
        pair.penstock("run")
            .finish()
            .expect(1, &["StateUnreadable", "saved progress of target table public.t"]);
    }
}

#[test]
fn a_slot_in_another_database_of_the_server_is_named_and_left_alone() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY)";
    let (pair, other) = (Pair::new(schema, "tables: [{name: t}]"), Pair::new(schema, ""));
    pair.sync();
    other.source.run("INSERT INTO t VALUES (1)");
    pair.edit(&pair.source.url(), &other.source.url());
    let resync = || pair.penstock("run --until-synced --resync").finish();
    let refused = resync().expect(1, &["PositionLost", &format!("database {}", pair.source.name)]);
    let (_, statements) = refused.fix().split_once(": ").unwrap();
    pair.source.admin().run(statements);
    resync().expect(0, &[]);
    assert_eq!(pair.target.value("TABLE t"), "1");
}
