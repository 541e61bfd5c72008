//! `window`: rows leave the target as they age, and their children with them.

use penstock_e2e::{Database, Pair, Store, await_that, await_value};

use crate::support::{AnyPair, write_through_kills};

for_each_pairing!(with_mysql, [rows_and_their_children_leave_as_time_passes,]);

fn rows_and_their_children_leave_as_time_passes(pair: AnyPair) {
    let (source, target) = (&pair.source, &pair.target);
    let time = source.dialect("timestamptz", "datetime(6)");
    let now = source.dialect("now()", "utc_timestamp(6)");
    let ago = |seconds: u32| format!("{now} - INTERVAL '{seconds}' SECOND");
    source.run(&format!(
        "CREATE TABLE visits (id int PRIMARY KEY, began {time}, zone int);
         CREATE TABLE clicks (id int PRIMARY KEY, visit_id int, FOREIGN KEY (visit_id) REFERENCES visits (id));
         CREATE INDEX by_visit ON clicks (visit_id);
         INSERT INTO visits SELECT n, CASE n % 3 WHEN 0 THEN {} WHEN 1 THEN {} END, n % 5 FROM {};
         INSERT INTO clicks SELECT n, n % 3000 + 1 FROM {};
         ANALYZE {} visits, clicks",
        ago(0),
        ago(7200),
        source.series(1, 3000),
        source.series(1, 6000),
        source.dialect("", "TABLE"),
    ));
    pair.set_spec("followForeignKeys: true, tables: [{name: visits, where: zone > 0, window: {column: began, last: 1h}}, {name: clicks}]");
    let difference = || {
        let recent = format!("zone > 0 AND began >= {}", ago(3600));
        pair.difference("visits", "id", &recent)?;
        pair.difference(
            "clicks",
            "id",
            &format!("visit_id IN (SELECT id FROM visits WHERE {recent})"),
        )
    };
    write_through_kills(&pair, 1, 3, |random| {
        let age = [0, 3599, 3599, 7200][random.usize(..4)];
        format!("UPDATE visits SET began = {} WHERE id = {}", ago(age), random.u32(1..=3000))
    });
    let worker = pair.streaming();
    await_value("the window to hold", difference);

    source.run(&format!("UPDATE visits SET began = {} WHERE id = 1", ago(3597)));
    let has_visit = || target.holds("EXISTS (SELECT 1 FROM clicks WHERE visit_id = 1)");
    await_that("the visit to enter", has_visit);
    await_that("the visit to leave", || !has_visit());
    difference().unwrap();
    pair.penstock("verify").finish().expect(0, &["matches"]);
    assert!(!worker.read_a_table(), "{}", worker.log());
}

#[test]
fn ageing_reads_only_the_rows_that_leave() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, began timestamp) WITH (autovacuum_enabled = false);
         INSERT INTO t SELECT n, now() AT TIME ZONE 'UTC' FROM generate_series(1, 20000) AS n",
        "tables: [{name: t, window: {column: began, last: 1h}}]",
    );
    // A session reports its reads by the time that it has ended.
    let rows_read = |database: &Database| {
        let others = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
        await_that("the worker's sessions to end", || {
            database.admin().number(&format!("SELECT count(*) FROM ({others}) AS o")) == 1
        });
        database.number(
            "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 't'",
        )
    };
    pair.sync();
    let before = [rows_read(&pair.source), rows_read(&pair.target)];

    let worker = pair.start();
    worker.await_log("streaming");
    pair.source.run("INSERT INTO t VALUES (0, now() AT TIME ZONE 'UTC' - interval '3598 seconds')");
    await_that("the row to enter", || pair.target.holds("EXISTS (SELECT FROM t WHERE id = 0)"));
    await_that("the row to leave", || pair.target.holds("NOT EXISTS (SELECT FROM t WHERE id = 0)"));
    worker.terminate();
    assert!(rows_read(&pair.source) - before[0] < 100);
    assert!(rows_read(&pair.target) - before[1] < 1000);
}
