//! Tables that already exist on a PostgreSQL target: their rows, constraints, triggers and columns.

use penstock_e2e::{Pair, Server, Store};

use crate::support::{LARGE_TEXT, TABLE_T};

#[test]
fn a_table_that_has_rows_is_refused_and_left_alone() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)", TABLE_T);
    pair.target.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (7)");
    pair.assert_stalls(&["TargetNotEmpty", "public.t"]);
    assert_eq!(
        (pair.target.value("TABLE t"), pair.source.replication_objects()),
        ("7".into(), String::new())
    );
}

#[test]
fn foreign_keys_and_triggers_do_not_act_on_replicated_rows() {
    let schema = "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE)";
    let pair = Pair::new(schema, "tables: [{name: child}, {name: parent, where: id > 1}]");
    pair.source.run(
        "INSERT INTO parent VALUES (1), (2), (3); INSERT INTO child VALUES (1, 1), (2, 2), (3, 3)",
    );
    pair.target.run(&format!(
        "{schema}; CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
         CREATE TRIGGER fail BEFORE INSERT OR UPDATE ON child FOR EACH ROW EXECUTE FUNCTION fail()"
    ));
    let grant =
        format!("GRANT SET ON PARAMETER session_replication_role TO \"{}\";", pair.target.user);
    pair.assert_stalls(&["MissingPrivilege", "public.child", &grant]);
    pair.target.admin().run(&grant);

    for sql in [
        "",
        "DELETE FROM parent WHERE id = 2; UPDATE child SET parent = 3",
        "TRUNCATE parent CASCADE",
    ] {
        pair.source.run(sql);
        pair.sync();
        pair.assert_mirrored("child");
        pair.assert_equal("SELECT * FROM parent WHERE id > 1", "TABLE parent");
    }
}

#[test]
fn a_unique_value_may_change_hands() {
    for index in [
        "(email)",
        "(lower(email)) WHERE id < 100",
        "(email COLLATE \"C\", team) NULLS NOT DISTINCT",
        "(email, md5(large))",
    ] {
        let table = "CREATE TABLE t (id int PRIMARY KEY, email text, team int, large text)";
        let pair = Pair::new(
            &format!(
                "{table}; INSERT INTO t SELECT n, 'e' || n, NULL, {LARGE_TEXT} FROM generate_series(1, 3) AS n"
            ),
            TABLE_T,
        );
        pair.target.run(&format!("{table}; CREATE UNIQUE INDEX ON t {index}"));
        pair.sync();
        pair.source.run("UPDATE t SET email = 'e' || id % 3 + 1; DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (4, 'e1')");
        pair.sync();
        pair.assert_mirrored("t");
    }
}

#[test]
fn rows_that_collide_only_on_the_target_stall_until_the_source_makes_them_distinct() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, email text); INSERT INTO t VALUES (1, 'private@example.com')",
        TABLE_T,
    );
    pair.target.run("CREATE TABLE t (id int PRIMARY KEY, email text UNIQUE)");
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (2, 'private@example.com'), (3, 'c'), (4, 'c')");
    let stalled = pair
        .penstock("run --until-synced")
        .finish()
        .expect(1, &["TargetRejectedRow", "public.t", "unique"]);
    assert!(!stalled.printed.contains("private@"));
    assert_eq!(pair.target.value("SELECT id FROM t"), "1");

    pair.source.run("UPDATE t SET email = id WHERE id IN (2, 4)");
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn a_row_that_a_constraint_refuses_stalls_without_its_values_and_is_not_lost() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY, v text)", TABLE_T);
    pair.target
        .run("CREATE TABLE t (id int PRIMARY KEY, v text CONSTRAINT short CHECK (length(v) < 5))");
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (1, 'confidential')");
    let stalled =
        pair.penstock("run").finish().expect(1, &["TargetRejectedRow", "public.t", "short"]);
    assert!(!stalled.printed.contains("confidential"));
    pair.target.run("ALTER TABLE t DROP CONSTRAINT short");
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn a_table_of_the_users_may_be_wider_reordered_and_partitioned() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, price numeric(5, 2), code varchar(3), at timestamp(0), token uuid);
                  INSERT INTO t SELECT n, n / 7.0, n, now(), gen_random_uuid() FROM generate_series(1, 500) AS n";
    let pair = Pair::new(schema, TABLE_T);
    pair.target.run(
        "CREATE TABLE t (token text, at timestamp, code text, price numeric(9, 4), id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                         own text NOT NULL DEFAULT 'default') PARTITION BY HASH (id);
         CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
    );
    pair.sync();
    pair.target.run("UPDATE t SET own = 'kept' WHERE id = 1");
    pair.source.run("UPDATE t SET price = 1 WHERE id < 5; DELETE FROM t WHERE id = 9; INSERT INTO t VALUES (501)");
    pair.sync();
    pair.assert_equal(
        "SELECT id, price::numeric(9, 4), code, at, token FROM t",
        "SELECT id, price, code, at, token FROM t",
    );
    assert_eq!(pair.target.value("SELECT own FROM t WHERE id = 1"), "kept");
}

#[test]
fn a_column_that_would_round_or_cut_is_refused() {
    let narrower = [
        ("bigint", "integer"),
        ("numeric(6,3)", "numeric(6,2)"),
        ("numeric(6,2)", "numeric(6,3)"),
        ("numeric", "numeric(30,10)"),
        ("integer", "numeric(9,0)"),
        ("text", "character varying(200)"),
        ("character varying(9)[]", "character varying(8)[]"),
        ("character varying(9)", "character(9)"),
        ("timestamp without time zone", "timestamp(3) without time zone"),
        ("timestamp with time zone", "timestamp without time zone"),
        ("double precision", "real"),
        ("json", "jsonb"),
    ];
    let entries: Vec<String> = (0..narrower.len()).map(|at| format!("{{name: t{at}}}")).collect();
    let pair = Pair::new("", &format!("tables: [{}]", entries.join(", ")));
    let mut said = vec!["TargetIncompatible".to_owned()];
    for (at, (source, target)) in narrower.iter().enumerate() {
        pair.source.run(&format!("CREATE TABLE t{at} (id int PRIMARY KEY, v {source})"));
        pair.target.run(&format!("CREATE TABLE t{at} (id int PRIMARY KEY, v {target})"));
        said.push(format!(r#"ALTER TABLE "public"."t{at}" ALTER COLUMN "v" TYPE {source};"#));
    }
    pair.assert_stalls(&Vec::from_iter(said.iter().map(String::as_str)));
    assert_eq!(pair.source.replication_objects(), "");

    said[1..].iter().for_each(|fix| pair.target.run(fix));
    pair.sync();
}

#[test]
fn a_table_of_another_shape_is_refused_with_its_fix() {
    let pair = Pair::new(
        "CREATE TYPE e AS ENUM ('a', 'b'); CREATE TABLE t (id text PRIMARY KEY, v e)",
        TABLE_T,
    );
    pair.target.run("CREATE TYPE e AS ENUM ('a'); CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)");
    pair.target
        .admin()
        .run(&format!("GRANT SET ON PARAMETER session_replication_role TO {}", pair.target.user));
    for (columns, said) in [
        ("id text PRIMARY KEY", "ADD COLUMN \"v\""),
        ("id text, v text", "ADD UNIQUE (\"id\")"),
        ("id text PRIMARY KEY DEFERRABLE, v text", "or only a deferrable one"),
        ("id text PRIMARY KEY, v text, own int NOT NULL", "DROP NOT NULL"),
        ("id text PRIMARY KEY, v e", "ADD VALUE IF NOT EXISTS 'b'"),
        ("id text COLLATE blind PRIMARY KEY, v text", "two different source keys as equal"),
        ("id text PRIMARY KEY, v text GENERATED ALWAYS AS (id) STORED", "excludeColumns"),
    ] {
        pair.target.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})"));
        pair.assert_stalls(&["TargetIncompatible", "public.t", said]);
    }
}

#[test]
fn a_table_has_one_writer() {
    let server = Server::start("");
    let pair = Pair::on(
        &server,
        &server,
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY)",
        "tables: [{name: t}, {name: u, target: t}]",
    );
    pair.assert_stalls(&["TargetConflict", "public.t", "two entries"]);

    pair.set_spec(TABLE_T);
    pair.edit(&pair.target.url(), &pair.source.url());
    pair.assert_stalls(&["TargetConflict", "also a source table"]);

    pair.set_spec(TABLE_T);
    pair.sync();
    pair.edit("{name: test}", "{name: second}");
    pair.assert_stalls(&["TargetConflict", "pipeline default/test already writes to the table"]);
}

#[test]
fn a_rule_and_a_publication_that_would_refuse_deletes_are_named() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)",
        "tables: [{name: t}]",
    );
    pair.target.run(
        "CREATE TABLE t (id int NOT NULL UNIQUE); CREATE PUBLICATION onward FOR TABLE t;
         CREATE RULE keep AS ON DELETE TO t DO INSTEAD NOTHING",
    );
    pair.target.run(pair.assert_stalls(&["TargetIncompatible", "DROP RULE"]).fix());
    pair.sync();
    pair.source.run("DELETE FROM t");
    pair.penstock("run --until-synced")
        .finish()
        .expect(1, &["TargetIncompatible", "REPLICA IDENTITY FULL"]);
    pair.target.log_whole_rows("t");
    pair.sync();
    pair.assert_mirrored("t");
}
