//! The log's own life: its checks, its expiry, and its rows' survival.

use penstock_e2e::{Engine, Link, Pair, Restart, Server, Stop, Store, await_that};

const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE keyless (n int); ALTER TABLE keyless REPLICA IDENTITY FULL";
const SPEC: &str = "tables: [{name: t}], changelog: {table: changes}";

#[test]
fn check_says_what_the_log_leaves_out_and_which_tables_it_cannot_use() {
    let pair = Pair::new(
        SCHEMA,
        "tables: [{name: t}, {name: keyless}], changelog: {table: changes, tables: ['*', typo]}",
    );
    pair.penstock("check").finish().expect(
        0,
        &[
            "create the change log public.changes",
            "NotLogged",
            "the table has no key",
            "entry typo",
        ],
    );
    pair.set_spec(&SPEC.replace("changes", "t"));
    pair.assert_stalls(&["TargetConflict", "another name"]);
    pair.set_spec(SPEC);
    pair.target.run("CREATE TABLE changes (id int)");
    pair.assert_stalls(&["TargetIncompatible", "lacks the column"]);

    let to_mysql = Link::join(Engine::Postgres.source(), Engine::Mysql.target(), SCHEMA, SPEC);
    to_mysql.assert_stalls(&["Unsupported", "PostgreSQL target"]);
}

#[test]
fn rows_expire_from_the_front_and_their_numbers_are_not_used_again() {
    let pair = Pair::new(SCHEMA, &SPEC.replace("changes", "changes, retention: 3s"));
    let _worker = pair.streaming();
    let mut last = 0;
    for id in 1..3 {
        pair.source.run(&format!("INSERT INTO t VALUES ({id})"));
        let newer = format!("seq > {last} FROM changes WHERE key ->> 'id' = '{id}'");
        await_that("the row", || pair.target.holds(&newer));
        last = pair.target.number("SELECT head FROM _penstock_logs");
        await_that("its expiry", || pair.target.holds("count(*) = 0 FROM changes"));
    }
}

#[test]
fn a_row_that_a_reader_has_seen_survives_a_crash_of_the_target() {
    let target = Server::start("synchronous_commit = off\nwal_writer_delay = 10s");
    let pair = Pair::on(Server::shared_source(), &target, SCHEMA, SPEC);
    let worker = pair.streaming();
    pair.source.run("INSERT INTO t VALUES (1)");
    await_that("the row", || pair.target.holds("count(key) = 1 FROM changes"));
    worker.kill();
    let seen = pair.target.value("TABLE changes ORDER BY seq");
    target.restart(Stop::Crash, &|_| {});
    pair.target.reconnect();
    assert_eq!(pair.target.value("TABLE changes ORDER BY seq"), seen);
}
