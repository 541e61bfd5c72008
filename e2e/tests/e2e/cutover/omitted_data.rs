//! No command reports success while a table or a row was left out.

use std::process::Command;

use penstock_e2e::{
    Engine, Link, MysqlDatabase, MysqlServer, Pair, Store, await_that, output, tool,
};

use crate::support::{AnyPair, ClusterPipeline, TABLE_T};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
const COMMANDS: [&str; 3] = ["run --until-synced", "check", "verify"];

for_each_engine!([a_table_that_the_target_cannot_store_fails_each_command,]);

/// Each command warns and still passes, a cutover waits, and `mended` ends all of that.
#[track_caller]
fn assert_blocks_the_cutover(
    pair: &Link<impl Store, impl Store>,
    spec: &str,
    said: &[&str],
    mended: &str,
) {
    pair.set_spec(spec);
    for command in COMMANDS {
        let printed = pair.penstock(command).finish().expect(0, said).printed;
        assert!(
            printed.trim_end().lines().last().unwrap().starts_with("Source tables: "),
            "{printed}"
        );
        assert!(!printed.contains("No problem found"), "{printed}");
    }
    pair.set_spec(&format!("{spec}, cutover: true"));
    pair.assert_stalls(&[said[0], "cutover"]);
    assert_eq!(pair.target.value("SELECT cutover FROM _penstock_pipelines"), "NULL");

    pair.set_spec(&format!("{mended}, cutover: true"));
    let printed =
        pair.start().finish().expect(0, &["the cutover is complete", "Source tables: "]).printed;
    assert!(!printed.contains(said[0]), "{printed}");
}

#[test]
fn child_tables_block_the_cutover() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY); CREATE SCHEMA chunks; CREATE TABLE chunks.a (PRIMARY KEY (id)) INHERITS (t);
                  CREATE TABLE chunks.b () INHERITS (chunks.a); INSERT INTO chunks.a VALUES (1)";
    let said = ["ChildTablesLeftOut", "chunks.a, chunks.b", "1 replicated, 2 not replicated"];
    let mended = "tables: [{name: t}, {name: chunks.a}], excludeTables: [chunks.b]";
    assert_blocks_the_cutover(&Pair::new(schema, ""), TABLE_T, &said, mended);
}

#[test]
fn a_migration_warns_until_the_targets_child_tables_inherit_too() {
    let schema = format!(
        "{TABLE}; CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t); INSERT INTO child VALUES (2)"
    );
    let pair = Pair::new(&schema, "tables: [{name: '*'}], cutover: false");
    pair.sync().expect(0, &["InheritanceLeftOut", "public.child"]);
    pair.target.run("ALTER TABLE child INHERIT t");
    pair.source.run("INSERT INTO child VALUES (1); DELETE FROM ONLY t");
    assert!(!pair.sync().printed.contains("InheritanceLeftOut"));
    assert_eq!(pair.target.value("SELECT id FROM t ORDER BY id"), "1 2");
}

#[test]
fn large_objects_block_the_cutover() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, photo oid); INSERT INTO t VALUES (1, lo_from_bytea(0, 'x'))",
        TABLE_T,
    );
    let mended = format!("{TABLE_T}, excludeTables: [pg_catalog.pg_largeobject]");
    pair.target.admin().run(&format!("CREATE ROLE {}_app", pair.source.name));
    let printed = pair.sync().printed;
    let command = printed.split("use: ").nth(1).unwrap().lines().next().unwrap();
    let [source, target] = [&pair.source, &pair.target].map(|database| {
        format!(
            "'host={} port={} user=postgres dbname={}'",
            database.server.folder.display(),
            database.server.port,
            database.name
        )
    });
    let command = command
        .replace("SOURCE", &source)
        .replace("TARGET", &format!("-v ON_ERROR_STOP=1 {target}"));
    output(
        Command::new("/bin/sh").args(["-c", &command]).env("PATH", tool("psql").parent().unwrap()),
    );
    assert_eq!(pair.target.admin().value("SELECT encode(lo_get(photo), 'escape') FROM t"), "x");

    assert_blocks_the_cutover(&pair, TABLE_T, &["LargeObjectsLeftOut"], &mended);
}

#[test]
fn a_wildcard_that_matches_nothing_blocks_the_cutover() {
    let said = ["WildcardUnmatched", "pubic.*", "0 replicated, 1 not replicated (1 not selected)"];
    assert_blocks_the_cutover(&Pair::new(TABLE, ""), "tables: [{name: 'pubic.*'}]", &said, TABLE_T);
}

#[test]
fn a_schema_that_a_bare_star_misses_blocks_the_cutover() {
    let pair = Pair::new(
        &format!("{TABLE}; CREATE SCHEMA billing; CREATE TABLE billing.u (id int PRIMARY KEY)"),
        "",
    );
    assert_blocks_the_cutover(
        &pair,
        "tables: [{name: '*'}]",
        &["SchemaLeftOut", "billing.u"],
        "tables: [{name: 'public.*'}]",
    );
    assert!(pair.target.holds("to_regclass('billing.u') IS NULL"));
}

#[test]
fn a_history_that_overrides_a_wildcard_blocks_the_cutover() {
    let pair = Pair::new(&format!("{TABLE}; ALTER TABLE t REPLICA IDENTITY FULL"), "");
    let spec = "tables: [{name: '*'}, {name: t, target: log, history: {}}]";
    let said = ["MirrorOverridden", "public.t", "1 with only a history"];
    assert_blocks_the_cutover(&pair, spec, &said, &spec.replace(']', ", {name: t}]"));
    pair.assert_mirrored("t");
}

#[test]
fn tables_that_the_user_may_not_see_block_the_cutover() {
    let source = MysqlDatabase::source(MysqlServer::shared_source(Engine::Mysql));
    source.run(&format!("{TABLE}; CREATE TABLE unseen LIKE t; REVOKE ALL ON {0}.* FROM {0}; GRANT SELECT ON t TO {0}", source.name));
    let pair = Link::join(source, Engine::Postgres.target(), "", "");
    assert_blocks_the_cutover(&pair, "tables: [{name: '*'}]", &["TablesHidden"], TABLE_T);
}

fn a_table_that_the_target_cannot_store_fails_each_command(pair: AnyPair) {
    pair.source.run(&format!(
        "{TABLE}; CREATE TABLE keyless (id int); CREATE TABLE wide (id int PRIMARY KEY, n bigint)"
    ));
    pair.target.run("CREATE TABLE wide (id int PRIMARY KEY, n smallint)");
    pair.set_spec("tables: [{name: '*'}]");
    for command in COMMANDS {
        let printed = pair
            .penstock(command)
            .finish()
            .expect(1, &["TargetIncompatible", "1 replicated, 2 not replicated (2 skipped)"])
            .printed;
        assert!(!printed.contains("No problem found"), "{printed}");
    }
    pair.difference("t", "id", "true").unwrap();

    // A table without a key is skipped for a documented reason.
    pair.set_spec("tables: [{name: '*'}], excludeTables: [wide]");
    for command in COMMANDS {
        pair.penstock(command).finish().expect(0, &["(1 skipped, 1 in excludeTables)"]);
        pair.penstock(&format!("{command} --strict")).finish().expect(1, &["--strict"]);
    }
    pair.edit("excludeTables", "cutover: true, excludeTables");
    pair.assert_stalls(&["keyless", "cutover"]);
}

#[test]
fn strict_passes_only_without_a_warning() {
    let server = penstock_e2e::Server::start("max_slot_wal_keep_size = 1GB");
    let schema = format!(
        "{TABLE}; CREATE TABLE users (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE users_eu PARTITION OF users DEFAULT;
         CREATE MATERIALIZED VIEW totals AS SELECT 1"
    );
    let pair = Pair::on(&server, &server, &schema, "tables: [{name: '*'}]");
    for command in COMMANDS {
        pair.penstock(&format!("{command} --strict"))
            .finish()
            .expect(0, &["2 replicated, 0 not replicated."]);
    }
    for (more, said) in [
        ("excludeTables: [Users]", "the name matches no table, and public.users is replicated"),
        ("excludeTables: [users_eu]", "the name is a partition of public.users"),
        ("cutover: false", "ViewLeftOut: public.totals"),
    ] {
        pair.set_spec(&format!("tables: [{{name: '*'}}], {more}"));
        pair.penstock("check").finish().expect(0, &[said]);
        pair.penstock("check --strict").finish().expect(1, &[said]);
    }
}

#[test]
fn status_has_the_warnings_and_says_what_blocks_the_cutover() {
    let pipeline = ClusterPipeline::new("warned");
    pipeline.pair.source.run("CREATE TABLE child () INHERITS (t)");
    let _worker = pipeline.run(&format!("{TABLE_T}, cutover: true"));
    assert!(pipeline.await_condition("Completed", "False/DataLeftOut").contains("public.child"));
    assert_eq!(pipeline.status()["warnings"][0]["reason"], "ChildTablesLeftOut");
    pipeline.await_event("ChildTablesLeftOut", "public.child");

    pipeline.pair.source.run("DROP TABLE child");
    assert!(
        pipeline
            .await_condition("Completed", "True/Completed")
            .contains("1 replicated, 1 not replicated")
    );
    await_that("the warning to go", || {
        !pipeline.status()["warnings"].to_string().contains("Child")
    });
}
