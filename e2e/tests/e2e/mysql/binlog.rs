//! The forms that a binlog can have, and what each does to the target.

use penstock_e2e::{Engine, Link, MysqlDatabase, MysqlServer, Store, await_that, await_value};

use crate::support::{FromMysql, MYSQL_ENGINES, TABLE_T, from_mysql};

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v varchar(20) DEFAULT 'default', body longtext, card int)";

fn assert_synced(pair: &FromMysql) {
    pair.sync();
    pair.difference("t", "id, v, md5(body)", "true").unwrap();
}

/// More rows than the worker buffers for one transaction.
fn bulk(pair: &FromMysql, first: i64) -> String {
    format!(
        "INSERT INTO t SELECT n, 'bulk', repeat(md5(n), 300), 0 FROM {}",
        pair.source.series(first, first + 700)
    )
}

#[test]
fn minimal_row_images_replicate_correctly() {
    for (engine, image) in
        MYSQL_ENGINES.into_iter().flat_map(|engine| [(engine, "MINIMAL"), (engine, "NOBLOB")])
    {
        let schema = "CREATE TABLE t (tenant int DEFAULT 7, id int DEFAULT 0, zone int DEFAULT 1, body text, twice int AS (zone * 2) VIRTUAL,
                                      at timestamp(6) DEFAULT now(6) ON UPDATE now(6), PRIMARY KEY (tenant, id));
                      INSERT INTO t (id, zone, body) VALUES (1, 1, 'in'), (2, 0, 'out'), (3, 1, 'moves'), (4, 1, 'goes');
                      CREATE TABLE u (id int PRIMARY KEY, a text, b text); INSERT INTO u VALUES (1, 'a', 'b')";
        let pair = from_mysql(engine, schema, "tables: [{name: t, where: 'zone > 0'}, {name: u}]");
        pair.sync();
        // A row that was read again would lose this mark.
        pair.target.run("UPDATE u SET b = 'kept'");
        pair.source.run(&format!(
            "SET binlog_row_image = {image}; UPDATE t SET zone = 2 WHERE id < 3; UPDATE t SET id = 30 WHERE id = 3;
             DELETE FROM t WHERE id = 4; INSERT INTO t (id) VALUES (5); INSERT INTO t () VALUES (); UPDATE u SET a = NULL"
        ));
        pair.sync();
        pair.difference("t", "tenant, id, zone, body, twice", "zone > 0").unwrap();
        assert_eq!(pair.target.value("SELECT * FROM u"), "1|NULL|kept");
    }
}

#[test]
fn mysqls_compressed_transactions_partial_json_and_tagged_gtids_replicate_correctly() {
    let schema = r#"CREATE TABLE t (id int PRIMARY KEY, other json, v json, body text);
                    INSERT INTO t VALUES (1, '[1, "long enough to be worth editing"]', '{"a": "long enough to be worth editing", "n": 1}', '')"#;
    let pair = from_mysql(Engine::Mysql, schema, "tables: [{name: t, excludeColumns: [other]}]");
    pair.sync();
    for sql in [
        "SET binlog_row_value_options = PARTIAL_JSON; UPDATE t SET v = JSON_SET(v, '$.n', 2)",
        "UPDATE t SET other = JSON_REPLACE(other, '$[0]', 5), body = 'beside'",
        "SET binlog_row_image = MINIMAL; UPDATE t SET v = JSON_REMOVE(v, '$.n'), id = 9",
        "SET binlog_transaction_compression = ON; INSERT INTO t VALUES (2, NULL, '[]', repeat('x', 9000)), (3, NULL, '{}', '')",
        "SET gtid_next = 'AUTOMATIC:job'; INSERT INTO t VALUES (4, NULL, '4', 'tagged')",
        "DELETE FROM t WHERE id = 2; SET gtid_next = AUTOMATIC; DELETE FROM t WHERE id = 3",
    ] {
        pair.source.run(sql);
        assert_synced(&pair);
    }
    assert!(pair.target.holds("position LIKE '%:job:%' FROM _penstock_pipelines"));
}

#[test]
fn mariadbs_compressed_events_and_domains_replicate_correctly() {
    let server = MysqlServer::start(
        Engine::Mariadb,
        &["--log-bin-compress", "--log-bin-compress-min-len=10", "--binlog-checksum=NONE"],
    );
    let pair =
        Link::join(MysqlDatabase::source(&server), Engine::Postgres.target(), TABLE, TABLE_T);
    pair.sync();
    for sql in [
        "INSERT INTO t VALUES (1, 'a', repeat('x', 70000), 1), (2, 'b', '', 2), (3, 'c', '', 3)",
        "SET gtid_domain_id = 5; UPDATE t SET v = 'changed'; SET gtid_domain_id = 0; DELETE FROM t WHERE id = 2",
        "SET GLOBAL binlog_checksum = CRC32; TRUNCATE TABLE /* long enough to be compressed */ t; INSERT INTO t (id) VALUES (4)",
    ] {
        pair.source.run(sql);
        assert_synced(&pair);
    }
    assert!(pair.source.value("SHOW BINLOG EVENTS").contains("Update_rows_compressed"));
}

#[test]
fn an_xa_transaction_arrives_when_it_commits_and_never_if_it_rolls_back() {
    for engine in MYSQL_ENGINES {
        let pair =
            from_mysql(engine, &format!("{TABLE}; INSERT INTO t (id) VALUES (1), (2)"), TABLE_T);
        let worker = pair.streaming();
        let id = |name: &str| format!("'{}', '{name}'", pair.source.name);
        let prepare = |name: &str, sql: &str| {
            let session = pair.source.admin();
            session.run(&format!("XA START {0}; {sql}; XA END {0}; XA PREPARE {0}", id(name)));
            session
        };
        let held = [
            ("small", "UPDATE t SET id = 10 WHERE id = 1", "COMMIT"),
            ("undone", "DELETE FROM t WHERE id = 2", "ROLLBACK"),
            ("large", &*bulk(&pair, 1000), "COMMIT"),
            ("large undone", &*bulk(&pair, 2000), "ROLLBACK"),
        ]
        .map(|(name, sql, verdict)| (prepare(name, sql), format!("XA {verdict} {}", id(name))));
        pair.source.run("INSERT INTO t (id) VALUES (3)");
        await_value("a later commit", || pair.difference("t", "id", "true"));

        // Each is decided while a different worker runs, and none of those saw it being prepared.
        worker.kill();
        for (at, (session, verdict)) in held.iter().enumerate() {
            pair.source.run(&format!("INSERT INTO t (id) VALUES ({at} + 20)"));
            session.run(verdict);
            assert_synced(&pair);
        }
        pair.source.run(&format!(
            "XA START {0}; {1}; XA END {0}; XA COMMIT {0} ONE PHASE",
            id("one"),
            bulk(&pair, 3000)
        ));
        assert_synced(&pair);
        assert!(pair.target.holds("position NOT LIKE '%;%' FROM _penstock_pipelines"));
    }
}

#[test]
fn an_initial_copy_waits_for_an_xa_transaction_that_was_prepared_before_it() {
    for engine in MYSQL_ENGINES {
        let pair = from_mysql(engine, TABLE, TABLE_T);
        let id = format!("'{}'", pair.source.name);
        pair.source.run(&format!(
            "XA START {id}; INSERT INTO t (id) VALUES (1); XA END {id}; XA PREPARE {id}"
        ));
        let worker = pair.penstock("run --until-synced");
        await_that("the position", || {
            pair.target.holds("position IS NOT NULL FROM _penstock_pipelines")
        });
        pair.source.run(&format!("DO SLEEP(1); XA COMMIT {id}"));
        worker.finish().expect(0, &[]);
        assert_eq!(pair.target.value("SELECT id FROM t"), "1");
    }
}

#[test]
fn rows_that_were_logged_and_then_rolled_back_do_not_arrive() {
    for engine in MYSQL_ENGINES {
        let pair = from_mysql(
            engine,
            &format!("{TABLE}; CREATE TABLE plain (id int) ENGINE = MyISAM"),
            TABLE_T,
        );
        pair.sync();
        for undone in ["INSERT INTO t (id) VALUES (100)".into(), bulk(&pair, 1000)] {
            // What cannot be undone makes the server log the rows, and a ROLLBACK after them.
            pair.source.run(&format!(
                "BEGIN; REPLACE INTO t (id, v) VALUES (1, md5(rand()) % 1000); SAVEPOINT s; {undone}; CREATE TEMPORARY TABLE scratch (id int);
                 DROP TEMPORARY TABLE scratch; ROLLBACK TO s; COMMIT"
            ));
            assert_synced(&pair);
        }
    }
}

#[test]
fn statements_that_leave_the_selection_alone_pass() {
    for engine in MYSQL_ENGINES {
        let pair = from_mysql(
            engine,
            &format!("{TABLE}; INSERT INTO t (id) VALUES (1)"),
            "tables: [{name: t, includeColumns: [v, body]}]",
        );
        pair.sync();
        let (db, other) = (&pair.source.name, MysqlDatabase::source(pair.source.server));
        other.run("CREATE TABLE t (id int, s text CHARACTER SET sjis, g geometry); INSERT INTO t VALUES (1, 'x', POINT(1, 2)); TRUNCATE t; DROP TABLE t");
        pair.source.run(&format!(
            "CREATE TABLE u LIKE t; CREATE TABLE IF NOT EXISTS t (id int); CREATE TABLE w AS SELECT * FROM t; CREATE VIEW x AS SELECT * FROM t;
             CREATE INDEX i ON t (v); ANALYZE TABLE t; OPTIMIZE TABLE t; GRANT SELECT ON t TO {db}; INSERT INTO t (id) VALUES (2);
             ALTER TABLE t ADD COLUMN extra decimal(5, 2) FIRST, ADD INDEX j (v, id), DROP INDEX i, ALGORITHM = COPY; INSERT INTO t (id) VALUES (3);
             ALTER TABLE t CHANGE card pan bigint AFTER id, ALTER v SET DEFAULT 'other'; INSERT INTO t (id) VALUES (4);
             ALTER TABLE u ADD FOREIGN KEY (card) REFERENCES t (id)"
        ));
        // Both add a column that the catalog hides.
        pair.source.run(match engine {
            Engine::Mysql => "ALTER TABLE t ADD INDEX ((id + 1))",
            _ => "ALTER TABLE t ADD UNIQUE (body)",
        });
        pair.source.run("SET binlog_format = STATEMENT; INSERT INTO u (id) SELECT id FROM t; UPDATE u SET v = 't'; DELETE FROM u WHERE id IN (SELECT id FROM t);
                         SET binlog_format = ROW; FLUSH LOGS; UPDATE t SET body = id");
        assert_synced(&pair);

        pair.source.run(&format!("DROP TABLE u; USE {}; -- why\n truncate /* x */ table `{db}` . `t` # y\n; USE {db}; INSERT INTO t (id) VALUES (9)", other.name));
        assert_synced(&pair);
    }
}

#[test]
fn a_change_that_logs_no_rows_can_stall_until_a_resync() {
    for engine in MYSQL_ENGINES {
        let schema = format!(
            "{TABLE} PARTITION BY HASH (id) PARTITIONS 2; INSERT INTO t (id, card) VALUES (1, 1), (2, 2)"
        );
        let spec = "tables: [{name: t, excludeColumns: [card]}], onSchemaChange: Stall";
        let pair = from_mysql(engine, &schema, spec);
        pair.sync();
        let in_statement_format =
            |sql| format!("SET binlog_format = STATEMENT; {sql}; SET binlog_format = ROW");
        for (sql, reason) in [
            (in_statement_format("UPDATE t SET v = 'secret'"), "ChangeNotLogged"),
            (in_statement_format("/* app */ INSERT IGNORE INTO `t` (id) VALUES (3), (4)"), "ChangeNotLogged"),
            (in_statement_format("DELETE x FROM t AS x WHERE id = 3"), "ChangeNotLogged"),
            ("ALTER TABLE t TRUNCATE PARTITION p0".into(), "SchemaChanged"),
            ("ALTER TABLE t MODIFY v varchar(2); ALTER TABLE t MODIFY v varchar(20)".into(), "SchemaChanged"),
            ("CREATE TABLE new LIKE t; INSERT INTO new (id) VALUES (7); RENAME TABLE t TO old, new TO t".into(), "SchemaChanged"),
            ("DROP TABLE t; CREATE TABLE t LIKE old; INSERT INTO t (id) VALUES (8)".into(), "SchemaChanged"),
        ] {
            pair.source.run(&sql);
            let stalled = pair.penstock("run --until-synced").finish().expect(1, &[reason, ".t: ", "--resync"]);
            assert!(!stalled.printed.contains("secret"));
            pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
            assert_synced(&pair);
        }
    }
}

#[test]
fn a_read_only_replica_serves_as_the_source_and_its_primary_can_take_over() {
    for engine in MYSQL_ENGINES {
        let [primary, replica] =
            [&[][..], &["--read-only"]].map(|options| MysqlServer::start(engine, options));
        let written = MysqlDatabase::source(&primary);
        written.run(&format!("{TABLE}; INSERT INTO t (id) VALUES (1), (2)"));
        replica.follow(&primary);
        let pair = Link::join(
            written.on(&replica),
            Engine::Postgres.target(),
            "",
            "tables: [{name: t, where: 'id > 1'}]",
        );
        await_that("the replica", || pair.source.holds("count(*) = 2 FROM t"));
        let worker = pair.streaming();
        written.run("INSERT INTO t (id) VALUES (0), (3)");
        await_that("the new row", || pair.target.holds("count(*) = 2 FROM t"));
        worker.kill();

        written.run("DELETE FROM t WHERE id = 2");
        pair.edit(&pair.source.url(), &written.url());
        pair.sync();
        assert_eq!(pair.target.value("SELECT id FROM t"), "3");
    }
}

/// Runs `meanwhile` while an update is in the binlog, but no other session can see it.
fn while_a_commit_is_invisible<R>(pair: &FromMysql, meanwhile: impl FnOnce() -> R) -> R {
    let logged = || pair.source.value("SELECT @@gtid_binlog_pos");
    let (before, MysqlDatabase { server, name, .. }) = (logged(), &pair.source);
    pair.source.run("SET GLOBAL rpl_semi_sync_master_enabled = ON");
    std::thread::scope(|scope| {
        scope.spawn(|| server.admin().run(&format!("UPDATE {name}.t SET v = concat(v, '+')")));
        await_that("the commit to be logged", || logged() != before);
        let outcome = meanwhile();
        pair.source.run("SET GLOBAL rpl_semi_sync_master_enabled = OFF");
        outcome
    })
}

#[test]
fn a_commit_that_is_logged_before_it_is_visible_is_neither_missed_nor_applied_early() {
    let server = MysqlServer::start(
        Engine::Mariadb,
        &["--rpl-semi-sync-master-wait-point=AFTER_SYNC", "--rpl-semi-sync-master-timeout=100000"],
    );
    let pair = Link::join(
        MysqlDatabase::source(&server),
        Engine::Postgres.target(),
        &format!("{TABLE}; INSERT INTO t (id, v) VALUES (1, 'v')"),
        TABLE_T,
    );
    let await_heartbeats = || {
        await_that("the record", || pair.target.holds("true FROM _penstock_pipelines"));
        let beat = pair.target.number("SELECT heartbeat FROM _penstock_pipelines");
        await_that("some seconds", || {
            pair.target.holds(&format!("heartbeat > {beat} + 1 FROM _penstock_pipelines"))
        });
    };
    let _worker = while_a_commit_is_invisible(&pair, || {
        let first_copy = pair.start();
        await_heartbeats();
        first_copy
    });
    await_that("the first commit", || pair.target.holds("v = 'v+' FROM t"));

    let seen = while_a_commit_is_invisible(&pair, || {
        await_heartbeats();
        [pair.source.value("SELECT v FROM t"), pair.target.value("SELECT v FROM t")]
    });
    assert_eq!(seen, ["v+", "v+"]);
    await_that("the second commit", || pair.target.holds("v = 'v++' FROM t"));
}

#[test]
fn an_incident_stalls_until_a_resync() {
    for engine in MYSQL_ENGINES {
        let server = MysqlServer::start(
            engine,
            &["--binlog-stmt-cache-size=4096", "--max-binlog-stmt-cache-size=4096"],
        );
        let schema = format!("{TABLE}; CREATE TABLE plain (body longtext) ENGINE = MyISAM");
        let pair =
            Link::join(MysqlDatabase::source(&server), Engine::Postgres.target(), &schema, TABLE_T);
        pair.sync();
        // The rows can be neither logged nor undone.
        let rows = pair.source.series(1, 100);
        let overflow = format!("INSERT INTO plain SELECT repeat('x', 9000) FROM {rows}");
        pair.source.try_rows(&overflow).unwrap_err();
        pair.source.run("INSERT INTO t (id) VALUES (1)");
        pair.penstock("run --until-synced").finish().expect(1, &["PositionLost", "incident"]);
        pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
        pair.source.run("INSERT INTO t (id) VALUES (2)");
        assert_synced(&pair);
    }
}

#[test]
fn a_silent_connection_is_noticed_and_an_idle_one_is_kept() {
    let server = MysqlServer::start(Engine::Mariadb, &[]);
    let [frozen, idle] = [&server, MysqlServer::shared_source(Engine::Mysql)].map(|server| {
        Link::join(MysqlDatabase::source(server), Engine::Postgres.target(), TABLE, TABLE_T)
    });
    let workers = [idle.streaming(), frozen.streaming()];
    frozen.source.run("INSERT INTO t (id) VALUES (1)");
    await_value("the row", || frozen.difference("t", "id", "true"));
    server.freeze();
    workers[1].await_log("has stopped sending events and heartbeats");
    server.wake();
    frozen.source.run("INSERT INTO t (id) VALUES (2)");
    await_value("the next row", || frozen.difference("t", "id", "true"));
    assert!(!workers[0].log().contains("Trying again"));
}
