//! Databases that fail over, shut down, or sit behind a pooler.

use penstock_e2e::{
    Database, Engine, Link, MysqlDatabase, MysqlServer, Pair, Pooler, Server, Store, await_that,
};

use crate::support::{MYSQL_ENGINES, TABLE_T};

const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
const ROWS: &str = "SELECT id FROM t ORDER BY id";

fn move_to(pair: &Link<impl Store, impl Store>, from: u16, to: u16) {
    pair.edit(&format!(":{from}/"), &format!(":{to}/"));
}

#[test]
fn a_promoted_standby_without_the_slot_stalls_until_a_resync() {
    let primary = Server::start("");
    let pair = Pair::on(&primary, Server::shared_target(), SCHEMA, TABLE_T);
    pair.sync();
    pair.source.run("UPDATE t SET id = 2");
    let standby = primary.standby();
    standby.control(&["promote"]);
    move_to(&pair, primary.port, standby.port);
    pair.assert_stalls(&["PositionLost", "no longer exists"]);
    assert_eq!(pair.target.value(ROWS), "1");
    pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
    assert_eq!(pair.target.value(ROWS), "2");
}

#[test]
fn a_promoted_replica_is_followed_only_if_it_has_all_that_the_target_has() {
    for engine in MYSQL_ENGINES {
        let [primary, replica] = [(); 2].map(|()| MysqlServer::start(engine, &[]));
        replica.follow(&primary);
        let pair =
            Link::join(MysqlDatabase::source(&primary), Engine::Postgres.target(), SCHEMA, TABLE_T);
        let promoted = pair.source.on(&replica);
        await_that("the replica", || promoted.holds("count(*) = 1 FROM t"));
        promoted.run("STOP REPLICA");
        pair.sync();
        pair.source.run("INSERT INTO t VALUES (2)");
        pair.sync();
        move_to(&pair, primary.port, replica.port);
        pair.assert_stalls(&["PositionLost"]);

        promoted.run("START REPLICA");
        await_that("the replica", || promoted.holds("count(*) = 2 FROM t"));
        promoted.run("STOP REPLICA; RESET REPLICA ALL; INSERT INTO t VALUES (3)");
        assert!(!pair.sync().read_a_table());
        assert_eq!(pair.target.value(ROWS), "1 2 3");
    }
}

#[test]
fn a_target_that_lost_its_last_commits_resumes_if_the_source_still_has_them() {
    let primary = Server::start("");
    let pairs = [Engine::Postgres, Engine::Mysql]
        .map(|engine| Link::join(engine.source(), Database::target(&primary), SCHEMA, TABLE_T));
    let workers = pairs.each_ref().map(Link::streaming);
    let standby = primary.standby();
    standby.control(&["promote"]);
    for pair in &pairs {
        pair.source.run("INSERT INTO t VALUES (2)");
        await_that("the row", || pair.target.value(ROWS) == "1 2");
        move_to(pair, primary.port, standby.port);
    }
    let [from_postgres, from_mysql] = &pairs;
    let stored =
        from_postgres.target.value("SELECT split_part(position, ':', 3) FROM _penstock_pipelines");
    let acknowledged = format!(
        "confirmed_flush_lsn >= '{stored}' FROM pg_replication_slots WHERE database = current_database()"
    );
    await_that("the acknowledgement", || from_postgres.source.holds(&acknowledged));
    drop(workers);

    assert!(!from_mysql.sync().read_a_table());
    from_postgres.assert_stalls(&["PositionLost", "past the target's checkpoint"]);
    from_postgres.penstock("run --until-synced --resync").finish().expect(0, &[]);
    pairs.iter().for_each(|pair| assert_eq!(pair.target.on(&standby).value(ROWS), "1 2"));
}

#[test]
fn a_pooler_serves_in_session_mode_and_is_refused_in_transaction_mode() {
    let server = Server::start("").trusting();
    let pair = Pair::on(Server::shared_source(), &server, SCHEMA, TABLE_T);
    let [by_session, by_transaction] =
        ["session", "transaction"].map(|mode| Pooler::start(&pair.target, mode));
    move_to(&pair, server.port, by_session.port);
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (2)");
    move_to(&pair, by_session.port, by_transaction.port);
    pair.penstock("run").finish().expect(1, &["Unsupported", "pooler", "session mode"]);
    assert_eq!(pair.target.value(ROWS), "1");
    move_to(&pair, by_transaction.port, by_session.port);
    pair.sync();
    assert_eq!(pair.target.value(ROWS), "1 2");
}

#[test]
fn a_source_shuts_down_cleanly_while_the_target_is_blocked() {
    let server = Server::start("");
    let pair = Pair::on(&server, Server::shared_target(), SCHEMA, TABLE_T);
    let _worker = pair.streaming();
    pair.target.run("BEGIN; LOCK t");
    pair.source.run("INSERT INTO t SELECT generate_series(2, 300000)");
    await_that("the worker to have waited for a while", || {
        pair.target.holds(
            "count(*) > 0 FROM pg_locks
             WHERE relation = 't'::regclass AND waitstart < clock_timestamp() - interval '5 s'",
        )
    });
    // Shorter than what is left of the worker's own wait for the lock.
    server.control(&["stop", "--mode=fast", "--timeout=20"]);
    server.control(&["start"]);
    pair.target.run("ROLLBACK");
    pair.source.reconnect();
    pair.await_mirrored("t");
}
