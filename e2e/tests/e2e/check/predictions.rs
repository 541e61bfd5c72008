//! `check` predicts the first problem that `run` would meet, and each problem's fix works.

use penstock_e2e::{
    Database, Engine, Link, MysqlDatabase, MysqlServer, Pair, Server, Store, await_that,
};

use crate::support::{AnyPair, MYSQL_ENGINES, TABLE_T};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)";

for_each_engine!([check_tries_the_row_that_stalls_and_leaves_no_trace,]);

fn check_tries_the_row_that_stalls_and_leaves_no_trace(pair: AnyPair) {
    pair.source.run(&format!("{TABLE}, (2, -1)"));
    pair.target
        .run("CREATE TABLE t (id int PRIMARY KEY, n int, CONSTRAINT positive CHECK (n > 0))");
    let stored = || {
        pair.target.value(
            "SELECT * FROM _penstock_pipelines; SELECT * FROM _penstock_tables; SELECT * FROM t",
        )
    };
    // First in the copy, and then in the stream.
    for (write, repair) in [
        ("", "UPDATE t SET n = 2 WHERE id = 2"),
        ("INSERT INTO t VALUES (3, 3), (4, -1)", "DELETE FROM t WHERE id = 4"),
    ] {
        pair.source.run(write);
        pair.penstock("run --until-synced").finish().expect(1, &["TargetRejectedRow"]);
        let before = stored();
        pair.penstock("check --state-dir elsewhere").finish().expect(1, &["TargetRejectedRow"]);
        pair.source.run(repair);
        pair.penstock("check").finish().expect(0, &["No problem found"]);
        assert_eq!(stored(), before);
        pair.sync();
        pair.difference("t", "id, n", "true").unwrap();
    }
}

#[test]
fn check_tries_the_row_that_stalls_also_when_another_table_is_new() {
    let pair = Pair::new(TABLE, "tables: [{name: '*'}]");
    pair.sync();
    pair.target.run("ALTER TABLE t ADD CHECK (n > 0)");
    pair.source.run("INSERT INTO t VALUES (2, -1); CREATE TABLE u (id int PRIMARY KEY)");
    pair.assert_stalls(&["TargetRejectedRow"]);
}

#[test]
fn a_refused_row_merges_with_its_correction_however_the_backlog_arrives() {
    let pair = Pair::new(TABLE, TABLE_T);
    pair.sync();
    pair.target.run("ALTER TABLE t ADD CHECK (n > 0)");
    // The source decodes the other table's rows between the two changes, and sends nothing meanwhile.
    for sql in [
        "INSERT INTO t VALUES (2, -1)",
        "CREATE TABLE other AS SELECT generate_series(1, 30000)",
        "UPDATE t SET n = 2 WHERE id = 2",
    ] {
        pair.source.run(sql);
    }
    pair.penstock("check").finish().expect(0, &["No problem found"]);
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn check_needs_a_wal_sender_and_as_many_connections_as_a_run() {
    let server = Server::start("max_wal_senders = 1");
    let [first, second] =
        [(); 2].map(|()| Pair::on(&server, Server::shared_target(), TABLE, TABLE_T));
    let worker = first.streaming();
    first.penstock("check").finish().expect(0, &[]);
    second.penstock("check").finish().expect(1, &["max_wal_senders", "End some sessions"]);
    drop(worker);
    await_that("the sender to go", || second.penstock("check").finish().status == Some(0));

    second.target.admin().run(&format!("ALTER ROLE {} CONNECTION LIMIT 3", second.target.user));
    second.penstock("check").finish().expect(1, &["too many connections", "CONNECTION LIMIT"]);
}

#[test]
fn a_publication_of_another_user_is_a_problem_once_it_has_to_change() {
    let pair = Pair::new(&format!("{TABLE}; CREATE TABLE u (LIKE t INCLUDING ALL)"), TABLE_T);
    pair.sync();
    let dba = pair.source.admin();
    dba.run(&format!("ALTER PUBLICATION {} OWNER TO postgres", pair.slot()));
    pair.set_spec("tables: [{name: t}, {name: u}], onPositionLost: Resync");
    dba.run(pair.assert_stalls(&["MissingPrivilege", "may not alter or drop it"]).fix());
    pair.sync();
}

#[test]
fn a_table_that_cannot_be_created_or_altered_is_found_before_the_run() {
    let pair = Pair::new(TABLE, TABLE_T);
    let dba = pair.target.admin();
    dba.run(
        "CREATE FUNCTION forbid() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN
             IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = 'public.t') THEN RAISE 'no'; END IF; END$$;
         CREATE EVENT TRIGGER forbid ON ddl_command_end EXECUTE FUNCTION forbid()",
    );
    pair.assert_stalls(&["TargetIncompatible", "could not be created"]);
    dba.run("DROP EVENT TRIGGER forbid");
    pair.sync();

    dba.run(&format!("ALTER TABLE t OWNER TO postgres; GRANT ALL ON t TO {}", dba.user));
    pair.source.run("ALTER TABLE t ADD more int");
    dba.run(pair.assert_stalls(&["TargetIncompatible", "does not own it"]).fix());
    pair.sync();
    pair.assert_mirrored("t");

    let columns = Vec::from_iter((0..1000).map(|at| format!("c{at} numeric(60, 20)"))).join(", ");
    let schema = format!("CREATE TABLE t (id int PRIMARY KEY, {columns})");
    let wide = Link::join(Engine::Postgres.source(), Engine::Mysql.target(), &schema, TABLE_T);
    wide.target.run(&format!(
        "GRANT CREATE TEMPORARY TABLES ON {0}.* TO {0}",
        wide.target.value("SELECT DATABASE()")
    ));
    wide.assert_stalls(&["TargetIncompatible", "Row size too large"]);
}

#[test]
fn a_row_past_max_allowed_packet_names_the_setting() {
    let server = MysqlServer::start(Engine::Mariadb, &[]);
    let schema = "CREATE TABLE t (id int PRIMARY KEY, photo bytea)";
    let pair = Link::join(
        Database::source(Server::shared_source()),
        MysqlDatabase::target(&server),
        schema,
        TABLE_T,
    );
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (1, repeat('x', 9000000)::bytea)");
    let stalled = pair.assert_stalls(&["ValueDoesNotFit", "column photo", "max_allowed_packet"]);
    pair.target.run(stalled.fix().split_once("and run: ").unwrap().1);
    pair.sync();
    assert_eq!(pair.target.number("SELECT length(photo) FROM t"), 9_000_000);
}

#[test]
fn a_row_without_a_partition_says_to_create_one() {
    for (engine, partitions) in [
        (Engine::Postgres, "; CREATE TABLE one PARTITION OF t FOR VALUES IN (1)"),
        (Engine::Mysql, " (PARTITION one VALUES IN (1))"),
    ] {
        let pair = Link::join(Engine::Postgres.source(), engine.target(), TABLE, TABLE_T);
        pair.target.run(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY LIST (id){partitions}"
        ));
        pair.sync();
        pair.source.run("INSERT INTO t VALUES (2, 2)");
        pair.assert_stalls(&["TargetRejectedRow", "Create the missing partition"]);
    }
}

#[test]
fn a_deadlock_is_retried_and_asks_for_nothing() {
    let pair = Pair::new(&format!("{TABLE}, (2, 2)"), TABLE_T);
    let other = pair.target.admin();
    // The worker looks for a deadlock only once, so the test has to close the circle before that.
    other.run(&format!("ALTER ROLE {} SET deadlock_timeout = '8s'", other.user));
    let worker = pair.streaming();
    other.run("SET deadlock_timeout = '1min'; BEGIN; SELECT FROM t WHERE id = 2 FOR UPDATE");
    pair.source.run("DELETE FROM t WHERE id = 1; UPDATE t SET n = 0");
    await_that("the worker to wait", || {
        other.holds("count(*) > 0 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))")
    });
    other.run("SELECT FROM t WHERE id = 1 FOR UPDATE; COMMIT");
    worker.await_log("the server has ended the deadlock");
    pair.await_mirrored("t");
}

#[test]
fn a_temporal_key_is_named_and_the_table_can_be_mirrored_whole() {
    let schema = "CREATE TABLE t (room int4range, during daterange, PRIMARY KEY (room, during WITHOUT OVERLAPS));
                  INSERT INTO t VALUES ('[1,2)', '[2025-01-01,2025-02-01)')";
    let pair = Pair::new(schema, TABLE_T);
    pair.source.run(pair.assert_stalls(&["NoUsableKey", "WITHOUT OVERLAPS"]).fix());
    pair.sync();
    pair.source.run("UPDATE t SET during = '[2025-01-01,2025-03-01)'");
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn a_new_source_that_is_only_behind_is_waited_for() {
    for engine in MYSQL_ENGINES {
        let [primary, replica] =
            [&[][..], &["--read-only"]].map(|options| MysqlServer::start(engine, options));
        let spec = format!("{TABLE_T}, onPositionLost: Resync");
        let pair =
            Link::join(MysqlDatabase::source(&primary), Engine::Postgres.target(), TABLE, &spec);
        replica.follow(&primary);
        let behind = pair.source.on(&replica);
        await_that("the replica", || behind.holds("count(*) = 1 FROM t"));
        behind.run("STOP REPLICA");
        pair.source.run("INSERT INTO t VALUES (2, 2)");
        pair.sync();

        pair.edit(&pair.source.url(), &behind.url());
        pair.penstock("check").finish().expect(1, &["SourceBehind", "No resync is needed"]);
        let worker = pair.penstock("run --until-synced");
        worker.await_log("SourceBehind");
        behind.run("START REPLICA");
        assert!(!worker.finish().expect(0, &[]).read_a_table());
    }
}
