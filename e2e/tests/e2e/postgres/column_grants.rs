//! A source user who may read only some columns of a table.

use penstock_e2e::{Pair, Store, await_that};

const SPEC: &str = "tables: [{name: t, excludeColumns: [secret], where: id > 0}]";

fn pair(spec: &str) -> Pair<'static> {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, a int, secret int DEFAULT 666); INSERT INTO t SELECT n, n FROM generate_series(1, 40) AS n";
    let pair = Pair::new(schema, spec);
    let (name, user) = (&pair.source.name, &pair.source.user);
    pair.source.admin().run(&format!(
        "REVOKE {name}_app FROM {user}; GRANT SELECT (id) ON t TO {user}; CREATE PUBLICATION theirs FOR TABLE t"
    ));
    pair.edit("source: {", "source: {publication: theirs, ");
    pair.assert_stalls(&["column a of public.t", "lacks SELECT on the column"]);
    pair.run_fixes(&pair.source, &pair.target);
    assert!(
        !pair.source.holds(&format!("has_column_privilege('{user}', 't', 'secret', 'SELECT')"))
    );
    pair
}

#[test]
fn grants_on_the_replicated_columns_are_enough() {
    let pair = pair(SPEC);
    pair.sync();
    pair.source.run("UPDATE t SET a = 0 WHERE id < 9; DELETE FROM t WHERE id = 20");
    pair.sync();
    pair.assert_equal("SELECT id, a FROM t", "TABLE t");
    pair.assert_verified();
}

/// Without LOCK, a chunk's snapshot is older than its lock, and would see a rewritten table as empty.
#[test]
fn a_rewrite_while_a_chunk_waits_for_its_lock_loses_no_row() {
    let pair =
        pair(&format!("{SPEC}, copy: {{chunkRows: 4, maxRowsPerSecond: 12, parallelism: 1}}"));
    let admin = pair.source.admin();
    // A chunk's first query only finds its end. So the rewrite is repeated until a snapshot has waited for it.
    let worker = pair.penstock("run --until-synced");
    let waiting = "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    await_that("a snapshot to wait", || {
        pair.source.run(
            "BEGIN; ALTER TABLE t ALTER secret TYPE int USING secret + 0; SELECT pg_sleep(0.1)",
        );
        let has_waited = admin.value(waiting).contains("LIMIT 0");
        pair.source.run("COMMIT");
        has_waited
    });
    worker.finish().expect(0, &[]);
    pair.assert_equal("SELECT id, a FROM t", "TABLE t");
}
