//! Changes that leave no rows in the log, and values that two servers read differently.

use penstock_e2e::{
    Engine, Link, MysqlDatabase, MysqlServer, Pair, Server, Store, await_that, await_value,
};

use crate::{Any, FLAVOURS, T, from_mysql};

round_the_databases!([a_busy_target_table_that_is_truncated_is_copied_again,]);

#[test]
fn a_truncate_is_followed_however_its_table_is_named() {
    for engine in FLAVOURS {
        let names = ["2024events", "1ex", "0xg", "a$b", "é世"];
        let pair = from_mysql(engine, "", "tables: [{name: '*'}]");
        names.iter().for_each(|name| {
            pair.source.run(&format!(
                "CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)"
            ))
        });
        pair.sync();
        pair.source.run(&format!(
            r#"TRUNCATE 2024events; TRUNCATE TABLE {}.1ex; /*!50100TRUNCATE 0xg*/; SET sql_mode = 'ANSI_QUOTES'; TRUNCATE "a$b"; TRUNCATE é世#"#,
            pair.source.name
        ));
        pair.sync();
        for name in names {
            assert_eq!(pair.target.value(&format!(r#"SELECT id FROM "{name}""#)), "", "{name}");
        }
    }
}

#[test]
fn a_statement_that_changes_rows_without_logging_them_causes_a_sweep() {
    for engine in FLAVOURS {
        let schema = "
            CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY LIST (id) (PARTITION a VALUES IN (1, 2), PARTITION b VALUES IN (3, 4));
            INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0); CREATE VIEW v AS SELECT * FROM t; CREATE TABLE u (id int);
            CREATE TRIGGER bump AFTER INSERT ON u FOR EACH ROW UPDATE t SET n = n + 1;
            CREATE FUNCTION f() RETURNS int DETERMINISTIC BEGIN UPDATE t SET n = n + 1; RETURN 1; END;
            CREATE TABLE ranges (id int PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (5), PARTITION b VALUES LESS THAN MAXVALUE)";
        let pair = from_mysql(engine, schema, "tables: [{name: t}, {name: ranges}]");
        pair.sync();
        pair.source.run("ALTER TABLE ranges REORGANIZE PARTITION a, b INTO (PARTITION a VALUES LESS THAN (9), PARTITION b VALUES LESS THAN MAXVALUE)");
        assert!(!pair.sync().printed.contains("swept"));

        let as_statement =
            |sql| format!("SET binlog_format = STATEMENT; {sql}; SET binlog_format = ROW");
        for sql in [
            "ALTER TABLE t REORGANIZE PARTITION a INTO (PARTITION a VALUES IN (1))".into(),
            r"SET sql_mode = 'NO_BACKSLASH_ESCAPES'; ALTER TABLE t COMMENT '\', MODIFY n tinyint, COMMENT '\'; SET sql_mode = ''".into(),
            as_statement("UPDATE v SET n = n + 1"),
            as_statement("INSERT INTO u VALUES (1)"),
            as_statement("DO f()"),
            "ALTER TABLE t REMOVE PARTITIONING; ALTER TABLE t COMMENT 'x' ENGINE = MEMORY; ALTER TABLE t ENGINE = InnoDB".into(),
        ] {
            pair.source.run(&sql);
            pair.sync().expect(0, &["swept"]);
            pair.difference("t", "id, n", "true").unwrap();
        }
    }
}

fn a_busy_target_table_that_is_truncated_is_copied_again(pair: Any) {
    let rows = pair.source.series(1, 20_000);
    pair.source
        .run(&format!("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT n FROM {rows}"));
    let worker = pair.streaming();
    let mut next = 20_001..;
    let mut write = || pair.source.run(&format!("INSERT INTO t VALUES ({})", next.next().unwrap()));
    pair.target.run("TRUNCATE t; INSERT INTO t VALUES (1)");
    await_that("the rows to be back", || {
        write();
        pair.target.holds("count(*) > 20000 FROM t")
    });
    await_value("the table", || pair.difference("t", "id", "true"));
    await_that("the sweep", || pair.is_synced());

    // What the pipeline deletes itself is no loss.
    pair.source.run("DELETE FROM t WHERE id > 10");
    await_value("the deletes", || pair.difference("t", "id", "true"));
    worker.kill();
    assert!(!pair.sync().printed.contains("swept"));
}

#[test]
fn a_truncated_target_partition_is_copied_again_and_a_new_or_dropped_one_is_not() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)", T);
    let partition = |id| format!("CREATE TABLE t{id} PARTITION OF t FOR VALUES IN ({id})");
    pair.target.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); {}; {}",
        partition(1),
        partition(2)
    ));
    pair.sync();
    pair.target.run(&partition(3));
    assert!(!pair.sync().printed.contains("swept"));
    pair.target.run("TRUNCATE t2");
    pair.sync();
    pair.assert_mirrored("t");
    pair.target.run("DROP TABLE t1");
    assert!(!pair.sync().printed.contains("swept"));
}

#[test]
fn money_keeps_its_amount_under_a_locale_without_decimals() {
    let server = Server::with_locales();
    let own = Pair::on(&server, &server, "", "tables: [{name: t, where: 'price > 100::money'}]");
    let in_yen = |name: &str| {
        own.source.admin().run(&format!("ALTER DATABASE {name} SET lc_monetary = 'ja_JP.UTF-8'"))
    };
    in_yen(&own.source.name);
    own.source.run("SET lc_monetary = 'ja_JP.UTF-8'; CREATE TABLE t (id int PRIMARY KEY, price money); INSERT INTO t VALUES (1, 500)");
    let other = Link::join(own.source.admin(), Engine::Mysql.target(), "", T);
    own.assert_stalls(&["TargetIncompatible", "lc_monetary"]);
    in_yen(&own.target.name);
    for sql in ["", "INSERT INTO t VALUES (2, 1234), (3, 5)"] {
        own.source.run(sql);
        own.sync();
        other.sync();
    }
    assert_eq!(other.target.value("SELECT price FROM t ORDER BY id"), "￥500 ￥1,234 ￥5");
    assert_eq!(own.target.admin().value("SELECT price::numeric FROM t ORDER BY id"), "500 1234");
}

#[test]
fn an_infinite_interval_does_not_fit_an_older_server() {
    let old = Server::of_version(15, "");
    let schema =
        "CREATE TABLE t (id int PRIMARY KEY, span interval); INSERT INTO t VALUES (1, '1 day')";
    let pair = Pair::on(Server::shared_source(), &old, schema, T);
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (2, 'infinity'), (3, '-infinity')");
    pair.assert_stalls(&["ValueDoesNotFit", "column span", "infinite"]);
    pair.set_spec("tables: [{name: t, columns: [{name: span, onInvalid: SetNull}]}]");
    pair.sync();
    assert_eq!(pair.target.value("SELECT span FROM t ORDER BY id"), "1 day NULL NULL");

    pair.set_spec(T);
    pair.target.run("UPDATE t SET span = '178956970 years' WHERE id = 2");
    pair.penstock("verify").finish().expect(1, &["2 different"]);
}

#[test]
fn a_not_null_that_was_never_validated_makes_no_key() {
    let schema =
        "CREATE TABLE t (id int UNIQUE, n int); INSERT INTO t VALUES (1, 1), (NULL, 2), (NULL, 3);
                  ALTER TABLE t ADD NOT NULL id NOT VALID, REPLICA IDENTITY FULL";
    let pair = Pair::new(schema, "tables: [{name: t}], copy: {chunkRows: 1}");
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn names_that_leave_a_table_out_match_in_any_case_on_a_server_that_folds_them() {
    let server = MysqlServer::start(Engine::Mariadb, &["--lower-case-table-names=1"]);
    let schema = "CREATE TABLE Users (id int PRIMARY KEY); CREATE TABLE Orders LIKE Users; CREATE TABLE Tmp_a LIKE Users;
                  CREATE TABLE kept LIKE Users; INSERT INTO Orders VALUES (1), (2)";
    let spec =
        "tables: [{name: '*'}, {name: Orders, where: id = 1}], excludeTables: [Users, 'TMP_*']";
    let pair = Link::join(MysqlDatabase::source(&server), Engine::Postgres.target(), schema, spec);
    pair.sync().expect(0, &["2 replicated, 2 not replicated (2 in excludeTables)"]);
    let tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename !~ '^_penstock' ORDER BY 1";
    assert_eq!(pair.target.value(tables), "Orders kept");
    assert_eq!(pair.target.value(r#"TABLE "Orders""#), "1");
}

#[test]
fn tables_in_several_schemas_share_a_type_and_an_existing_table_keeps_its_own() {
    let schema = "CREATE SCHEMA a; CREATE SCHEMA b; CREATE SCHEMA types; CREATE TYPE types.mood AS ENUM ('sad'); CREATE TYPE b.mood AS ENUM ('other');
                  CREATE TABLE a.t (m types.mood PRIMARY KEY); CREATE TABLE b.t (m types.mood PRIMARY KEY, all_of types.mood[], own b.mood);
                  INSERT INTO a.t VALUES ('sad'); INSERT INTO b.t VALUES ('sad', '{sad}', 'other')";
    let joined = "SELECT pg_typeof(x.m), pg_typeof(own) FROM a.t AS x JOIN b.t AS y ON x.m = y.m AND x.m = ANY (all_of)";
    let new = Pair::new(schema, "tables: [{name: '*.*'}]");
    new.sync();
    assert_eq!(new.target.value(joined), "types.mood|b.mood");

    let old = Pair::new(schema, "tables: [{name: '*.*'}]");
    old.target.run("CREATE SCHEMA a; CREATE TYPE a.mood AS ENUM ('sad'); CREATE TABLE a.t (m a.mood PRIMARY KEY)");
    old.sync();
    assert_eq!(old.target.value(joined), "a.mood|b.mood");
}
