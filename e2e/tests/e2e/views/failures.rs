//! Queries that are refused, and queries that stop working.

use penstock_e2e::{Engine, Link, Pair, Store, View, await_that};

const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, secret text); INSERT INTO t VALUES (1, 2, 'hush'), (2, 5, 'hush')";
const TABLES: &str = "tables: [{name: t, excludeColumns: [secret]}]";

fn spec(queries: &[&str], refresh: &str) -> String {
    let views =
        Vec::from_iter(["v", "w"].iter().zip(queries).map(|(name, query)| View::new(name, query)));
    format!("{TABLES}, {}", View::spec(&views, refresh))
}

#[test]
fn check_names_what_is_wrong_with_a_query_and_changes_nothing() {
    let pair = Pair::new(SCHEMA, "");
    pair.target.run("CREATE TABLE other (id int); INSERT INTO other VALUES (1)");
    let cases: [(&[&str], &str); 14] = [
        (&["DELETE FROM other"], "exactly one SELECT"),
        (&["SELECT 1; DROP TABLE other"], "exactly one SELECT"),
        (
            &["WITH gone AS (DELETE FROM other RETURNING id) TABLE gone"],
            "the target rejects the query",
        ),
        (&["SELECT id FROM t FOR UPDATE"], "locks rows"),
        (&["SELECT id FROM other"], "reads public.other, which is neither one of this pipeline's"),
        (&["SELECT relname FROM pg_class"], "reads pg_catalog.pg_class"),
        (&["SELECT id FROM nowhere"], r#"relation "nowhere" does not exist"#),
        (
            &["SELECT secret FROM t"],
            "column secret of public.t, which the pipeline does not replicate",
        ),
        (&["TABLE w", "SELECT id FROM public.v"], "cycle"),
        (&["SELECT id, random() FROM t"], "the function random, which is volatile"),
        (&["SELECT id FROM t WHERE now() > '2020-01-01'"], "the function now"),
        (&["SELECT id, date 'today' FROM t"], "the time 'today' would be read only once"),
        (&["SELECT id FROM t EXCEPT SELECT n FROM t"], "INTERSECT or EXCEPT"),
        (&["SELECT n, count(*) FROM t GROUP BY ROLLUP (n)"], "ROLLUP"),
    ];
    for (queries, said) in cases {
        pair.set_spec(&spec(queries, "Incremental"));
        pair.penstock("check").finish().expect(1, &["InvalidView", "view public.v", said]);
    }
    pair.set_spec(&format!(
        "{TABLES}, views: [{{name: other, query: TABLE t}}, {{name: t, query: SELECT 1 AS one}}]"
    ));
    pair.penstock("check").finish().expect(1, &["TargetNotEmpty", "TargetConflict"]);
    assert_eq!(
        pair.target.value(
            "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace; TABLE other"
        ),
        "other 1"
    );

    pair.set_spec(&spec(&["SELECT secret FROM t"], "Auto"));
    pair.assert_stalls(&["InvalidView", "does not replicate"]);
}

#[test]
fn a_mysql_target_is_refused() {
    let pair = Link::join(
        Engine::Postgres.source(),
        Engine::Mysql.target(),
        SCHEMA,
        &spec(&["TABLE t"], "Auto"),
    );
    pair.assert_stalls(&["Unsupported", "views need a PostgreSQL target"]);
}

#[test]
fn a_row_that_a_query_fails_on_stalls_the_pipeline_until_the_source_corrects_it() {
    let pair = Pair::new(
        SCHEMA,
        &spec(&["SELECT id, 10 / n AS share FROM t", "SELECT sum(share) FROM v"], "Incremental"),
    );
    let worker = pair.streaming();
    pair.source.run("UPDATE t SET n = 0 WHERE id = 1");
    worker.finish().expect(1, &["ViewFailed", "view public.v", "division by zero"]);
    pair.assert_stalls(&["ViewFailed", "division by zero"]);
    pair.source.run("UPDATE t SET n = 1 WHERE id = 1");
    pair.sync();
    assert_eq!(pair.target.value("TABLE v ORDER BY id; TABLE w"), "1|10 2|2 12");
}

#[test]
fn a_suspended_view_leaves_the_tables_running_and_resumes_by_itself() {
    let views = spec(&["SELECT sum(10 / n) FROM t", "SELECT count(*) FROM t"], "Incremental");
    let pair = Pair::new(SCHEMA, &format!("onTableError: SuspendTable, {views}"));
    let phase = || pair.report()["views"][0]["phase"].clone();
    let worker = pair.streaming();
    for (id, damage, reason, repair) in [
        (3, "UPDATE t SET n = 0 WHERE id = 1", "ViewFailed", "UPDATE t SET n = 1 WHERE id = 1"),
        (4, "ALTER TABLE t RENAME n TO m", "InvalidView", "ALTER TABLE t RENAME m TO n"),
    ] {
        pair.source.run(damage);
        await_that("the suspension", || {
            phase() == "Suspended" && pair.report()["views"][0]["reason"] == reason
        });
        pair.source.run(&format!("INSERT INTO t VALUES ({id}, 10)"));
        await_that("the other view", || pair.target.holds(&format!("count = {id} FROM w")));
        pair.source.run(repair);
        await_that("the view", || {
            phase() == "Synced" && pair.target.holds(&format!("sum = 10 + {id} FROM v"))
        });
    }
    worker.terminate().expect(0, &[]);
    pair.source.run("ALTER TABLE t DROP n");
    pair.penstock("run --until-synced").finish().expect(1, &["these are suspended: v"]);
}

#[test]
fn a_lock_on_a_views_table_holds_up_only_that_view() {
    let pair = Pair::new(
        SCHEMA,
        &spec(&["SELECT sum(n) FROM t", "SELECT count(*) FROM t"], "Incremental"),
    );
    let phase = || pair.report()["views"][0]["phase"].clone();
    let _worker = pair.streaming();
    let holder = pair.target.another();
    holder.run("BEGIN; LOCK v");
    pair.source.run("INSERT INTO t VALUES (3, 10)");
    await_that("the other view", || pair.target.holds("count = 3 FROM w") && phase() == "Building");
    holder.run("COMMIT");
    await_that("the view", || phase() == "Synced" && pair.target.holds("sum = 17 FROM v"));
}
