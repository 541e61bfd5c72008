//! The statements that `check` prints clear their problem, and do no damage.

use penstock_e2e::{Engine, Link, MysqlDatabase, MysqlServer, Pair, Server, Store};
use serde_json::Value;

use crate::support::{MYSQL_ENGINES, TABLE_T};

const ALL: &str = "tables: [{name: '*'}]";

/// Runs every statement that `check` offers, risky ones too, until `--strict` passes. They must
/// include each of the `kinds`.
#[track_caller]
fn assert_fixed_by(pair: &Link<impl Store, impl Store>, run: impl Fn(&str, &str), kinds: &[&str]) {
    let mut ran = String::new();
    for _ in 0..5 {
        let json: Value =
            serde_json::from_str(&pair.penstock("check -o json").finish().printed).unwrap();
        let found = ["problems", "warnings"].iter().flat_map(|list| json[list].as_array().unwrap());
        for sql in found.map(|problem| &problem["sql"]).filter(|sql| sql.is_object()) {
            let text = sql["text"].as_str().unwrap();
            if !ran.contains(text) {
                run(sql["side"].as_str().unwrap(), text);
                ran += text;
            }
        }
    }
    pair.penstock("check --strict").finish().expect(0, &[]);
    kinds.iter().for_each(|kind| assert!(ran.contains(kind), "{kind} is not in: {ran}"));
}

#[test]
fn the_offered_statements_take_a_bare_postgresql_user_to_a_cutover() {
    let server = Server::start("wal_level = replica");
    let schema = "CREATE SCHEMA s; CREATE TABLE s.t (id serial PRIMARY KEY, n int, secret int); INSERT INTO s.t VALUES (1, NULL, 1);
                  ALTER TABLE s.t ENABLE ROW LEVEL SECURITY";
    let spec = "tables: [{name: s.t, columns: [{name: secret, mask: Nullify}]}], cutover: true";
    let pair = Pair::on(&server, Server::shared_target(), schema, spec);
    pair.edit("source: {", "source: {publication: mine, ");
    pair.source.admin().run(&format!("REVOKE {}_app FROM {}", pair.source.name, pair.source.user));
    pair.target.admin().run(
        "CREATE SCHEMA s; CREATE SEQUENCE s.ids; CREATE TABLE s.t (id int UNIQUE DEFAULT nextval('s.ids'), n int, secret int NOT NULL);
         ALTER TABLE s.t ENABLE ROW LEVEL SECURITY",
    );
    pair.target.admin().run(&format!("GRANT CREATE ON SCHEMA public TO {}", pair.target.user));
    let run = |side: &str, sql: &str| {
        if side == "source" { &pair.source } else { &pair.target }.admin().run(sql);
        if sql.starts_with("ALTER SYSTEM") {
            server.control(&["restart"]);
        }
    };
    let kinds = [
        "wal_level",
        "max_slot_wal_keep_size",
        "CREATE PUBLICATION",
        "GRANT USAGE ON SCHEMA",
        "GRANT SELECT ON \"s\"",
        "BYPASSRLS",
        "GRANT SELECT, INSERT",
        "SET NOT NULL",
        "DROP NOT NULL",
        "GRANT SELECT ON SEQUENCE",
        "GRANT SELECT, UPDATE ON SEQUENCE",
    ];
    assert_fixed_by(&pair, run, &kinds);
    pair.start().finish().expect(0, &["the cutover is complete"]);
    assert_eq!(pair.target.admin().value("TABLE s.t"), "1|NULL|NULL");
}

#[test]
fn the_offered_statements_prepare_a_bare_mysql_source() {
    for engine in MYSQL_ENGINES {
        let mut options = vec![
            "--binlog-format=MIXED",
            "--binlog-row-metadata=MINIMAL",
            "--binlog-row-image=MINIMAL",
        ];
        options.extend((engine == Engine::Mysql).then_some("--gtid-mode=OFF"));
        let server = MysqlServer::start(engine, &options);
        let schema = "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1), (2);
                      CREATE TABLE t (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)";
        let spec = "tables: [{name: t}, {name: keyless, where: n > 1}]";
        let pair =
            Link::join(MysqlDatabase::source(&server), Engine::Postgres.target(), schema, spec);
        pair.source.run(&format!(
            "REVOKE ALL, GRANT OPTION FROM {0}; GRANT SELECT ON t TO {0}; GRANT SELECT (n) ON keyless TO {0}",
            pair.source.name
        ));
        let kinds = [
            "binlog_format",
            "binlog_row_metadata",
            "binlog_row_image",
            "sync_binlog",
            "REPLICATION SLAVE",
            "LOCK TABLES",
            "TEMPORARY TABLES",
            "`parent`",
        ];
        assert_fixed_by(&pair, |_, sql| pair.source.run(sql), &kinds);
        pair.sync();
        assert_eq!(pair.target.value("TABLE keyless"), "2");
    }
}

#[test]
fn one_check_prints_every_fix_for_both_postgresql_databases() {
    let schema = "
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TABLE t (id int PRIMARY KEY, a text, b bigint, c int, m mood, lacking date);
        CREATE TABLE keyless (id int); CREATE TABLE indexed (id int NOT NULL UNIQUE); CREATE TABLE nothing (id int PRIMARY KEY);
        ALTER TABLE nothing REPLICA IDENTITY NOTHING; CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
        CREATE SCHEMA billing; CREATE TABLE billing.u (id serial PRIMARY KEY); INSERT INTO t VALUES (1, 'a', 1, 1, 'glad')";
    let names = ["t", "keyless", "indexed", "nothing", "deferred", "billing.u"]
        .map(|name| format!("{{name: {name}}}"));
    let pair = Pair::new(schema, &format!("tables: [{}], cutover: true", names.join(", ")));
    let (source, target) = (pair.source.admin(), pair.target.admin());
    source.run(&format!(
        "ALTER ROLE {0} NOREPLICATION; REVOKE {1}_app FROM {0}",
        source.user, source.name
    ));
    target.run(&format!(
        r#"REVOKE CREATE ON DATABASE {} FROM {}; CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE parent (id int PRIMARY KEY);
           CREATE TABLE t (id int, a varchar(5) COLLATE "C" DEFAULT 'x', b int DEFAULT 7, c date, m mood, own serial, needed int NOT NULL REFERENCES parent)"#,
        target.name, target.user
    ));
    let text = pair.penstock("check").finish().expect(
        1,
        &["column a of", "column b of", "column c of", "column lacking of", "column needed of"],
    );
    assert_eq!(text.printed.matches("_app\" TO").count(), 1, "{}", text.printed);
    assert!(text.printed.contains(r#"Give the column type: "integer" in tables[].columns"#));

    // A table without a usable key cannot be planned, so its target is looked at in the second round.
    pair.run_fixes(&source, &target);
    pair.run_fixes(&source, &target);
    pair.penstock("check").finish().expect(0, &["No problem found"]);
    let kept = "SELECT column_default, collation_name FROM information_schema.columns WHERE table_name = 't' AND column_name IN ('a', 'b') ORDER BY column_name";
    assert_eq!(target.value(kept), "'x'::character varying|C 7|NULL");
}

#[test]
fn a_superusers_tables_are_published_by_a_dba_and_never_by_becoming_that_user() {
    let pair = Pair::new("", ALL);
    let dba = pair.source.admin();
    (0..16).for_each(|at| dba.run(&format!("CREATE TABLE t{at} (id int PRIMARY KEY)")));
    let printed = pair.assert_stalls(&["must own the table", "source.publication"]).printed;
    assert!(!printed.contains("GRANT"), "{printed}");
    assert_eq!(pair.penstock("check").finish().printed.matches("must own the table").count(), 1);

    pair.edit("source: {", "source: {publication: mine, ");
    pair.run_fixes(&dba, &pair.target);
    pair.sync().expect(0, &["16 replicated, 0 not replicated"]);
    assert!(!dba.holds(&format!("pg_has_role('{}', 'postgres', 'MEMBER')", dba.user)));
}

#[test]
fn whole_rows_are_not_advised_where_they_would_make_updates_fail() {
    let schema = "CREATE TABLE virtual (n int, twice int GENERATED ALWAYS AS (n * 2) VIRTUAL);
                  CREATE TABLE listed (id int PRIMARY KEY, secret int); CREATE PUBLICATION theirs FOR TABLE listed (id)";
    let pair =
        Pair::new(schema, "tables: [{name: virtual}, {name: listed, target: log, history: {}}]");
    let printed =
        pair.penstock("check").finish().expect(1, &["public.virtual", "public.listed"]).printed;
    assert!(!printed.contains("ALTER TABLE"), "{printed}");
}

#[test]
fn a_fix_that_removes_something_is_only_offered() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY)", TABLE_T);
    pair.target.run(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE RULE r AS ON DELETE TO t DO INSTEAD NOTHING",
    );
    assert!(pair.run_fixes(&pair.source, &pair.target).contains("DROP RULE"));
    assert!(pair.target.holds("count(*) = 1 FROM pg_rules WHERE rulename = 'r'"));

    let json: Value =
        serde_json::from_str(&pair.penstock("check -o json").finish().expect(1, &[]).printed)
            .unwrap();
    let problem = &json["problems"][0];
    assert_eq!(
        (&json["passed"], &problem["reason"]),
        (&false.into(), &"TargetIncompatible".into())
    );
    assert_eq!(
        (&problem["sql"]["risky"], &problem["sql"]["side"]),
        (&true.into(), &"target".into())
    );
    pair.target.run(problem["sql"]["text"].as_str().unwrap());
    pair.penstock("check").finish().expect(0, &[]);
}

#[test]
fn a_modified_mysql_column_keeps_its_default_and_all_else() {
    for engine in MYSQL_ENGINES {
        let schema = "CREATE TABLE t (id bigint PRIMARY KEY, at timestamp NOT NULL, note text, n int, email text)";
        let pair = Link::join(Engine::Postgres.source(), engine.target(), schema, TABLE_T);
        pair.target.run(
            "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, at datetime NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
                             note varchar(9) NOT NULL DEFAULT 'it''s' COMMENT 'kept', n int, email varchar(99) CHARSET latin1 UNIQUE, own varchar(3) COLLATE latin1_bin NOT NULL COMMENT 'mine')",
        );
        pair.run_fixes(&pair.source, &pair.target);
        pair.sync();
        pair.target.run("SET sql_mode = 'STRICT_ALL_TABLES'; INSERT INTO t (at) VALUES ('2001-01-01'); UPDATE t SET n = 1; INSERT INTO t () VALUES ()");
        assert_eq!(
            pair.target.value("SELECT id, note, at > '2020-01-01' FROM t"),
            "1|it's|1 2|it's|1"
        );
        let kept = "SELECT column_comment, collation_name LIKE 'latin1_bin' FROM information_schema.columns
                    WHERE table_schema = DATABASE() AND table_name = 't' AND column_comment <> '' ORDER BY 1";
        assert_eq!(pair.target.value(kept), "kept|0 mine|1");

        // So does one that the pipeline alters by itself.
        pair.source.run("ALTER TABLE t ALTER n TYPE bigint");
        pair.target.run("ALTER TABLE t ALTER n SET DEFAULT 5");
        pair.sync();
        assert_eq!(
            pair.target.value("INSERT INTO t (id) VALUES (9); SELECT n FROM t WHERE id = 9"),
            "5"
        );
    }
}

#[test]
fn a_mysql_target_that_is_not_ready_for_the_tables_gets_statements_that_fix_it() {
    let server = MysqlServer::start(
        Engine::Mysql,
        &["--binlog-format=STATEMENT", "--sql-require-primary-key=ON"],
    );
    let schema = "CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1), (1)";
    let pair = Link::join(
        penstock_e2e::Database::source(Server::shared_source()),
        MysqlDatabase::target(&server),
        schema,
        TABLE_T,
    );
    pair.edit("target: {", "target: {schema: other, ");
    pair.assert_stalls(&["binlog_format is STATEMENT", "lacks the SELECT privilege"]);
    pair.run_fixes(&pair.source, &pair.target);
    pair.assert_stalls(&["sql_require_primary_key is ON", "the database does not exist"]);
    pair.run_fixes(&pair.source, &pair.target);
    pair.target.run("CREATE TABLE other.t (id int, own serial PRIMARY KEY)");
    pair.sync();
    assert_eq!(pair.target.value("SELECT id FROM other.t"), "1 1");

    pair.target.run("SET GLOBAL read_only = ON");
    pair.penstock("check").finish().expect(1, &["the server is read-only"]);
}
