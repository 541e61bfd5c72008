//! Adding, editing, repairing and removing views.

use std::slice::from_ref;
use std::sync::atomic::{AtomicBool, Ordering};

use penstock_e2e::{Pair, Store, View, await_that, await_value};

use crate::support::ClusterPipeline;

const SCHEMA: &str = "
    CREATE TABLE kinds (id int PRIMARY KEY, name text); INSERT INTO kinds VALUES (0, 'even'), (1, 'odd');
    CREATE TABLE t (id int PRIMARY KEY, kind int, n int); INSERT INTO t SELECT n, n % 2, n FROM generate_series(1, 4) AS n";
const TOTALS: &str =
    "SELECT name, sum(n) AS total FROM t JOIN kinds ON kinds.id = kind GROUP BY name";
const LEFT_OVER: &str =
    "SELECT count(*) FROM pg_class WHERE starts_with(relname, '_penstock_view_')";

fn spec(query: &str) -> String {
    format!("tables: [{{name: '*'}}], {}", View::spec(&[View::new("v", query)], "Auto"))
}

#[test]
fn an_edit_keeps_the_users_index_and_grant_and_a_removed_view_keeps_its_table() {
    let pair = Pair::new(SCHEMA, &spec(TOTALS));
    pair.penstock("check").finish().expect(
        0,
        &[
            "create an index on column kind of public.t",
            "build view public.v, and keep it current in every commit",
        ],
    );
    pair.sync();
    pair.target.run("CREATE UNIQUE INDEX mine ON v (name); GRANT SELECT ON v TO PUBLIC");
    pair.source.run("UPDATE t SET n = n + 1");
    assert!(!pair.sync().printed.contains("building view"));
    assert_eq!(pair.target.value("TABLE v ORDER BY name"), "even|8 odd|6");

    pair.edit("sum(n) AS total", "avg(n)::int AS total, count(*) AS size");
    pair.sync();
    assert_eq!(pair.target.value("TABLE v ORDER BY name"), "even|4|2 odd|3|2");
    assert!(
        pair.target.holds(
            "to_regclass('mine') IS NOT NULL AND has_table_privilege('public', 'v', 'SELECT')"
        )
    );

    let with_view = pair.manifest();
    pair.set_spec("tables: [{name: '*'}]");
    pair.source.run("DELETE FROM t WHERE id = 1");
    let worker = pair.streaming();
    await_that("the hidden tables and indexes to go", || pair.target.number(LEFT_OVER) == 0);
    assert_eq!(pair.target.value("TABLE v ORDER BY name"), "even|4|2 odd|3|2");
    worker.kill();
    std::fs::write(pair.path("pipeline.yaml"), with_view).unwrap();
    pair.sync();
    assert_eq!(pair.target.value("TABLE v ORDER BY name"), "even|4|2 odd|4|1");

    pair.penstock("cleanup").finish().expect(0, &[]);
    assert_eq!(
        pair.target.value(&format!(
            "{LEFT_OVER}; SELECT count(*) FROM _penstock_views; SELECT count(*) FROM v"
        )),
        "0 0 2"
    );
}

#[test]
fn verify_finds_a_wrong_row_and_a_resync_or_a_truncation_has_the_view_built_again() {
    let pair = Pair::new(SCHEMA, &spec(TOTALS));
    pair.sync();
    pair.target.run("UPDATE v SET total = 0 WHERE name = 'odd'");
    pair.penstock("verify").finish().expect(
        1,
        &["View public.v differs from its query, which gives 2 rows", "1 missing, 1 extra"],
    );
    pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
    pair.penstock("verify").finish().expect(0, &["View public.v matches its query"]);
    for damage in ["TRUNCATE v", "DROP TABLE v", "TRUNCATE t"] {
        pair.target.run(damage);
        pair.sync();
        assert_eq!(pair.target.value("TABLE v ORDER BY name"), "even|6 odd|4", "{damage}");
    }
}

#[test]
fn a_view_with_an_enum_is_verified_and_an_sql_view_that_blocks_an_edit_is_named() {
    let schema = "CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TABLE t (id int PRIMARY KEY, m mood); INSERT INTO t VALUES (1, 'low')";
    let pair = Pair::new(schema, &spec("SELECT m, count(*) AS size FROM t GROUP BY m"));
    pair.sync();
    pair.penstock("verify").finish().expect(0, &["View public.v matches its query"]);
    pair.target.run("CREATE VIEW dashboard AS TABLE v");
    pair.edit("count(*)", "count(*)::int");
    pair.penstock("run --until-synced").finish().expect(1, &["TargetIncompatible", "dashboard"]);
    pair.edit("count(*)", "count(nothing)");
    pair.penstock("verify")
        .finish()
        .expect(1, &["InvalidView", "table public.t matches", "View public.v was not compared"]);
}

#[test]
fn a_full_view_is_refreshed_by_writing_only_what_differs() {
    let spec = "tables: [{name: t}], views: [{name: reports.v, query: SELECT n FROM t UNION SELECT 0, interval: 200ms}]";
    let pair = Pair::new(SCHEMA, spec);
    pair.penstock("check")
        .finish()
        .expect(0, &["every 200ms (Full), because the query has UNION without ALL"]);
    let _worker = pair.streaming();
    let untouched = || pair.target.value("SELECT xmin FROM reports.v WHERE n = 1");
    let before = untouched();
    pair.source.run("UPDATE t SET n = 9 WHERE id = 4");
    await_that("the refresh", || pair.target.value("TABLE reports.v ORDER BY n") == "0 1 2 3 9");
    assert_eq!(untouched(), before);
}

#[test]
fn a_wildcard_does_not_match_a_view_in_the_same_database() {
    let pair = Pair::new(SCHEMA, &spec("SELECT count(*) FROM t").replace("'*'", "'*.*'"));
    pair.edit(
        &format!("{}',", pair.target.url()),
        &format!("{}', schema: copies,", pair.source.url()),
    );
    pair.sync();
    pair.sync();
    assert_eq!(pair.source.admin().value("TABLE copies.v"), "4");
}

#[test]
fn a_view_that_is_built_under_writes_is_right_from_its_first_commit() {
    let view = View::new(
        "v",
        "SELECT size, count(*) AS kinds FROM (SELECT kind, count(*) + sum(n) AS size FROM t GROUP BY kind) AS sizes GROUP BY size",
    );
    let schema = "CREATE TABLE t (id int PRIMARY KEY, kind int, n int); INSERT INTO t SELECT n, n % 5000, 0 FROM generate_series(1, 30000) AS n";
    let pair = Pair::new(
        schema,
        &format!("tables: [{{name: t}}], {}", View::spec(from_ref(&view), "Incremental")),
    );
    let (writer, is_done) = (pair.source.another(), &AtomicBool::new(false));
    let outcome = std::thread::scope(|scope| {
        scope.spawn(move || {
            for id in (1..30_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                writer.run(&format!(
                    "UPDATE t SET n = n + 1 WHERE id = {id}; SELECT pg_sleep(0.005)"
                ));
            }
        });
        let _worker = pair.start();
        await_that("the view's table", || pair.target.holds("to_regclass('v') IS NOT NULL"));
        let outcome = (0..5).try_for_each(|_| view.difference(&pair.target));
        is_done.store(true, Ordering::Relaxed);
        outcome
    });
    outcome.unwrap();
}

#[test]
fn a_running_worker_takes_in_views_and_the_status_shows_their_modes() {
    let (pipeline, worker) = ClusterPipeline::running("views");
    for (query, mode) in [
        ("SELECT count(*) AS size FROM t", "Incremental"),
        ("SELECT count(*) + 1 AS size FROM t WHERE now() > 'epoch'", "Full"),
    ] {
        let view = View::new("v", query);
        pipeline.apply(&format!("tables: [{{name: t}}], {}", View::spec(from_ref(&view), "Auto")));
        let status = await_value("the view's status", || {
            let status = pipeline.status()["views"][0].clone();
            if status["phase"] == "Synced" && status["mode"] == mode {
                Ok(status)
            } else {
                Err(status)
            }
        });
        assert!(status["modeReason"].as_str().unwrap().contains("the query"));
        view.assert_current(&pipeline.pair.target);
    }
    assert_eq!(worker.log().matches("streaming slot").count(), 1);
}

#[test]
fn a_table_in_the_place_of_a_removed_view_is_not_the_pipelines() {
    let pair = Pair::new(SCHEMA, &spec(TOTALS));
    pair.sync();
    pair.set_spec("tables: [{name: '*'}]");
    let worker = pair.streaming();
    await_that("the hidden tables and indexes to go", || pair.target.number(LEFT_OVER) == 0);
    worker.kill();
    pair.target.run("DROP TABLE v; CREATE TABLE v AS SELECT 'mine' AS name");
    pair.set_spec(&spec(TOTALS));
    pair.assert_stalls(&["TargetNotEmpty", "view public.v"]);
    assert_eq!(pair.target.value("TABLE v"), "mine");
}

#[test]
fn a_view_may_have_the_name_of_a_table_in_another_schema() {
    let views = "views: [{name: size, query: SELECT count(*) FROM reports.t}, \
                 {name: reports.t, query: SELECT id FROM public.t WHERE kind = 1}]";
    let pair = Pair::new(SCHEMA, &format!("tables: [{{name: '*'}}], {views}"));
    pair.sync();
    assert_eq!(pair.target.value("TABLE size"), "2");
    pair.edit("kind = 1}", "kind = 1}, {name: late, query: SELECT id FROM t}");
    pair.assert_stalls(&["InvalidView", "the table public.t or the view reports.t"]);
}

#[test]
fn a_view_over_a_table_with_heirs_is_refreshed_in_full() {
    let pair = Pair::new(SCHEMA, &spec("SELECT count(*) FROM t"));
    pair.sync();
    pair.target.run("CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (9, 9, 9)");
    pair.penstock("check").finish().expect(0, &["which other tables inherit from"]);
    pair.sync();
    assert_eq!(pair.target.value("TABLE v"), "5");
}

#[test]
fn a_key_that_is_spelled_anew_reaches_a_group_and_is_logged_once() {
    let pair = Pair::new(
        "CREATE TABLE t (id numeric PRIMARY KEY, size numeric); INSERT INTO t VALUES (1.0, 2.0)",
        &format!(
            "{}, changelog: {{table: changes, tables: [t]}}",
            spec("SELECT size, count(*) FROM t GROUP BY size")
        ),
    );
    pair.sync();
    pair.source.run("UPDATE t SET id = 1.00, size = 2.00");
    pair.sync();
    assert_eq!(pair.target.value("TABLE v"), "2.00|1");
    assert_eq!(
        pair.target.value("SELECT action FROM changes WHERE key IS NOT NULL ORDER BY seq"),
        "delete insert"
    );
}
