//! Schema changes and types that only a PostgreSQL source or target has.

use penstock_e2e::{Pair, Store, await_that};

use crate::support::TABLE_T;

const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, name text, secret text); INSERT INTO t VALUES (1, 1, 'a', 'hidden'), (2, 2, 'b', 'hidden')";

#[test]
fn a_rewrite_that_sends_no_rows_is_noticed() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    let _worker = pair.streaming();
    pair.source.run("ALTER TABLE t ALTER n TYPE int USING n + 100");
    pair.await_mirrored("t");
}

#[test]
fn changes_that_leave_the_selection_alone_need_no_resync() {
    let pair =
        Pair::new(SCHEMA, "tables: [{name: t, includeColumns: [name]}], onSchemaChange: Stall");
    let worker = pair.streaming();
    for change in [
        "ALTER TABLE t ADD extra int DEFAULT 5",
        "ALTER TABLE t DROP n",
        "ALTER TABLE t RENAME secret TO private",
        "ALTER TABLE t DROP extra, ADD other text",
        "CREATE INDEX ON t (name)",
        "VACUUM FULL t",
    ] {
        pair.source.run("UPDATE t SET name = name || 'x'");
        pair.source.run(change);
        pair.source.run("UPDATE t SET name = name || 'y'");
        pair.await_equal("SELECT id, name FROM t", "TABLE t");
    }
    assert!(!worker.read_a_table());
}

#[test]
fn enums_are_followed() {
    let schema = "CREATE TYPE e AS ENUM ('a', 'z'); CREATE TABLE t (id int PRIMARY KEY, v e); CREATE TABLE u (LIKE t INCLUDING ALL);
                  INSERT INTO t VALUES (1, 'a')";
    let pair = Pair::new(schema, "tables: [{name: t}, {name: u}]");
    let worker = pair.streaming();
    pair.source.run("ALTER TYPE e ADD VALUE 'b' BEFORE 'z'");
    pair.source.run("INSERT INTO t VALUES (2, 'b')");
    pair.await_mirrored("t");
    assert_eq!(pair.target.value("SELECT enum_range(NULL::e)"), "{a,b,z}");
    assert!(!worker.read_a_table());

    pair.source.run("ALTER TYPE e RENAME VALUE 'a' TO 'c'; ALTER TYPE e ADD VALUE 'a' BEFORE 'b'");
    pair.await_mirrored("t");
    pair.source.run("CREATE TYPE f AS ENUM ('x'); ALTER TABLE t ADD w f DEFAULT 'x'; ALTER TABLE u ADD w f[]; INSERT INTO u VALUES (1, 'c', '{x}')");
    ["t", "u"].iter().for_each(|table| pair.await_mirrored(table));
}

#[test]
fn a_key_is_followed_through_a_migration_to_a_wider_column() {
    let pair = Pair::new(SCHEMA, "tables: [{name: t, includeColumns: [name]}]");
    pair.sync();
    pair.source.run("ALTER TABLE t ADD wide bigint; UPDATE t SET wide = id");
    pair.sync();
    pair.source.run("ALTER TABLE t DROP id; ALTER TABLE t RENAME wide TO id; ALTER TABLE t ADD PRIMARY KEY (id); INSERT INTO t (id) VALUES (1e10)");
    pair.sync();
    pair.assert_equal("SELECT id, name FROM t", "TABLE t");
}

#[test]
fn a_column_under_a_view_can_be_retyped_by_hand() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    pair.sync();
    let view = "CREATE VIEW report AS SELECT n FROM t";
    pair.target.run(view);
    pair.source.run("ALTER TABLE t ALTER n TYPE bigint; UPDATE t SET n = 1e10");
    let stalled = pair.penstock("run").finish().expect(1, &["could not be altered", "view report"]);
    pair.target.run(&format!("DROP VIEW report; {} {view}", stalled.fix()));
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn partitions_are_followed() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
                  CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1), (2)";
    let pair = Pair::new(schema, TABLE_T);
    let _worker = pair.streaming();
    for change in [
        "TRUNCATE t1",
        "CREATE TABLE t3 (id int PRIMARY KEY); INSERT INTO t3 VALUES (3); ALTER TABLE t ATTACH PARTITION t3 FOR VALUES IN (3)",
        "CREATE TABLE t4 PARTITION OF t FOR VALUES IN (4); INSERT INTO t VALUES (4)",
        "ALTER TABLE t DETACH PARTITION t1; INSERT INTO t1 VALUES (1); ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1)",
        "ALTER TABLE t DETACH PARTITION t2; DROP TABLE t3",
    ] {
        pair.source.run(change);
        pair.await_mirrored("t");
        await_that("the tables to be synced", || pair.is_synced());
    }
}

#[test]
fn a_target_table_that_was_swapped_for_another_is_not_adopted() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    pair.sync();
    pair.target.run("ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL); INSERT INTO t VALUES (7)");
    pair.assert_stalls(&["TargetNotEmpty", "not the table of this name"]);
}

#[test]
fn a_publication_that_was_tampered_with_stalls_even_if_it_was_put_right() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    pair.sync();
    let alter = format!("ALTER PUBLICATION {}", pair.slot());
    for (harm, repair) in [
        ("DROP TABLE t", "ADD TABLE t"),
        ("SET (publish = 'insert')", "SET (publish = 'insert, update, delete, truncate')"),
        ("SET (publish = 'insert')", "SET (publish = 'insert')"),
    ] {
        for sql in [
            format!("{alter} {harm}"),
            "UPDATE t SET n = n + 1".into(),
            format!("{alter} {repair}"),
        ] {
            pair.source.admin().run(&sql);
        }
        pair.assert_stalls(&["PublicationChanged", "--resync"]);
        pair.penstock("run --until-synced --resync").finish().expect(0, &[]);
        pair.assert_mirrored("t");
    }
}

#[test]
fn a_field_that_a_composite_loses_leaves_the_target() {
    let schema = "CREATE TYPE person AS (name text, secret text); CREATE TABLE t (id int PRIMARY KEY, who person);
                  INSERT INTO t VALUES (1, '(a,hidden)')";
    let pair = Pair::new(schema, "tables: [{name: t, columns: [{name: who, type: text}]}]");
    pair.sync();
    pair.source.run("ALTER TYPE person DROP ATTRIBUTE secret");
    pair.sync();
    assert_eq!(pair.target.value("SELECT who FROM t"), "(a)");
}

#[test]
fn a_table_whose_next_partition_would_have_no_identity_is_not_published() {
    let schema = "CREATE TABLE t (n int) PARTITION BY LIST (n); CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
                  ALTER TABLE one REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)";
    let pair = Pair::new(schema, TABLE_T);
    pair.assert_stalls(&["NoUsableKey", "new partition"]);
    pair.set_spec("tables: [{name: one}]");
    pair.sync();
    pair.source.run("CREATE TABLE two PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1), (2); DELETE FROM two");
    pair.sync();
    pair.assert_mirrored("one");
}

#[test]
fn tables_in_several_schemas_share_a_type_and_an_existing_table_keeps_its_own() {
    let schema = "CREATE SCHEMA a; CREATE SCHEMA b; CREATE SCHEMA types; CREATE TYPE types.mood AS ENUM ('sad'); CREATE TYPE b.mood AS ENUM ('other');
                  CREATE TABLE a.t (m types.mood PRIMARY KEY); CREATE TABLE b.t (m types.mood PRIMARY KEY, all_of types.mood[], own b.mood);
                  INSERT INTO a.t VALUES ('sad'); INSERT INTO b.t VALUES ('sad', '{sad}', 'other')";
    let joined = "SELECT pg_typeof(x.m), pg_typeof(own) FROM a.t AS x JOIN b.t AS y ON x.m = y.m AND x.m = ANY (all_of)";
    let new = Pair::new(schema, "tables: [{name: '*.*'}]");
    new.sync();
    assert_eq!(new.target.value(joined), "types.mood|b.mood");

    let old = Pair::new(schema, "tables: [{name: '*.*'}]");
    old.target.run("CREATE SCHEMA a; CREATE TYPE a.mood AS ENUM ('sad'); CREATE TABLE a.t (m a.mood PRIMARY KEY)");
    old.sync();
    assert_eq!(old.target.value(joined), "a.mood|b.mood");
}

/// The catalog's functions return NULL for a table that was dropped after the query began.
#[test]
fn tables_that_are_dropped_while_the_catalog_is_read_crash_nothing() {
    let pair = Pair::new("", "tables: [{name: '*'}], createTables: Complete");
    let create = |table| {
        format!("CREATE TABLE t{table} (id serial PRIMARY KEY, n int UNIQUE CHECK (n > 0))")
    };
    (0..50).for_each(|table| pair.source.run(&create(table)));
    let mut tables = (0..50).cycle();
    for _ in 0..4 {
        let mut check = pair.penstock("check");
        for table in tables.by_ref().take_while(|_| !check.has_exited()) {
            pair.source.run(&format!("DROP TABLE t{table}; {}", create(table)));
        }
        let printed = check.finish().printed;
        assert!(!printed.contains("panicked") && !printed.contains("UnexpectedError"), "{printed}");
    }
    pair.penstock("check").finish().expect(0, &[]);
}
