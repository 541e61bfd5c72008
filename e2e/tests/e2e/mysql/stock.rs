//! A MySQL source that nobody has set up for Penstock: it has no GTIDs, and its user has few privileges.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use penstock_e2e::{
    Engine, Link, MysqlDatabase, MysqlServer, Restart, Stop, Store, await_that, await_value,
};

use super::purge_binlog;
use crate::support::{FromMysql, TABLE_T};

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v longtext); INSERT INTO t VALUES (1, 'v')";

fn pair_on<'a>(server: &'a MysqlServer, spec: &str) -> FromMysql<'a> {
    Link::join(MysqlDatabase::minimal_source(server), Engine::Postgres.target(), TABLE, spec)
}

#[track_caller]
fn assert_streams(pair: &FromMysql, sql: &str) {
    pair.source.run(sql);
    let synced = pair.sync();
    assert!(!synced.read_a_table(), "{}", synced.printed);
    pair.difference("t", "id, md5(v)", "true").unwrap();
}

fn position(pair: &FromMysql) -> String {
    pair.target.value("SELECT position FROM _penstock_pipelines")
}

#[test]
fn check_passes_and_says_what_each_missing_setting_or_privilege_costs() {
    let pair =
        pair_on(MysqlServer::shared_stock(Engine::Mysql), "tables: [{name: t, where: id > 0}]");
    pair.penstock("check").finish().expect(
        0,
        &[
            "a failover to another needs a resync",
            "binlog_row_metadata is MINIMAL",
            "lacks XA_RECOVER_ADMIN, so a table is resynced if an XA transaction",
            "each changed row is read from the source again",
        ],
    );
    pair.set_spec("tables: [{name: t, where: id > 0, target: log, history: {}}]");
    pair.assert_stalls(&["MissingPrivilege", "GRANT CREATE TEMPORARY TABLES"]);
}

#[test]
fn the_position_follows_new_files_restarts_compression_and_xa() {
    let server = MysqlServer::stock(Engine::Mysql, &[]);
    let pair = pair_on(&server, TABLE_T);
    pair.sync();
    assert_streams(
        &pair,
        "INSERT INTO t VALUES (2, 'a'); FLUSH LOGS; FLUSH LOGS; UPDATE t SET v = 'b'; FLUSH LOGS",
    );
    for stop in [Stop::Clean, Stop::Crash] {
        server.restart(stop, &|_| {});
        pair.source.reconnect();
        assert_streams(&pair, "");
        assert_streams(&pair, "UPDATE t SET v = concat(v, '+')");
    }
    assert_streams(
        &pair,
        "SET binlog_transaction_compression = ON; UPDATE t SET v = repeat(v, 999); INSERT INTO t VALUES (3, 'c')",
    );
    assert_streams(&pair, "DELETE FROM t WHERE id = 3; SET binlog_transaction_compression = OFF");

    // The transaction is too large to be held, and its commit comes after a restart and in another file.
    let rows = format!(
        "INSERT INTO t SELECT n, repeat(md5(n), 300) FROM {}",
        pair.source.series(100, 800)
    );
    pair.source.admin().run(&format!("XA START 'x'; {rows}; XA END 'x'; XA PREPARE 'x'"));
    assert_streams(&pair, "INSERT INTO t VALUES (4, 'd'); FLUSH LOGS");
    assert_streams(&pair, "XA COMMIT 'x'");
    assert_eq!(pair.target.number("SELECT count(*) FROM t"), 704);
}

#[test]
fn an_xa_transaction_that_the_copy_could_not_wait_for_causes_a_resync_and_no_other_does() {
    let server = MysqlServer::stock(Engine::Mysql, &[]);
    let pair = pair_on(&server, TABLE_T);
    let prepare = |table: &str, id: u32| {
        let insert = format!("INSERT INTO {table} VALUES ({id}, 'xa')");
        pair.source.admin().run(&format!("XA START 'x'; {insert}; XA END 'x'; XA PREPARE 'x'"));
        pair.sync();
    };
    let commit = || {
        pair.source.run("XA COMMIT 'x'");
        pair.sync().printed
    };
    pair.source.run("CREATE TABLE later LIKE t");
    prepare("t", 2);
    assert!(commit().contains(".t will be resynced, because a change was possibly made by an XA"));
    pair.difference("t", "id, v", "true").unwrap();

    prepare("later", 3);
    assert!(!commit().contains("will be resynced"));

    prepare("later", 4);
    pair.set_spec("tables: [{name: t}, {name: later}]");
    pair.sync();
    let printed = commit();
    assert!(
        printed.contains(".later will be resynced") && !printed.contains(".t will be"),
        "{printed}"
    );
    pair.difference("later", "id, v", "true").unwrap();
}

#[test]
fn another_server_a_reset_or_a_purge_is_a_lost_position() {
    let server = MysqlServer::stock(Engine::Mysql, &[]);
    let pair = pair_on(&server, TABLE_T);
    let resync = || {
        pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
        assert_streams(&pair, "UPDATE t SET v = concat(v, '+')");
    };
    pair.sync();

    let other = MysqlDatabase::minimal_source(MysqlServer::shared_stock(Engine::Mysql));
    other.run(TABLE);
    pair.edit(&pair.source.url(), &other.url());
    pair.assert_stalls(&["PositionLost", "another server"]);
    pair.set_spec(TABLE_T);

    pair.source.run("RESET BINARY LOGS AND GTIDS");
    pair.assert_stalls(&["PositionLost", "its binlog was reset"]);
    resync();

    // The new file has the same name, and has grown past the position.
    pair.source.run(
        "DO SLEEP(1); RESET BINARY LOGS AND GTIDS; INSERT INTO t VALUES (2, repeat('x', 99999))",
    );
    pair.assert_stalls(&["PositionLost", "is not the file that the position was taken in"]);
    resync();

    pair.source.run("INSERT INTO t VALUES (3, 'c')");
    purge_binlog(&pair.source);
    pair.assert_stalls(&["PositionLost", "purged"]);
    resync();
}

#[test]
fn turning_gtids_on_needs_no_resync_and_turning_them_off_is_noticed() {
    let server = MysqlServer::stock(Engine::Mysql, &[]);
    let spec = "tables: [{name: t}, {name: t, target: log, history: {}}]";
    let (running, stopped) = (pair_on(&server, spec), pair_on(&server, spec));
    let set_modes = |modes: &[&str]| {
        for mode in modes {
            for pair in [&running, &stopped] {
                pair.source.run(&format!(
                    "UPDATE t SET v = concat(v, '+'); SET GLOBAL gtid_mode = {mode}"
                ));
                pair.source.run("UPDATE t SET v = concat(v, '+')");
            }
        }
    };
    stopped.sync();
    let worker = running.streaming();
    running.source.run("SET GLOBAL enforce_gtid_consistency = ON");
    set_modes(&["OFF_PERMISSIVE", "ON_PERMISSIVE"]);
    await_value("the worker to catch up", || running.difference("t", "id, v", "true"));
    set_modes(&["ON"]);

    await_that("a position without a file", || !position(&running).contains('@'));
    assert!(!worker.terminate().read_a_table());
    stopped.assert_stalls(&["PositionLost", "back to ON_PERMISSIVE"]);
    stopped.source.run("SET GLOBAL gtid_mode = ON_PERMISSIVE");
    assert_streams(&stopped, "");
    stopped.source.run("SET GLOBAL gtid_mode = ON");
    for pair in [&running, &stopped] {
        assert_streams(pair, "UPDATE t SET v = concat(v, '+')");
        assert!(!position(pair).contains('@'), "{}", position(pair));
        assert_eq!(pair.target.value("SELECT action, count(*) FROM log GROUP BY 1"), "update|7");
    }

    set_modes(&["ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF"]);
    stopped.assert_stalls(&["PositionLost", "gtid_mode is not ON"]);
    stopped.penstock("run --until-synced --resync").finish().expect(0, &[]);
    assert_streams(&stopped, "INSERT INTO t VALUES (2, 'b')");
    assert_eq!(
        stopped.target.value("SELECT action FROM log ORDER BY seq DESC LIMIT 2"),
        "insert gap"
    );
}

#[test]
fn a_commit_that_is_not_visible_yet_is_neither_missed_nor_applied_early() {
    let options = ["--plugin-load-add=semisync_source.so", "--rpl-semi-sync-source-timeout=100000"];
    let server = MysqlServer::stock(Engine::Mysql, &options);
    let pair = pair_on(&server, TABLE_T);
    // The commits that queue up behind the first make the binlog grow, which must not be taken for progress.
    let while_invisible = |meanwhile: &mut dyn FnMut()| {
        pair.source.run("SET GLOBAL rpl_semi_sync_source_enabled = ON");
        std::thread::scope(|scope| {
            let update = "UPDATE t SET v = concat(v, '+') WHERE id = 1";
            let insert = "INSERT INTO t VALUES (FLOOR(2 + RAND() * 1e9), 'later')";
            let pending =
                || pair.source.value("SHOW STATUS LIKE 'Ongoing_anonymous_transaction_count'");
            let session = pair.source.admin();
            scope.spawn(move || session.run(update));
            await_that("the commit to be logged", || pending().ends_with("|1"));
            meanwhile();
            await_that("the worker to connect", || {
                pair.target.holds("true FROM _penstock_pipelines")
            });
            let beat = pair.target.number("SELECT heartbeat FROM _penstock_pipelines");
            let session = pair.source.admin();
            scope.spawn(move || session.run(insert));
            await_that("some seconds", || {
                pair.target.holds(&format!("heartbeat > {beat} + 1 FROM _penstock_pipelines"))
            });
            let seen = pair.source.value("SELECT v FROM t WHERE id = 1");
            let is_early = pair.target.holds(&format!("v <> '{seen}' FROM t WHERE id = 1"));
            pair.source.run("SET GLOBAL rpl_semi_sync_source_enabled = OFF");
            assert!(!is_early);
        });
    };
    let mut worker = None;
    while_invisible(&mut || worker = Some(pair.start()));
    await_that("the first commit", || pair.target.holds("v = 'v+' FROM t WHERE id = 1"));
    while_invisible(&mut || {});
    await_that("the second commit", || pair.target.holds("v = 'v++' FROM t WHERE id = 1"));
}

#[test]
fn a_server_on_which_some_transaction_is_always_committing_is_copied_and_streamed() {
    let server = MysqlServer::stock(Engine::Mysql, &["--binlog-group-commit-sync-delay=20000"]);
    let pair = pair_on(&server, TABLE_T);
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for id in 2..8 {
            let (session, is_over) = (pair.source.admin(), &is_over);
            scope.spawn(move || {
                session.run(&format!("DO SLEEP({id} * 0.007); INSERT INTO t VALUES ({id}, 0)"));
                while !is_over.load(Ordering::Relaxed) {
                    session.run(&format!("UPDATE t SET v = v + 1 WHERE id = {id}"));
                }
            });
        }
        let finished = pair.penstock("run --until-synced").finish();
        is_over.store(true, Ordering::Relaxed);
        finished.expect(0, &[]);
    });
    assert_streams(&pair, "");
}

#[test]
fn an_unknown_event_is_skipped_only_if_it_is_flagged_as_ignorable() {
    const ROWS_QUERY: u8 = 29;
    let server = MysqlServer::stock(
        Engine::Mysql,
        &["--binlog-checksum=NONE", "--binlog-rows-query-log-events=ON"],
    );
    let pair = pair_on(&server, TABLE_T);
    pair.sync();
    // Gives the statement's annotation the type that Aurora uses for its padding, and these flags.
    let log_unknown_event = |sql: &str, flags: u8| {
        pair.source.run(sql);
        let file =
            pair.source.value("SHOW BINARY LOG STATUS").split('|').next().unwrap().to_owned();
        server.restart(Stop::Clean, &|data| {
            let mut log = fs::read(data.join(&file)).unwrap();
            let text = log.windows(sql.len()).position(|window| window == sql.as_bytes()).unwrap();
            let header = &mut log[text - 20..];
            assert_eq!(header[4], ROWS_QUERY);
            (header[4], header[17]) = (100, flags);
            fs::write(data.join(&file), log).unwrap();
        });
        pair.source.reconnect();
    };
    log_unknown_event("INSERT INTO t VALUES (2, 'b')", 0x80);
    assert_streams(&pair, "");
    log_unknown_event("INSERT INTO t VALUES (3, 'c')", 0);
    pair.penstock("run --until-synced").finish().expect(1, &["events of type 100"]);
}

#[cfg(feature = "every-pairing")]
#[test]
fn also_mysql_5_7_is_refused_as_a_target_by_its_number() {
    let server = MysqlServer::of_version(Engine::Mysql, "5.7", &[]);
    let pair =
        Link::join(MysqlDatabase::source(&server), MysqlDatabase::target(&server), TABLE, TABLE_T);
    pair.assert_stalls(&[
        "Unsupported",
        "the server is MySQL 5.7.",
        "a target must be MySQL 8.0.19 or later",
    ]);
}
