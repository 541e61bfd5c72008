//! What Penstock requires of a MySQL or MariaDB source, and how that source evaluates row filters.

use penstock_e2e::{Engine, Link, MysqlDatabase, MysqlServer, Store, await_that};

use super::purge_binlog;
use crate::support::{FromMysql, MYSQL_ENGINES, TABLE_T, from_mysql};

/// Follows each fix until `check` passes, and returns what it said on the way.
fn apply_fixes(pair: &FromMysql) -> String {
    let mut said = String::new();
    for _ in 0..5 {
        let checked = pair.penstock("check").finish();
        if checked.status == Some(0) {
            return said + &checked.printed;
        }
        checked
            .printed
            .lines()
            .filter_map(|line| line.strip_prefix("  fix: ")?.rsplit("on the source: ").next())
            .filter(|fix| fix.contains(';'))
            .for_each(|fix| pair.source.run(fix));
        said += &checked.printed;
    }
    panic!("the fixes did not help:\n{said}");
}

fn assert_says(said: &str, wanted: &[&str]) {
    wanted.iter().for_each(|text| assert!(said.contains(text), "{text:?} is not in:\n{said}"));
}

#[test]
fn each_setting_and_privilege_comes_with_the_statement_that_fixes_it() {
    for engine in MYSQL_ENGINES {
        let server =
            MysqlServer::start(engine, &["--binlog-format=MIXED", "--binlog-ignore-db=scratch"]);
        let source = MysqlDatabase::target(&server);
        let (user, other) = (source.name.clone(), MysqlDatabase::source(&server));
        other.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
        let pair = Link::join(
            source,
            Engine::Postgres.target(),
            "",
            &format!("tables: [{{name: {}.t, where: 'id > 1'}}]", other.name),
        );
        pair.assert_stalls(&["SourceMisconfigured"]);
        let said = apply_fixes(&pair);
        assert_says(
            &said,
            &[
                "binlog_format is MIXED",
                "REPLICATION SLAVE",
                "binlog_ignore_db is set",
                "GRANT SELECT ON",
                &user,
            ],
        );
        pair.sync();
        other.admin().run("INSERT INTO t VALUES (3)");
        pair.sync();
        assert_eq!(pair.target.value("TABLE t"), "2 3");
    }
}

#[test]
fn a_table_that_cannot_be_followed_is_refused_with_its_fix() {
    for engine in MYSQL_ENGINES {
        let pair = from_mysql(engine, "", TABLE_T);
        pair.source.run("CREATE TABLE t (id int PRIMARY KEY) ENGINE = MyISAM");
        pair.assert_stalls(&["Unsupported", "MyISAM"]);
        apply_fixes(&pair);
        for (definition, said) in [
            ("(id int)", ["NoUsableKey", "GRANT LOCK TABLES"]),
            ("(id text, PRIMARY KEY (id(9)))", ["NoUsableKey", "prefix"]),
            ("(id int PRIMARY KEY, xmin int)", ["column xmin", "excludeColumns"]),
        ] {
            pair.source.run(&format!("DROP TABLE t; CREATE TABLE t {definition}"));
            pair.assert_stalls(&said);
        }
        pair.source.run("DROP TABLE t; CREATE VIEW t AS SELECT 1 AS id");
        pair.assert_stalls(&["Unsupported", "view"]);
        pair.source.run("DROP VIEW t; CREATE TABLE T (id int PRIMARY KEY)");
        pair.assert_stalls(&["TableNotFound"]);
    }
}

#[test]
fn a_purged_binlog_or_another_server_is_a_lost_position() {
    for engine in MYSQL_ENGINES {
        let server = MysqlServer::start(engine, &[]);
        let pair = Link::join(
            MysqlDatabase::source(&server),
            Engine::Postgres.target(),
            "CREATE TABLE t (id int PRIMARY KEY)",
            TABLE_T,
        );
        pair.sync();
        purge_binlog(&pair.source);
        pair.source.run("INSERT INTO t VALUES (1)");
        pair.sync();

        let other = MysqlDatabase::source(MysqlServer::shared_source(engine));
        other.run("CREATE TABLE t (id int PRIMARY KEY)");
        pair.edit(&pair.source.url(), &other.url());
        pair.assert_stalls(&["PositionLost", "another server"]);
        pair.set_spec(TABLE_T);

        pair.source.run("INSERT INTO t VALUES (2)");
        purge_binlog(&pair.source);
        pair.assert_stalls(&["PositionLost", "purged"]);
        assert_eq!(pair.target.value("TABLE t"), "1");

        pair.source.run("DELETE FROM t WHERE id = 1");
        pair.set_spec(&format!("{TABLE_T}, onPositionLost: Resync"));
        pair.sync().expect(0, &["position was lost", "purged"]);
        assert_eq!(pair.target.value("TABLE t"), "2");

        other.run("INSERT INTO t VALUES (3)");
        pair.edit(&pair.source.url(), &other.url());
        pair.sync();
        assert_eq!(pair.target.value("TABLE t"), "3");
    }
}

#[test]
fn a_server_that_folds_names_is_followed_and_two_tables_that_would_collide_are_refused() {
    let folding = MysqlServer::start(Engine::Mariadb, &["--lower-case-table-names=1"]);
    let schema = "CREATE TABLE Orders (id int PRIMARY KEY); INSERT INTO ORDERS VALUES (1)";
    let pair = Link::join(
        MysqlDatabase::source(&folding),
        Engine::Postgres.target(),
        schema,
        "tables: [{name: orders}]",
    );
    pair.sync();
    pair.source.run("TRUNCATE ORDERS; INSERT INTO Orders VALUES (2)");
    pair.sync();
    assert_eq!(pair.target.value("TABLE orders"), "2");

    let schema = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE T LIKE t";
    let pair = Link::join(
        Engine::Mysql.source(),
        MysqlDatabase::target(&folding),
        schema,
        "tables: [{name: t}, {name: T}]",
    );
    pair.assert_stalls(&["TargetConflict", "ignores letter case", "tables[].target"]);
}

#[test]
fn tables_whose_names_differ_only_in_case_keep_their_own_cursors() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE T LIKE t;
                  INSERT INTO t VALUES (1); INSERT INTO T VALUES (2), (3)";
    let spec = "tables: [{name: t}, {name: T}]";
    for engine in MYSQL_ENGINES {
        let pair = Link::join(engine.source(), engine.target(), schema, spec);
        pair.sync();
        pair.sync();
        assert_eq!([pair.swept("t"), pair.swept("T")], [[1, 0], [2, 0]]);
    }
}

#[test]
fn a_chunk_of_a_composite_key_reads_only_its_own_part_of_the_index() {
    for engine in MYSQL_ENGINES {
        let server = MysqlServer::start(engine, &[]);
        let source = MysqlDatabase::source(&server);
        let schema = format!(
            "CREATE TABLE t (a int, b int, PRIMARY KEY (a, b)); INSERT INTO t SELECT n % 2, n FROM {}",
            source.series(1, 10_000)
        );
        let spec = &format!("{TABLE_T}, copy: {{chunkRows: 200}}");
        let pair = Link::join(source, Engine::Postgres.target(), &schema, spec);
        let before = server.rows_read();
        pair.sync();
        // Once for the chunk's end and once for its rows, where scans would take 25 times.
        let read = server.rows_read() - before;
        assert!((10_000..50_000).contains(&read), "{engine:?} read {read} rows");
    }
}

#[test]
fn the_copy_and_the_stream_both_mean_what_the_source_means() {
    let filters = [
        "word = 'E'",
        "exact = 'e'",
        "legacy = 'e '",
        "fixed LIKE 'e'",
        "word > legacy OR word IS NULL",
        "size > 'm'",
        "size > 1",
        "find_in_set('b', tags) AND tags + 0 < 3",
        "amount = 0.1",
        "big > 18446744073709551614",
        "raw = 'e'",
        "hex(raw) LIKE '%00'",
        "day IS NULL",
        "t.at < '2025-01-01 01:00' || flag",
        "json_extract(doc, '$.n') = 0.1e0 + 0.2e0 OR json_type(json_extract(doc, '$.n')) = 'DATE'",
        "NOT word <=> \"é\" XOR id % 2",
        "1 = 0",
    ];
    let schema = "SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, word varchar(9), exact varchar(9) COLLATE utf8mb4_bin, legacy varchar(9) CHARACTER SET latin1,
        fixed char(3), size enum('s', 'm', 'l', 'xl'), tags set('a', 'b'), amount float, big bigint unsigned, raw binary(2), day date NOT NULL,
        at timestamp NULL, flag bit(1), doc json)";
    let rows = |first: u32| {
        let row = |(at, word): (u32, &str)| {
            format!(
                "({first} + {at}, {word}, {word}, {word}, {word}, {at} % 5, {at} % 4, {at} / 10, 18446744073709551615 - {at}, {word},
                  if({at} % 2, '0000-00-00', '2025-01-01'), '2025-01-01' + INTERVAL {at} * 20 MINUTE, {at} = 5,
                  CASE {at} WHEN 0 THEN json_object('n', 0.1e0 + 0.2e0) WHEN 1 THEN json_object('n', curdate()) ELSE json_object('n', 0.3) END)"
            )
        };
        format!(
            "INSERT INTO t VALUES {}",
            Vec::from_iter((0..).zip(["'e'", "'E'", "'é'", "'e '", "'f'", "''", "NULL"]).map(row))
                .join(", ")
        )
    };
    let entry = |(at, filter): (usize, &&str)| {
        format!(
            "{{name: t, target: t{at}, includeColumns: [], where: '{}'}}",
            filter.replace('\'', "''")
        )
    };
    let entries = Vec::from_iter(filters.iter().enumerate().map(entry)).join(", ");
    for engine in MYSQL_ENGINES {
        let pair =
            from_mysql(engine, &format!("{schema}; {}", rows(0)), &format!("tables: [{entries}]"));
        pair.sync();
        pair.source.run(&rows(100));
        pair.sync();
        for (at, filter) in filters.iter().enumerate() {
            let selected =
                pair.source.value(&format!("SELECT id FROM t WHERE {filter} ORDER BY id"));
            assert_eq!(
                pair.target.value(&format!("SELECT id FROM t{at} ORDER BY id")),
                selected,
                "{engine:?}: {filter}"
            );
        }
    }
}

#[test]
fn a_filter_follows_a_change_of_its_column_without_a_new_stream() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, zone int)";
    let pair = from_mysql(Engine::Mysql, schema, "tables: [{name: t, where: zone > 0}]");
    let worker = pair.streaming();
    pair.source.run("ALTER TABLE t MODIFY zone bigint");
    worker.await_log("Resyncing");
    await_that("the resync", || pair.is_synced());
    pair.source.run("INSERT INTO t VALUES (1, 0), (2, 5000000000)");
    await_that("the selected row", || pair.target.holds("sum(id) = 2 FROM t"));
    assert_eq!(worker.log().matches("streaming").count(), 1, "{}", worker.log());
}

#[test]
fn a_filter_sees_the_nulls_of_a_column_that_has_become_nullable() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, status varchar(9) NOT NULL)";
    let pair =
        from_mysql(Engine::Mysql, schema, r#"tables: [{name: t, where: "status <> 'private'"}]"#);
    let worker = pair.streaming();
    pair.source
        .run("INSERT INTO t VALUES (1, 'open'); ALTER TABLE t MODIFY status varchar(9) NULL");
    for id in [2, 4, 6] {
        pair.source.run(&format!("INSERT INTO t VALUES ({id}, NULL), ({id} + 1, 'open')"));
        await_that("the open row", || {
            pair.target.holds(&format!("count(*) = 1 FROM t WHERE id = {id} + 1"))
        });
    }
    assert_eq!(pair.target.value("SELECT id FROM t ORDER BY id"), "1 3 5 7", "{}", worker.log());
}

#[test]
fn a_bad_filter_is_named() {
    let pair = from_mysql(
        Engine::Mysql,
        "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE FUNCTION own() RETURNS int DETERMINISTIC RETURN 1",
        TABLE_T,
    );
    for (filter, said) in [
        ("id < unix_timestamp()", "UnstableFilter"),
        ("v < CURRENT_DATE", "UnstableFilter"),
        ("rand () < 0.5", "rand() is not known"),
        ("id = `own`()", "own() is not known"),
        ("id = @wanted", "variable"),
        ("id = @@server_id", "variable"),
        ("id IN (SELECT 1)", "subquery"),
        ("id = 1 # why", "comment"),
        ("id = 1 /*! OR 1 */", "comment"),
        ("id = ?", "parameter"),
        ("1) UNION (1", "bracket"),
        ("missing = 1", "Unknown column"),
        ("id = = 1", "the source rejected the filter"),
    ] {
        pair.set_spec(&format!("tables: [{{name: t, where: '{filter}'}}]"));
        pair.penstock("check").finish().expect(1, &["filter of", said]);
    }
    pair.set_spec(r#"tables: [{name: t, where: "json_extract(v, '$.a') = 1"}]"#);
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (1, 'canary')");
    assert!(
        !pair
            .penstock("run")
            .finish()
            .expect(1, &["InvalidFilter", "failed on a row"])
            .printed
            .contains("canary")
    );
}

#[test]
fn a_table_with_the_sources_own_definition_is_replicated_into_whatever_its_collation() {
    let table = "CREATE TABLE t (id varchar(9) PRIMARY KEY, email varchar(20) UNIQUE, size enum('s', 'm') NOT NULL, note text, at timestamp NULL)";
    for engine in MYSQL_ENGINES {
        let pair =
            Link::join(engine.source(), engine.target(), &table.replace(" UNIQUE", ""), TABLE_T);
        pair.target.run(table);
        for sql in [
            "INSERT INTO t VALUES ('abc', 'a@x', 's', 'é', now()), ('d', 'd@x', 'm', '', NULL)",
            "UPDATE t SET id = 'ABC', email = 'D@X' WHERE id = 'abc'; UPDATE t SET email = 'A@x' WHERE id = 'd'",
        ] {
            pair.source.run(sql);
            pair.sync();
            pair.difference("t", "id, email, size, note, at", "true").unwrap();
        }
        pair.source
            .run("INSERT INTO t (id, email, size) VALUES ('e', 'e@x', 's'), ('f', 'E@X', 's')");
        pair.penstock("run").finish().expect(1, &["TargetRejectedRow"]);
        assert_eq!(pair.target.number("SELECT count(*) FROM t"), 2);
    }
}

#[test]
fn a_target_with_counters_and_clocks_of_its_own_keeps_the_sources_values() {
    for engine in MYSQL_ENGINES {
        let columns = "code varchar(9), n int, at timestamp NULL";
        let schema = format!(
            "CREATE TABLE t (id int PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, 'a', 1, '2020-01-01')"
        );
        let pair = Link::join(engine.source(), engine.target(), &schema, TABLE_T);
        pair.target.run("CREATE TABLE t (id int PRIMARY KEY, code varchar(9), n int, at timestamp NOT NULL DEFAULT now())");
        pair.assert_stalls(&["TargetIncompatible", "column at", "would store the current time"]);

        pair.target.run(&format!(
            "DROP TABLE t; CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, {columns} ON UPDATE now(), UNIQUE (code))"
        ));
        pair.sync();
        pair.source.run("SET binlog_row_image = MINIMAL; UPDATE t SET n = 2");
        pair.sync();
        pair.difference("t", "id, code, n, at", "true").unwrap();

        pair.source.run("INSERT INTO t (id, code) VALUES (2, 'b'), (3, 'B')");
        pair.penstock("run").finish().expect(1, &["TargetRejectedRow", "unique"]);
        assert_eq!(pair.target.value("SELECT id FROM t"), "1");
    }
}

#[test]
fn an_invisible_column_is_copied_and_streamed() {
    for engine in MYSQL_ENGINES {
        let schema = "CREATE TABLE t (id int PRIMARY KEY, unseen int INVISIBLE, v int); INSERT INTO t (id, unseen, v) VALUES (1, 2, 3)";
        let pair = from_mysql(engine, schema, TABLE_T);
        pair.sync();
        pair.source.run("INSERT INTO t (id, unseen, v) VALUES (4, 5, 6)");
        pair.sync();
        pair.difference("t", "id, unseen, v", "true").unwrap();
    }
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
