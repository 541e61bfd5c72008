//! Edits of the spec and of the source's schema are followed or stall. None passes unnoticed.

use penstock_e2e::{Pair, Store};

const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, name text, secret text); INSERT INTO t VALUES (1, 1, 'a', 'hidden'), (2, 2, 'b', 'hidden')";
const SWAP: &str = "ALTER TABLE t RENAME name TO x; ALTER TABLE t RENAME secret TO name; ALTER TABLE t RENAME x TO secret";
const T: &str = "tables: [{name: t}]";

/// Follows the remedy that these stalls give.
#[track_caller]
fn assert_copies_again(pair: &Pair, query: &str) {
    pair.target.run("DROP TABLE t");
    pair.sync();
    pair.assert_equal(query, "TABLE t");
}

#[test]
fn an_edited_entry_stalls_until_it_is_undone_or_its_table_is_emptied() {
    let pair = Pair::new(SCHEMA, T);
    pair.sync();
    for edit in ["where: n > 1", "excludeColumns: [secret]"] {
        pair.set_spec(&format!("tables: [{{name: t, {edit}}}]"));
        pair.assert_stalls(&["TableSpecChanged", "public.t"]);
    }
    pair.set_spec(T);
    pair.sync();

    pair.set_spec("tables: [{name: t, where: n > 1}]");
    pair.target.run("TRUNCATE t");
    pair.sync();
    assert_eq!(pair.target.value("SELECT id FROM t"), "2");
}

#[test]
fn a_removed_entry_leaves_its_table_and_the_publication() {
    let both = "tables: [{name: t}, {name: u}]";
    let pair = Pair::new(
        &format!("{SCHEMA}; CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)"),
        both,
    );
    pair.sync();
    pair.source.run("INSERT INTO u VALUES (2); DELETE FROM t WHERE id = 1");
    pair.set_spec(T);
    pair.sync();
    pair.assert_mirrored("t");
    assert_eq!(
        (
            pair.target.value("TABLE u"),
            pair.source.value("SELECT tablename FROM pg_publication_tables")
        ),
        ("1".into(), "t".into())
    );

    pair.set_spec(both);
    pair.assert_stalls(&["TargetNotEmpty", "public.u"]);
}

#[test]
fn a_change_that_sends_no_rows_stalls_a_running_worker() {
    let pair = Pair::new(SCHEMA, T);
    let worker = pair.streaming();
    pair.source.run("ALTER TABLE t ALTER n TYPE int USING n + 100");
    worker.finish().expect(1, &["SchemaChanged", "public.t", "rewritten"]);
    assert_copies_again(&pair, "TABLE t");
}

#[test]
fn a_change_of_columns_or_identity_stalls() {
    let pair = Pair::new(SCHEMA, T);
    pair.sync();
    for change in [
        "ALTER TABLE t ADD extra int DEFAULT 5",
        "ALTER TABLE t DROP extra, ADD extra int",
        "ALTER TABLE t ALTER id TYPE bigint",
        "ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL); INSERT INTO t VALUES (9)",
    ] {
        pair.source.run(&format!("UPDATE t SET n = n + 1; {change}; UPDATE t SET n = n + 1"));
        pair.assert_stalls(&["SchemaChanged", "public.t"]);
        assert_copies_again(&pair, "TABLE t");
    }
}

#[test]
fn changes_that_leave_the_selection_alone_are_followed() {
    let pair = Pair::new(SCHEMA, "tables: [{name: t, includeColumns: [name]}]");
    let _worker = pair.streaming();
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
}

#[test]
fn an_excluded_column_does_not_leak_under_another_name() {
    for change in [
        format!("{SWAP}; UPDATE t SET n = 0"),
        "ALTER TABLE t DROP name; ALTER TABLE t RENAME secret TO name; UPDATE t SET n = 0".into(),
    ] {
        let pair = Pair::new(SCHEMA, "tables: [{name: t, includeColumns: [n, name]}]");
        let worker = pair.streaming();
        pair.source.run(&change);
        worker.finish().expect(1, &["SchemaChanged", "public.t"]);
        assert_eq!(pair.target.value("SELECT name FROM t ORDER BY id"), "a b");
    }
}

#[test]
fn rows_that_were_logged_while_columns_had_other_names_are_read_from_the_table() {
    let pair = Pair::new(SCHEMA, "tables: [{name: t, includeColumns: [n, name]}]");
    pair.sync();
    pair.source.run(&format!("{SWAP}; UPDATE t SET n = 0, id = id + 1 WHERE id = 2; INSERT INTO t VALUES (4, 4, 'd', 'hidden'); {SWAP}"));
    pair.sync();
    assert_eq!(pair.target.value("SELECT t::text FROM t ORDER BY id"), "(1,1,a) (3,0,b) (4,4,d)");
}

#[test]
fn a_renamed_excluded_column_needs_only_its_new_name_in_the_spec() {
    let pair = Pair::new(SCHEMA, "tables: [{name: t, excludeColumns: [secret]}]");
    pair.sync();
    pair.source.run("ALTER TABLE t RENAME secret TO private; UPDATE t SET n = 0");
    pair.assert_stalls(&["ColumnNotFound", "column secret"]);
    pair.edit("[secret]", "[private]");
    pair.sync();
    pair.assert_equal("SELECT id, n, name FROM t", "TABLE t");
}

#[test]
fn a_renamed_enum_label_stalls() {
    let pair = Pair::new(
        "CREATE TYPE e AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, v e); INSERT INTO t VALUES (1, 'a')",
        T,
    );
    pair.target.run("CREATE TABLE t (id int PRIMARY KEY, v text)");
    pair.sync();
    pair.source.run("ALTER TYPE e RENAME VALUE 'a' TO 'b'");
    pair.assert_stalls(&["SchemaChanged", "renamed"]);
    assert_copies_again(&pair, "TABLE t");
}

#[test]
fn a_target_table_that_was_swapped_for_another_is_not_adopted() {
    let pair = Pair::new(SCHEMA, T);
    pair.sync();
    pair.target.run("ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL); INSERT INTO t VALUES (7)");
    pair.assert_stalls(&["TargetNotEmpty", "another table"]);
}

#[test]
fn a_change_of_partitions_stalls() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
                  CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1), (2)";
    let pair = Pair::new(schema, T);
    pair.sync();
    for change in [
        "TRUNCATE t1",
        "CREATE TABLE t3 (id int PRIMARY KEY); INSERT INTO t3 VALUES (3); ALTER TABLE t ATTACH PARTITION t3 FOR VALUES IN (3)",
        "ALTER TABLE t DETACH PARTITION t1; INSERT INTO t1 VALUES (1); ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1)",
        "ALTER TABLE t DETACH PARTITION t2",
    ] {
        pair.source.run(change);
        pair.penstock("run --until-synced")
            .finish()
            .expect(1, &["SchemaChanged", "public.t", "partitions"]);
        assert_copies_again(&pair, "TABLE t");
    }
}

#[test]
fn a_publication_that_was_tampered_with_stalls_even_if_it_was_put_right() {
    let pair = Pair::new(SCHEMA, T);
    pair.sync();
    let alter = format!("ALTER PUBLICATION {}", pair.slot());
    for (harm, mend) in [
        ("DROP TABLE t", "ADD TABLE t"),
        ("SET (publish = 'insert')", "SET (publish = 'insert, update, delete, truncate')"),
    ] {
        for sql in
            [format!("{alter} {harm}"), "UPDATE t SET n = n + 1".into(), format!("{alter} {mend}")]
        {
            pair.source.admin().run(&sql);
        }
        pair.assert_stalls(&["PublicationChanged", "public.t"]);
        assert_copies_again(&pair, "TABLE t");
    }
}

#[test]
fn a_new_enum_label_stalls_until_the_target_has_it() {
    let pair =
        Pair::new("CREATE TYPE e AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, v e)", T);
    let worker = pair.streaming();
    pair.source.run("ALTER TYPE e ADD VALUE 'b'");
    pair.source.run("INSERT INTO t VALUES (1, 'b')");
    let stalled = worker.finish().expect(1, &["TargetIncompatible", "column v"]);
    pair.target.run(stalled.printed.rsplit_once("fix: ").unwrap().1);
    pair.sync();
    pair.assert_mirrored("t");
}
