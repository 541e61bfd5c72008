//! A change of a table without a key does not scan its target table.

use penstock_e2e::{Engine, Link, MysqlDatabase, MysqlServer, Pair, Store, await_that};

use crate::support::TABLE_T;

const ROWS: i64 = 20_000;
const TABLE: &str = "CREATE TABLE t (message varchar(200), level int)";
const CHANGES: &str = "DELETE FROM t WHERE message IN ('line 5', 'line 6') OR message IS NULL; UPDATE t SET level = 9 WHERE message = 'line 7'";

fn fill(source: &dyn Store) {
    source.run(&format!(
        "{TABLE}; INSERT INTO t SELECT concat('line ', n), nullif(n % 2, 0) FROM {}; INSERT INTO t VALUES (NULL, 1), ('line 5', 1), ('LINE 6', NULL)",
        source.series(1, ROWS)
    ));
    source.log_whole_rows("t");
}

#[test]
fn postgres_uses_its_own_index_or_the_users() {
    for existing in ["", &format!("{TABLE}; CREATE INDEX ON t (message)")] {
        let pair = Pair::new("", TABLE_T);
        fill(&pair.source);
        pair.target.run(existing);
        pair.sync();
        pair.source.run(CHANGES);
        pair.sync();
        let statistic = |name: &str| {
            pair.target
                .number(&format!("SELECT {name} FROM pg_stat_user_tables WHERE relname = 't'"))
        };
        await_that("the worker's statistics", || statistic("n_tup_del") == 5);
        assert!(statistic("seq_tup_read + idx_tup_fetch") < 100, "{existing}");
        pair.assert_mirrored("t");
    }
}

#[test]
fn mysql_uses_its_own_index_or_the_users() {
    // The server counts the rows that it reads for everybody, so this test has one of its own.
    let server = MysqlServer::start(Engine::Mariadb, &[]);
    for existing in ["DO 1", &format!("{TABLE}; CREATE INDEX mine ON t (message)")] {
        let pair =
            Link::join(Engine::Postgres.source(), MysqlDatabase::target(&server), "", TABLE_T);
        fill(&pair.source);
        pair.target.run(existing);
        let _worker = pair.streaming();
        let before = server.rows_read();
        pair.source.run(CHANGES);
        await_that("the change", || pair.target.holds("level = 9 FROM t WHERE message = 'line 7'"));
        assert!(server.rows_read() - before < ROWS as u64 / 2, "{existing}");
        pair.difference("t", "message, level", "true").unwrap();
    }
}

#[test]
fn a_table_without_a_key_keeps_the_changes_that_arrive_while_it_catches_up_after_a_hold() {
    let schema =
        "CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)";
    let pair = Pair::new(schema, TABLE_T);
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (2); DELETE FROM t WHERE n = 1");
    let written = pair.source.value("SELECT pg_current_wal_lsn()");
    // A hold leaves the cursor like this, for a moment that is too short to aim at.
    pair.target.run(&format!(
        "UPDATE _penstock_tables SET cursor = jsonb_set(cursor::jsonb, '{{sweep}}', jsonb_build_object(
             'phase', 'catchingUp', 'until', regexp_replace(position, '[^:]+$', '{written}')))
         FROM _penstock_pipelines"
    ));
    assert!(!pair.sync().read_a_table());
    assert_eq!(pair.target.value("TABLE t"), "2");
}

#[test]
fn an_indexed_column_of_a_mysql_target_can_become_text() {
    let schema = "CREATE TABLE t (name varchar(20)); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES ('a')";
    let pair = Link::join(Engine::Postgres.source(), Engine::Mysql.target(), schema, TABLE_T);
    pair.sync();
    pair.source.run("ALTER TABLE t ALTER name TYPE text; INSERT INTO t VALUES (repeat('b', 99))");
    pair.sync();
    assert_eq!(pair.target.value("SELECT length(name) FROM t ORDER BY 1"), "1 99");
    let prefix = "SELECT sub_part FROM information_schema.statistics WHERE table_schema = database() AND table_name = 't'";
    assert_eq!(pair.target.value(prefix), "60");
}
