//! The cutover that ends a migration, from the command line and in a cluster.

use penstock_e2e::{Engine, Link, Pair, Store, await_that};

use crate::support::{AnyPair, CLUSTER, ClusterPipeline, TABLE_T, from_mysql};

for_pairing!(
    postgres_to_postgres,
    Postgres,
    Postgres,
    [the_sample_migrates_under_load_and_the_application_goes_on,]
);
for_each_mysql_pairing!([the_sample_migrates_under_load_and_the_application_goes_on,]);

fn counted(store: &dyn Store) -> String {
    format!(
        "CREATE TABLE t (id {} PRIMARY KEY, n int)",
        store.dialect("serial", "int AUTO_INCREMENT")
    )
}

fn the_sample_migrates_under_load_and_the_application_goes_on(pair: AnyPair) {
    let insert = "INSERT INTO t (n) VALUES (1)";
    pair.source.run(&counted(&pair.source));
    pair.use_sample("migration.yaml");
    // A minimal table gets its counter only from the cutover.
    pair.edit("createTables: Complete", "createTables: Minimal");
    let worker = pair.start();
    await_that("the copy", || {
        pair.source.run(insert);
        pair.is_synced()
    });
    worker.kill();

    pair.edit("cutover: false", "cutover: true");
    let worker = pair.start();
    await_that("it to say why it waits", || {
        pair.source.run(insert);
        worker.log().contains(".t is still being written")
    });
    // The newest number is in no row, and must not be given out again.
    let newest = pair.source.number(&format!("{insert}; SELECT max(id) FROM t"));
    pair.source.run(&format!("DELETE FROM t WHERE id = {newest}"));
    worker.finish().expect(0, &["the cutover is complete"]);
    pair.difference("t", "id, n", "true").unwrap();
    pair.target.run("INSERT INTO t (n) VALUES (2)");
    assert!(pair.target.number("SELECT id FROM t WHERE n = 2") > newest);

    pair.edit("cutover: true", "cutover: false");
    pair.source.run("DELETE FROM t");
    pair.penstock("run --resync --state-dir other")
        .finish()
        .expect(0, &["the cutover is complete"]);
    assert!(pair.target.holds("count(*) > 2 FROM t"));
}

#[test]
fn a_run_that_is_stopped_before_its_end_does_not_report_success() {
    let pair = Pair::new("", &format!("{TABLE_T}, cutover: true"));
    pair.source.run(&counted(&pair.source));
    for (command, status) in [("run --until-synced", 1), ("run", 0)] {
        let worker = pair.penstock(command);
        await_that("the cutover to wait for the writes", || {
            pair.source.run("INSERT INTO t (n) VALUES (1)");
            worker.log().contains(".t is still being written")
        });
        worker.terminate().expect(status, &["stopped before the cutover was complete"]);
    }
    pair.sync().expect(0, &["The cutover is complete."]);
}

#[test]
fn a_cutover_survives_a_kill_at_each_step() {
    let pair = Pair::new("", &format!("{TABLE_T}, cutover: true"));
    pair.source.run(&format!("{}; INSERT INTO t (n) VALUES (1)", counted(&pair.source)));
    pair.target.run(&counted(&pair.target));
    let (writer, holder) = (pair.source.admin(), pair.target.admin());
    let step = || pair.target.value("SELECT cutover FROM _penstock_pipelines");

    let worker = pair.start();
    await_that("the copy", || pair.is_synced());
    writer.run("BEGIN; INSERT INTO t (n) VALUES (2)");
    // Each step waits for a lock that the test holds.
    holder.run(
        "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS
             $$BEGIN PERFORM pg_advisory_xact_lock(length(new.cutover)); RETURN new; END$$;
         CREATE TRIGGER pause BEFORE UPDATE OF cutover ON _penstock_pipelines FOR EACH ROW EXECUTE FUNCTION pause();
         ALTER TABLE _penstock_pipelines ENABLE ALWAYS TRIGGER pause;
         SELECT pg_advisory_lock(length('sealed')), pg_advisory_lock(length('completed'))",
    );
    worker.await_log("which is writing to the source table");
    worker.kill();
    writer.run("COMMIT");

    for (next, before) in [("sealed", "NULL"), ("completed", "sealed")] {
        let worker = pair.start();
        let waits = format!(
            "count(*) > 0 FROM pg_locks WHERE NOT granted AND objid = length('{next}') AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
        );
        await_that(next, || holder.holds(&waits));
        worker.kill();
        assert_eq!(step(), before);
        assert_eq!(pair.source.replication_objects().is_empty(), next == "completed");
        holder.run(&format!("SELECT pg_advisory_unlock(length('{next}'))"));
    }
    pair.start().finish().expect(0, &["the cutover is complete"]);
    pair.assert_mirrored("t");
    assert_eq!(pair.target.number("INSERT INTO t DEFAULT VALUES RETURNING id"), 3);
}

#[test]
fn a_cutover_moves_a_counter_that_the_target_already_has() {
    let pair = Link::join(
        Engine::Postgres.source(),
        Engine::Mysql.target(),
        "",
        &format!("{TABLE_T}, cutover: true"),
    );
    pair.source.run(&format!("{}; SELECT setval('t_id_seq', 500)", counted(&pair.source)));
    pair.target.run(&counted(&pair.target));
    pair.start().finish().expect(0, &["the cutover is complete"]);
    assert_eq!(pair.target.number("INSERT INTO t (n) VALUES (1); SELECT id FROM t"), 501);
}

#[test]
fn a_cutover_in_a_cluster_says_what_it_waits_for_and_cannot_be_undone() {
    let (pipeline, _worker) = ClusterPipeline::running("cutover");
    pipeline.apply(&format!("{TABLE_T}, cutover: true"));
    await_that("the writes to be named", || {
        pipeline.pair.source.run("UPDATE t SET v = v || 'x'");
        pipeline.status()["conditions"].to_string().contains("public.t is still being written")
    });
    pipeline.await_condition("Completed", "True/Completed");
    pipeline.await_condition("Ready", "True/Completed");
    pipeline.await_event("Completed", "cutover");
    assert_eq!(
        (pipeline.argo_health(), pipeline.pair.source.replication_objects()),
        ("Healthy".into(), "".into())
    );
    pipeline.pair.assert_mirrored("t");

    for spec in [TABLE_T, &format!("{TABLE_T}, cutover: false")] {
        let refused = CLUSTER.apply("cutover", &pipeline.manifest(spec)).unwrap_err();
        assert!(refused.contains("cannot be undone"), "{refused}");
    }
    let too_late = pipeline.manifest(&format!("{TABLE_T}, cutover: true, reverse: true"));
    assert!(CLUSTER.apply("cutover", &too_late).unwrap_err().contains("before the cutover"));
    pipeline.kubectl("delete pipeline/p --timeout=100s");
    pipeline.pair.assert_mirrored("t");
}

#[test]
fn a_cutover_waits_for_a_skipped_table_and_lets_the_applications_role_insert() {
    let schema =
        "CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY); INSERT INTO t VALUES (7);
                  CREATE TABLE old (id int PRIMARY KEY) ENGINE = MyISAM";
    let pair = from_mysql(Engine::Mysql, schema, "tables: [{name: '*'}], cutover: true");
    let worker = pair.start();
    worker.await_log(".old is not replicated. Fix the problem");
    worker.kill();

    pair.target.run("GRANT SELECT, INSERT ON t TO pg_monitor");
    pair.edit("cutover", "excludeTables: [old], cutover");
    pair.start().finish().expect(0, &["the cutover is complete"]);
    assert_eq!(
        pair.target.number("SET ROLE pg_monitor; INSERT INTO t DEFAULT VALUES RETURNING id"),
        8
    );
    let verified =
        pair.penstock("verify").finish().expect(1, &["1 extra", "The cutover has happened"]);
    assert!(!verified.printed.contains("resync"));
}
