//! Bad input is refused with a reason, an object and a fix, and leaves the source as it was.

use penstock_e2e::{Finished, Pair, Server, Store, await_that};

const SCHEMA: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v text, at timestamptz); INSERT INTO t VALUES (1)";

#[track_caller]
fn assert_refused(pair: &Pair, said: &[&str]) -> Finished {
    let stalled = pair.assert_stalls(&[said, &["fix: "]].concat());
    assert_eq!(pair.source.replication_objects(), "");
    assert_eq!(
        pair.target.value("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"),
        ""
    );
    stalled
}

#[test]
fn a_bad_manifest_is_a_usage_error() {
    let pair = Pair::new(SCHEMA, "");
    for (spec, said) in [
        ("tables: [{name: t, exclude: [v]}]", "unknown field spec.tables[0].exclude"),
        ("tables: [{name: t, includeColumns: [v], excludeColumns: [at]}]", "not both"),
        ("tables: []", "between 1 and 2500"),
    ] {
        pair.set_spec(spec);
        for command in ["check", "run", "cleanup"] {
            pair.penstock(command).finish().expect(2, &["InvalidSpec", said]);
        }
    }
}

#[test]
fn a_bad_entry_is_named() {
    let pair = Pair::new(
        &format!(
            "{SCHEMA}; CREATE VIEW view AS TABLE t; CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY)"
        ),
        "",
    );
    for (entry, said) in [
        ("name: T", ["TableNotFound", "public.T"]),
        ("name: 'public.*', target: u", ["InvalidSpec", "the entry has a target"]),
        ("name: 't*'}, {name: '*.*t'", ["InvalidSpec", "could match both"]),
        ("name: view", ["Unsupported", "public.view"]),
        ("name: unlogged", ["Unsupported", "public.unlogged"]),
        ("name: t, excludeColumns: [V]", ["ColumnNotFound", "column V of public.t"]),
        ("name: t, includeColumns: [w]", ["ColumnNotFound", "column w of public.t"]),
        ("name: t, excludeColumns: [id]", ["KeyExcluded", "column id of public.t"]),
        (&format!("name: t, target: {}", "é".repeat(32)), ["InvalidSpec", "63 bytes"]),
    ] {
        pair.set_spec(&format!("tables: [{{{entry}}}]"));
        assert_refused(&pair, &said);
    }
}

#[test]
fn a_bad_filter_is_named() {
    let function = "CREATE FUNCTION allowed(int) RETURNS bool STABLE LANGUAGE sql AS 'SELECT $1 IN (SELECT 1)'";
    let pair = Pair::new(&format!("{SCHEMA}; {function}"), "");
    for (filter, reason, said) in [
        ("missing = 1", "InvalidFilter", "\"missing\" does not exist"),
        ("id +", "InvalidFilter", "syntax error"),
        ("id", "InvalidFilter", "must be type boolean"),
        ("id = 'x'", "InvalidFilter", "invalid input syntax"),
        ("count(*) > 0", "InvalidFilter", "aggregate"),
        ("xmin::text = '1'", "InvalidFilter", "xmin"),
        ("true); DROP TABLE t; --", "InvalidFilter", "not open"),
        ("at > now() - interval '1 day'", "UnstableFilter", "now()"),
        ("at > CURRENT_DATE", "UnstableFilter", "current_date"),
        ("at > 'Yesterday'", "UnstableFilter", "'Yesterday' depends on the current time"),
        ("at > 'now'::text::date", "UnstableFilter", "'now' depends on the current time"),
        ("age(at) < '1 day'", "UnstableFilter", "age()"),
        ("random() < 0.5", "UnstableFilter", "random()"),
        ("v = current_setting('app.tenant')", "UnstableFilter", "current_setting()"),
        ("allowed(id)", "UnstableFilter", "allowed()"),
        ("id IN (SELECT 1)", "UnstableFilter", "subquery"),
    ] {
        pair.set_spec(&format!(r#"tables: [{{name: t, where: "{filter}"}}]"#));
        assert_refused(&pair, &[reason, "filter of public.t", said]);
    }
}

#[test]
fn a_table_whose_writes_would_fail_once_published_is_never_published() {
    let pair = Pair::new(SCHEMA, "tables: [{name: t}, {name: bad}]");
    for (definition, said) in [
        ("(id int)", "ADD PRIMARY KEY"),
        ("(id int PRIMARY KEY DEFERRABLE)", "NOT DEFERRABLE"),
        (
            "(id int PRIMARY KEY); ALTER TABLE bad REPLICA IDENTITY NOTHING",
            "REPLICA IDENTITY DEFAULT",
        ),
        (
            "(id int PRIMARY KEY, n int GENERATED ALWAYS AS (1) VIRTUAL); ALTER TABLE bad REPLICA IDENTITY FULL",
            "virtual",
        ),
        (
            "(id int PRIMARY KEY); CREATE UNIQUE INDEX i ON bad (id); ALTER TABLE bad REPLICA IDENTITY USING INDEX i; DROP INDEX i",
            "is gone",
        ),
        (
            "(id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE bad_leaf PARTITION OF bad DEFAULT; ALTER TABLE bad_leaf REPLICA IDENTITY NOTHING",
            "bad_leaf",
        ),
    ] {
        pair.source.run(&format!(
            "DROP TABLE IF EXISTS bad; CREATE TABLE bad {definition}; INSERT INTO bad VALUES (1)"
        ));
        assert_refused(&pair, &["NoUsableKey", "public.bad", said]);
        pair.source.run("UPDATE bad SET id = 2; DELETE FROM bad");
    }
}

#[test]
fn each_missing_privilege_comes_with_the_statement_that_grants_it() {
    let pair = Pair::new(SCHEMA, "tables: [{name: t}]");
    let (source, target) = (pair.source.admin(), pair.target.admin());
    for (database, revoke) in [
        (&source, format!("ALTER ROLE {} NOREPLICATION", source.user)),
        (&source, format!("REVOKE {}_app FROM {}", source.name, source.user)),
        (
            &source,
            format!("REVOKE CREATE ON DATABASE {0} FROM {0}_app, {1}", source.name, source.user),
        ),
        (&source, "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY".into()),
        (&target, format!("REVOKE CREATE ON SCHEMA public FROM {}", target.user)),
    ] {
        database.run(&revoke);
        database.run(assert_refused(&pair, &["MissingPrivilege", &database.user]).fix());
        pair.penstock("check").finish().expect(0, &[]);
    }
    pair.sync();
    assert_eq!(pair.target.value("SELECT id FROM t"), "1");
}

#[test]
fn a_bad_connection_is_named() {
    let pair = Pair::new(SCHEMA, "");
    let database = format!("/{}'", pair.source.name);
    for (from, to, said) in [
        ("password: \"", "password: \"wrong", ["AuthenticationFailed", "source 127.0.0.1"]),
        (
            ", passwordSecretRef: {name: db, key: password}",
            "",
            ["AuthenticationFailed", "password missing"],
        ),
        (&database, "/absent'", ["InvalidUrl", "\"absent\" does not exist"]),
        (&database, "/x?sslmode=on'", ["InvalidUrl", "sslmode"]),
        (&database, "/x?sslmode=require'", ["TlsFailed", "does not offer TLS"]),
        ("postgres://", "oracle://", ["InvalidUrl", "source URL"]),
    ] {
        pair.set_spec("tables: [{name: t}]");
        pair.edit(from, to);
        assert_refused(&pair, &said);
    }
}

#[test]
fn a_source_that_is_not_set_up_for_logical_replication_is_refused() {
    let server = Server::start(
        "wal_level = replica\nmax_replication_slots = 0\nsynchronous_standby_names = '*'\nsynchronous_commit = local",
    );
    let pair = Pair::on(&server, &server, SCHEMA, "tables: [{name: t}]");
    assert_refused(
        &pair,
        &[
            "SourceMisconfigured",
            "wal_level = logical",
            "max_replication_slots",
            "synchronous_standby_names",
        ],
    );
}

#[test]
fn check_lists_every_problem_at_once_or_else_the_plan_and_changes_nothing() {
    let pair = Pair::new(
        SCHEMA,
        "tables: [{name: a}, {name: t, excludeColumns: [id]}, {name: t, target: u, where: x}]",
    );
    pair.penstock("check").finish().expect(1, &["TableNotFound", "KeyExcluded", "InvalidFilter"]);

    pair.set_spec("tables: [{name: t, excludeColumns: [v]}]");
    pair.penstock("check").finish().expect(
        0,
        &[
            "max_slot_wal_keep_size is unlimited",
            "create a publication",
            "copy public.t (2 of 3 columns",
        ],
    );
    assert_eq!(pair.source.replication_objects(), "");
    assert!(
        pair.target.holds("count(*) = 0 FROM pg_tables WHERE schemaname = 'public'")
            && !pair.path(".penstock").exists()
    );

    let _worker = pair.streaming();
    pair.penstock("check")
        .finish()
        .expect(0, &[&format!("resume from replication slot {}", pair.slot()), "stream public.t"]);
}

#[test]
fn a_locked_table_never_makes_the_application_wait_behind_the_worker() {
    let pair = Pair::new(SCHEMA, "tables: [{name: t}]");
    let migration = pair.source.admin();
    migration.run("BEGIN; LOCK t IN SHARE UPDATE EXCLUSIVE MODE");
    let worker = pair.penstock("run --until-synced");
    await_that("the worker to wait", || {
        migration.holds("count(*) > 0 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted")
    });
    pair.source.run("SET lock_timeout = '1ms'; UPDATE t SET v = 'written'");
    worker.await_log("Blocked");
    migration.run("COMMIT");
    worker.finish().expect(0, &[]);
    pair.assert_mirrored("t");
}

#[test]
fn row_security_that_is_turned_on_later_stalls_a_resync_and_prunes_nothing() {
    let pair = Pair::new(SCHEMA, "tables: [{name: t}]");
    pair.sync();
    pair.source.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    let resync = pair.penstock("run --until-synced --resync").finish();
    resync.expect(1, &["MissingPrivilege", "BYPASSRLS"]);
    assert_eq!(pair.target.value("SELECT id FROM t"), "1");
}
