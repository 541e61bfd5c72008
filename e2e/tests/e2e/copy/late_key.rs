//! A large table is loaded without its key, and in the order of its file if its key is random.

use penstock_e2e::{Pair, Store, Worker, await_that};

use crate::support::{large_literal, pretend_to_be_large};

const ORDERED: &str = "n";
const RANDOM: &str = "hashint8(n)::int8 << 16 | n";
const THROTTLE: &str = "maxRowsPerSecond: 400";

/// `t` has 4,000 rows, of which the first 20 have a TOAST value. `key` is an expression of `n`.
fn pair(key: &str, spec: &str) -> Pair<'static> {
    let schema = format!(
        "CREATE TABLE t (id int8 CONSTRAINT own_name PRIMARY KEY, n int, note text, body text) WITH (autovacuum_enabled = off);
         INSERT INTO t SELECT {key}, n, repeat('x', 80), CASE WHEN n <= 20 THEN {} END FROM generate_series(1, 4000) AS n;
         CREATE TABLE other (id int PRIMARY KEY)",
        large_literal(1)
    );
    let tables = "tables: [{name: t}, {name: other}]";
    let pair = Pair::new(&schema, &format!("{spec} {tables}, copy: {{chunkRows: 50, {THROTTLE}}}"));
    pretend_to_be_large(&pair.source, "t");
    pair
}

fn constraints(pair: &Pair) -> String {
    pair.target.value(
        "SELECT conname FROM pg_constraint WHERE conrelid = 't'::regclass AND contype <> 'n'",
    )
}

/// Returns a worker that has loaded the first rows into a table without a key.
fn start_loading(pair: &Pair) -> Worker {
    let worker = pair.start();
    await_that("the first rows", || pair.target.holds("count(*) >= 200 FROM t WHERE n <= 200"));
    assert_eq!(constraints(pair), "_penstock_key_pending");
    worker
}

fn is_walking_the_file(pair: &Pair) -> bool {
    pair.cursors()["t"]["sweep"]["ranges"][0]["file"].is_number()
}

/// Runs a new worker at full speed until the target is synced, and returns what the worker has printed.
fn finish(pair: &Pair) -> String {
    pair.edit(THROTTLE, "parallelism: 3");
    pair.sync().printed
}

fn assert_complete(pair: &Pair) {
    pair.assert_mirrored("t");
    assert_eq!(constraints(pair), "t_pkey");
    assert!(pair.target.holds("relreplident = 'd' FROM pg_class WHERE oid = 't'::regclass"));
}

#[test]
fn rows_that_change_during_the_load_arrive_after_a_kill() {
    let pair = pair(ORDERED, "");
    let worker = start_loading(&pair);
    assert!(!is_walking_the_file(&pair));
    pair.source.run(
        "UPDATE t SET note = 'new' WHERE id IN (1, 3999); DELETE FROM t WHERE id IN (2, 3998);
         UPDATE t SET id = -id WHERE id IN (3, 3997); INSERT INTO other VALUES (1)",
    );
    pair.await_mirrored("other");
    worker.kill();
    assert_eq!(pair.cursors()["t"]["deferred"]["keys"].as_array().unwrap().len(), 8);
    assert_eq!(constraints(&pair), "_penstock_key_pending");
    pair.penstock("verify").finish().expect(1, &["public.t"]);

    assert!(!finish(&pair).contains("Resyncing"));
    assert_complete(&pair);
}

#[test]
fn rows_that_move_within_the_file_arrive_once() {
    let pair = pair(RANDOM, "");
    start_loading(&pair).kill();
    assert!(is_walking_the_file(&pair));
    // These go to the end of the file, where the copy meets them again.
    pair.source.run("UPDATE t SET note = repeat('y', 200) WHERE n <= 30; DELETE FROM t WHERE n BETWEEN 60 AND 200");
    pair.source.run("VACUUM t");
    // These go into the free pages, which the copy has passed.
    pair.source.reconnect();
    pair.source.run("UPDATE t SET note = repeat('z', 200) WHERE n BETWEEN 3500 AND 3530");
    assert!(pair.source.holds("count(*) > 0 FROM t WHERE n <= 20 AND ctid > '(50,0)'"));
    assert!(pair.source.holds("count(*) > 0 FROM t WHERE n >= 3500 AND ctid < '(3,0)'"));
    // A published table takes a DELETE only if it has a replica identity.
    pair.target.admin().run("CREATE PUBLICATION onwards FOR ALL TABLES");

    assert!(!finish(&pair).contains("Resyncing"));
    assert_complete(&pair);
}

#[test]
fn a_rewrite_of_the_file_loses_no_row() {
    for is_running in [false, true] {
        let pair = pair(RANDOM, "");
        let worker = is_running.then_some(start_loading(&pair));
        pair.source.run("CLUSTER t USING own_name");
        if let Some(worker) = worker {
            worker.await_log("rewritten while it was being copied");
            worker.kill();
        }
        finish(&pair);
        assert_complete(&pair);
    }
}

#[test]
fn a_busy_table_gets_its_key_early_and_is_not_read_again() {
    for key in [ORDERED, RANDOM] {
        let pair = pair(key, "");
        let worker = start_loading(&pair);
        // Each step leaves room in the cursor for the keys of the next.
        let mut steps = 0..;
        await_that("the key", || {
            let step = steps.next().unwrap();
            pair.source.run(&format!(
                "UPDATE t SET note = 'new' WHERE n % 8 = {step} % 8; INSERT INTO other VALUES ({step})"
            ));
            pair.await_mirrored("other");
            constraints(&pair) == "t_pkey"
        });
        assert_eq!(pair.cursors()["t"]["sweep"]["phase"], "filling");
        let printed = worker.terminate().printed + &finish(&pair);
        assert!(!printed.contains("Resyncing"), "{printed}");
        assert_complete(&pair);
    }
}

#[test]
fn a_reader_delays_only_the_key_and_a_kill_then_loses_nothing() {
    let pair = pair(RANDOM, "createTables: Complete,");
    start_loading(&pair).kill();
    let reader = pair.target.another();
    reader.run("BEGIN; SELECT count(*) FROM t");
    pair.edit(THROTTLE, "parallelism: 3");
    let worker = pair.start();
    worker.await_log("adding the primary key");
    pair.source.run("DELETE FROM t WHERE n = 1; INSERT INTO other VALUES (1)");
    pair.await_mirrored("other");
    assert_ne!(pair.cursors()["t"]["sweep"]["phase"], "synced");
    worker.kill();
    reader.run("COMMIT");

    assert!(!pair.sync().read_a_table());
    pair.assert_mirrored("t");
    assert_eq!(constraints(&pair), "own_name");
}

#[test]
fn an_edit_or_a_schema_change_during_the_load_is_followed() {
    for key in [ORDERED, RANDOM] {
        let pair = pair(key, "");
        let worker = start_loading(&pair);
        pair.source
            .run("ALTER TABLE t ADD extra int DEFAULT 7; UPDATE t SET extra = 8 WHERE n = 1");
        await_that("the column", || pair.target.holds("count(*) = 1 FROM t WHERE extra = 8"));
        worker.kill();
        finish(&pair);
        assert_complete(&pair);

        let pair = self::pair(key, "");
        start_loading(&pair).kill();
        pair.edit("{name: t}", "{name: t, where: n % 9 > 0}");
        finish(&pair);
        pair.assert_equal("SELECT * FROM t WHERE n % 9 > 0", "TABLE t");
        assert_eq!(constraints(&pair), "t_pkey");
    }
}
