//! A change that a history table cannot record stalls the pipeline, and a resync leaves a gap row.

use penstock_e2e::{Engine, Link, Pair, Store, await_that};

use crate::support::history::{LOG, SCHEMA, actions};
use crate::support::{MYSQL_ENGINES, from_mysql};

/// After `write`, the source's log lacks something that the history needs.
fn assert_stalls_until_a_gap(pair: &Link<impl Store, impl Store>, write: &str, reason: &str) {
    pair.sync();
    pair.source.run("INSERT INTO t (id) VALUES (1)");
    pair.sync();
    pair.source.run(write);
    for _ in 0..2 {
        pair.penstock("run --until-synced").finish().expect(1, &[reason]);
    }
    pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
    pair.source.run("INSERT INTO t (id) VALUES (-1)");
    pair.sync();
    assert_eq!(actions(pair), "insert gap insert");
}

#[test]
fn a_change_that_postgresql_did_not_log_whole_stalls_and_so_does_a_lost_slot() {
    for (write, reason) in [
        (
            "ALTER TABLE t REPLICA IDENTITY DEFAULT; UPDATE t SET n = 2; ALTER TABLE t REPLICA IDENTITY FULL",
            "ChangeNotLogged",
        ),
        (
            "RESET ROLE; SELECT pg_terminate_backend(active_pid, 2000), pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()",
            "PositionLost",
        ),
    ] {
        let pair = Pair::new(SCHEMA, LOG);
        pair.source.log_whole_rows("t");
        assert_stalls_until_a_gap(&pair, write, reason);
    }
}

#[test]
fn a_change_that_mysql_did_not_log_whole_stalls() {
    let cascading = "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
                     CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 1, FOREIGN KEY (n) REFERENCES parent (id) ON DELETE CASCADE)";
    for (engine, schema, write) in [
        (
            Engine::Mariadb,
            SCHEMA,
            "SET binlog_row_image = MINIMAL; UPDATE t SET n = 2; SET binlog_row_image = FULL",
        ),
        (Engine::Mysql, cascading, "DELETE FROM parent; INSERT INTO parent VALUES (1)"),
    ] {
        assert_stalls_until_a_gap(&from_mysql(engine, schema, LOG), write, "ChangeNotLogged");
    }
}

#[test]
fn an_xa_transaction_is_recorded_when_it_commits_or_stalls_if_it_is_too_large() {
    for engine in MYSQL_ENGINES {
        let pair = from_mysql(engine, "CREATE TABLE t (id int PRIMARY KEY, body text)", LOG);
        let xa = |rows: &str, outcome: &str| {
            let id = format!("'{}'", pair.source.name);
            format!(
                "XA START {id}; INSERT INTO t {rows}; XA END {id}; XA PREPARE {id}; XA {outcome} {id}"
            )
        };
        pair.sync();
        pair.source
            .run(&[xa("VALUES (5, '')", "ROLLBACK"), xa("VALUES (6, '')", "COMMIT")].join(";"));
        pair.sync();
        assert_eq!(pair.target.value("DELETE FROM log RETURNING key"), r#"{"id": 6}"#);
        let large = format!("SELECT n, repeat('x', 60000) FROM {}", pair.source.series(10, 99));
        assert_stalls_until_a_gap(&pair, &xa(&large, "COMMIT"), "ChangeNotLogged");
    }
}

#[test]
fn a_backlog_is_not_decoded_with_newer_enum_labels() {
    for engine in MYSQL_ENGINES {
        let pair = from_mysql(
            engine,
            "CREATE TABLE t (id int PRIMARY KEY, s set('x'), e enum('new', 'paid'))",
            LOG,
        );
        let write = "UPDATE t SET e = 'paid'; ALTER TABLE t MODIFY e enum('draft', 'new', 'paid')";
        assert_stalls_until_a_gap(&pair, write, "ChangeNotLogged");
    }
}

#[test]
fn schema_changes_that_the_worker_never_saw_leave_a_gap_row() {
    let schema = "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
                  CREATE TABLE t (id int PRIMARY KEY, CONSTRAINT up FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
                  INSERT INTO t VALUES (1)";
    let pair = from_mysql(Engine::Mysql, schema, LOG);
    pair.sync();
    pair.source.run("DELETE FROM parent; ALTER TABLE t DROP FOREIGN KEY up");
    pair.sync();
    assert_eq!(actions(&pair), "gap");
    pair.target.run("DROP TABLE log");
    pair.sync();
    assert_eq!(actions(&pair), "gap");

    let partition = |name, id| {
        format!(
            "CREATE TABLE {name} PARTITION OF t FOR VALUES IN ({id}); ALTER TABLE {name} REPLICA IDENTITY FULL"
        )
    };
    let pair = Pair::new(&format!("{SCHEMA} PARTITION BY LIST (id); {}", partition("one", 1)), LOG);
    pair.sync();
    pair.source.run(&format!(
        "{}; INSERT INTO t VALUES (2); ALTER TABLE t DETACH PARTITION two",
        partition("two", 2)
    ));
    pair.sync();
    assert_eq!(actions(&pair), "gap");

    pair.target.run("DROP TABLE log");
    pair.sync();
    assert_eq!(actions(&pair), "gap");
}

#[test]
fn of_two_histories_in_one_table_only_the_refused_one_is_suspended() {
    let pair = Pair::new(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);
         ALTER TABLE a REPLICA IDENTITY FULL; ALTER TABLE b REPLICA IDENTITY FULL",
        "tables: [{name: a, target: log, history: {}}, {name: b, target: log, history: {}}], onTableError: SuspendTable",
    );
    let worker = pair.streaming();
    pair.target.run("ALTER TABLE log ADD CHECK (source_table <> 'public.b' OR action = 'gap')");
    pair.source.run("INSERT INTO b VALUES (1)");
    worker.await_log("is suspended");
    pair.source.run("INSERT INTO a VALUES (1)");
    let of_a = "SELECT action FROM log WHERE source_table = 'public.a'";
    await_that("the other history to go on", || !pair.target.value(of_a).is_empty());
    assert_eq!(pair.target.value(of_a), "insert");
}
