//! What `reverse` refuses, and how it ends.

use penstock_e2e::{Engine, Pair, Store, await_that, reversible};

use crate::support::MASK_KEY;

const REVERSE: &str = "reverse: true, cutoverQuietPeriod: 100ms";

#[test]
fn reverse_is_refused_unless_the_target_is_a_faithful_copy() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY, v text)", "");
    let entries = "{name: t, where: id > 0}, {name: t, target: u, excludeColumns: [v]}, {name: t, target: w, columns: [{name: v, mask: Redact}]}";
    pair.set_spec(&format!("tables: [{entries}], onInvalid: SetNull, {REVERSE}, {MASK_KEY}"));
    pair.assert_stalls(&[
        "faithful copy",
        "where changes",
        "excludeColumns changes",
        "mask changes",
        "SetNull changes",
    ]);
    pair.set_spec("tables: [{name: t}], cutover: true, rollback: true");
    pair.penstock("check").finish().expect(2, &["rollback needs cutover: true and reverse: true"]);
}

#[test]
fn the_old_database_keeps_its_schema_and_its_rows_and_the_way_back_can_be_given_up() {
    let pair = reversible(
        Engine::Mysql,
        Engine::Postgres,
        &format!("tables: [{{name: t}}, {{name: tagged}}], {REVERSE}, cutover: false"),
    );
    let (old, new) = (&pair.source, &pair.target);
    old.run(
        "CREATE TABLE t (name varchar(9) CHARACTER SET latin1 PRIMARY KEY, born year, n int); INSERT INTO t VALUES ('bob', 1990, 1);
         CREATE TABLE tagged (id int PRIMARY KEY, tags set('a', 'b')); INSERT INTO tagged VALUES (1, 'a');
         CREATE TRIGGER bump BEFORE INSERT ON t FOR EACH ROW SET NEW.n = NEW.n + 1",
    );
    pair.sync();
    let said =
        ["trigger bump would fire again", "DROP TRIGGER", "FOR EACH ROW SET NEW.n = NEW.n + 1;"];
    pair.penstock("check").finish().expect(0, &said);
    pair.edit("cutover: false", "cutover: true");
    pair.assert_stalls(&said);
    assert!(new.holds("cutover IS NULL FROM _penstock_pipelines"));
    old.run("DROP TRIGGER bump");
    pair.sync().expect(0, &["Keep `penstock run` running"]);

    // The old database would take each of these for something else.
    for (row, reason) in
        [("('Bob', 1991, 2)", "TargetRejectedRow"), ("('ann', 69, 2)", "ValueDoesNotFit")]
    {
        new.run(&format!("INSERT INTO t VALUES {row}"));
        pair.penstock("run --until-synced")
            .finish()
            .expect(1, &[reason, "row on the new database"]);
        new.run("DELETE FROM t WHERE n = 2");
        pair.sync();
        assert_eq!(old.value("SELECT * FROM t"), "bob|1990|1");
    }

    new.run("UPDATE tagged SET tags = 'b,A'");
    new.run("CREATE TABLE later (id int PRIMARY KEY); ALTER TABLE t ADD extra int; INSERT INTO t VALUES ('zoë', 2001, 3, 4)");
    pair.assert_stalls(&["never alters the old one", "ADD `extra`"]);
    assert_eq!(old.columns("t"), "born n name");
    pair.run_fixes(old, new);
    pair.sync().expect(0, &["NotReplicatedBack: public.later"]);
    assert_eq!(old.value("SELECT * FROM t WHERE n = 3"), "zoë|2001|3|4");
    assert_eq!(old.value("SELECT tags FROM tagged"), "a,b");
    pair.penstock("verify").finish().expect(0, &["matches"]);

    pair.edit("reverse: true", "reverse: false");
    pair.start().finish().expect(0, &["the reverse replication has ended"]);
    assert!(
        new.holds("count(*) = 0 FROM pg_replication_slots WHERE database = current_database()")
    );
    pair.edit("reverse: false", "reverse: true");
    pair.start().finish().expect(1, &["the cutover was completed without reverse"]);
}

#[test]
fn a_kill_while_the_way_back_is_prepared_leaves_the_cutover_incomplete_and_loses_nothing() {
    let spec = format!("tables: [{{name: t}}], createTables: Complete, {REVERSE}, cutover: false");
    let pair = reversible(Engine::Postgres, Engine::Postgres, &spec);
    pair.source.run(
        "CREATE TABLE t (id serial PRIMARY KEY, up int REFERENCES t); INSERT INTO t DEFAULT VALUES",
    );
    pair.sync();
    // The reverse replication's slot cannot be created while this transaction is open.
    let writer = pair.target.another();
    writer.run("BEGIN; SELECT txid_current()");
    pair.edit("cutover: false", "cutover: true");
    let worker = pair.start();
    await_that("the seal", || pair.target.holds("cutover = 'sealed' FROM _penstock_pipelines"));
    worker.await_log("creating the replication slot");
    worker.kill();
    writer.run("COMMIT");

    assert!(!pair.sync().read_a_table());
    pair.target.run("INSERT INTO t (up) VALUES (1)");
    // A worker that has lost its state finds the way back from the two checkpoints.
    let state = pair.path(".penstock/test/state.json");
    let mut stored: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&state).unwrap()).unwrap();
    stored["cursors"].take();
    std::fs::write(&state, stored.to_string()).unwrap();
    assert!(!pair.sync().read_a_table());
    assert_eq!(pair.source.value("TABLE t ORDER BY id"), "1|NULL 2|1");

    pair.source.another().run("DELETE FROM _penstock_pipelines");
    pair.penstock("run --resync")
        .finish()
        .expect(1, &["no longer has the checkpoint of the reverse replication"]);
    pair.penstock("cleanup").finish().expect(0, &[]);
    assert!(
        pair.target
            .holds("count(*) = 0 FROM pg_replication_slots WHERE database = current_database()")
    );
}

#[test]
fn the_way_back_compares_json_by_value_and_check_names_the_old_database() {
    let pair = reversible(
        Engine::Mariadb,
        Engine::Postgres,
        &format!("tables: [{{name: t}}], {REVERSE}, cutover: true"),
    );
    pair.source.run(r#"CREATE TABLE t (id int PRIMARY KEY, doc json); INSERT INTO t VALUES (1, '{"b":1,"a":2}')"#);
    pair.edit("tables:", "createTables: Complete, tables:");
    pair.sync();
    pair.penstock("verify").finish().expect(0, &["matches"]);
    pair.target.run("ALTER TABLE t ADD extra int");
    pair.penstock("check").finish().expect(1, &["old table", "on the old database"]);
}

#[test]
fn cleanup_frees_the_source_even_if_it_cannot_ask_the_target_about_the_way_back() {
    let pair = reversible(
        Engine::Postgres,
        Engine::Postgres,
        &format!("tables: [{{name: t}}], {REVERSE}"),
    );
    pair.source.run("CREATE TABLE t (id int PRIMARY KEY)");
    pair.sync();
    let url = pair.target.url();
    pair.edit(&url, &format!("{url}_gone"));
    pair.penstock("cleanup").finish().expect(1, &["_gone"]);
    assert!(
        pair.source
            .holds("count(*) = 0 FROM pg_replication_slots WHERE database = current_database()")
    );
}
