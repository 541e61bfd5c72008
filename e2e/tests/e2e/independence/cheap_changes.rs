//! Routine changes of columns, which are followed without reading the table.

use penstock_e2e::{Pair, Store, await_that};

use super::*;
use crate::support::AnyPair;

for_each_engine!([
    routine_changes_read_no_row_and_keep_the_stream,
    routine_changes_in_a_backlog_read_only_the_changed_rows,
    a_copy_keeps_its_place_and_shares_its_lanes,
    an_entry_is_resynced_on_request_and_no_other,
    the_key_of_a_table_that_penstock_created_is_rebuilt,
]);

const BOTH: &str = "tables: [{name: t}, {name: other}]";

fn changes(source: &dyn Store) -> [&'static str; 7] {
    [
        "ALTER TABLE t ADD note varchar(9)",
        "ALTER TABLE t ADD level int NOT NULL DEFAULT -5, ADD tag varchar(9) DEFAULT 'it''s'",
        "ALTER TABLE t ADD price decimal(6, 2) DEFAULT 1.5",
        "ALTER TABLE t RENAME COLUMN name TO title",
        source.dialect(
            "ALTER TABLE t ALTER title TYPE varchar(40)",
            "ALTER TABLE t MODIFY title varchar(40)",
        ),
        "UPDATE t SET title = repeat('x', 40) WHERE id = 1",
        "ALTER TABLE t DROP COLUMN note",
    ]
}

fn between_writes(change: &str) -> String {
    format!(
        "UPDATE t SET n = n + 1 WHERE id % 3 = 0; {change}; UPDATE t SET n = n + 1 WHERE id % 5 = 0"
    )
}

fn routine_changes_read_no_row_and_keep_the_stream(pair: AnyPair) {
    fill(&pair.source);
    pair.set_spec(BOTH);
    let worker = pair.streaming();
    mark(&pair.target, "t");
    for change in changes(&pair.source) {
        pair.source.run(&between_writes(change));
        await_followed(&pair, "t");
    }
    assert!(!worker.read_a_table());
    assert_never_reconnected(worker, &["without a resync: column name was renamed to title"]);
}

fn routine_changes_in_a_backlog_read_only_the_changed_rows(pair: AnyPair) {
    fill(&pair.source);
    pair.set_spec(BOTH);
    pair.sync();
    mark(&pair.target, "t");
    // Without column names in the binlog, a drop in a backlog costs a resync, which
    // `mysql::column_names` tests.
    let logs_names =
        pair.source.holds(pair.source.dialect("true", "@@binlog_row_metadata = 'FULL'"));
    for change in changes(&pair.source) {
        if logs_names || !change.contains("DROP") {
            pair.source.run(&between_writes(change));
        }
    }
    pair.source.run("UPDATE t SET level = id WHERE id > 150; DELETE FROM t WHERE id > 190");
    let planned = pair.penstock("check").finish().expect(0, &["ADD"]).printed;
    assert!(!planned.contains("- resync"), "{planned}");
    assert!(!pair.sync().read_a_table());
    await_followed(&pair, "t");
}

fn a_copy_keeps_its_place_and_shares_its_lanes(pair: AnyPair) {
    fill(&pair.source);
    pair.source.run("INSERT INTO other VALUES (1)");
    pair.set_spec(&format!("{BOTH}, copy: {{chunkRows: 5, maxRowsPerSecond: 40}}"));
    let worker = pair.start();
    await_that("the copy", || pair.target.holds("count(*) > 10 FROM t"));
    assert_eq!(pair.target.value("SELECT id FROM other"), "1");
    mark(&pair.target, "t");
    pair.source
        .run("ALTER TABLE t ADD level int DEFAULT 5; UPDATE t SET level = 6 WHERE id IN (1, 199)");
    await_followed(&pair, "t");
    assert!(!worker.log().contains("Resyncing"));
    assert_never_reconnected(worker, &[]);
}

fn an_entry_is_resynced_on_request_and_no_other(pair: AnyPair) {
    fill(&pair.source);
    pair.set_spec("tables: [{name: t}, {name: t, target: copy}]");
    pair.sync();
    mark(&pair.target, "t");
    mark(&pair.target, "copy");
    pair.edit("target: copy", "target: copy, resync: now");
    pair.sync().expect(0, &["resync field has a new value"]);
    assert_eq!(pair.target.number("SELECT min(n) FROM copy"), 1);
    await_followed(&pair, "t");
    assert!(!pair.sync().read_a_table());
    pair.edit(", resync: now", "");
    assert!(!pair.sync().read_a_table());
}

fn the_key_of_a_table_that_penstock_created_is_rebuilt(pair: AnyPair) {
    fill(&pair.source);
    pair.source.log_whole_rows("t");
    let worker = pair.streaming();
    let drop_key = pair.source.dialect("DROP CONSTRAINT t_pkey", "DROP PRIMARY KEY");
    let allow_null = pair.source.dialect("ALTER id DROP NOT NULL", "MODIFY id int NULL");
    for change in [
        format!("ALTER TABLE t {drop_key}, ADD PRIMARY KEY (id, n); INSERT INTO t VALUES (1, 2, 'twin')"),
        format!("ALTER TABLE t {drop_key}, ADD PRIMARY KEY (name); ALTER TABLE t {allow_null}; UPDATE t SET id = NULL WHERE n = 9"),
        format!("ALTER TABLE t {drop_key}; INSERT INTO t SELECT * FROM t"),
        "BEGIN; DELETE FROM t; INSERT INTO t VALUES (1, 1, 'a'); ALTER TABLE t ADD k int DEFAULT 4 PRIMARY KEY; COMMIT".into(),
    ] {
        pair.source.run(&change);
        await_value(&change, || {
            let columns = pair.source.columns("t").replace(' ', ", ");
            pair.difference("t", &columns, "true")?;
            pair.is_synced().then_some(()).ok_or("t is not synced".to_owned())
        });
    }
    assert!(pair.target.try_rows("INSERT INTO t (k) VALUES (4)").is_err());
    assert_never_reconnected(worker, &["the table's key changed"]);
}

#[test]
fn a_new_key_does_not_bring_in_a_column_that_is_left_out() {
    let pair = Pair::new("", "tables: [{name: t, includeColumns: [n]}]");
    fill(&pair.source);
    pair.sync();
    pair.source.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (name)");
    pair.assert_stalls(&["NoUsableKey", "column name is left out"]);
    assert_eq!(pair.target.columns("t"), "id n");
}

#[test]
fn a_constant_default_rewrites_no_row_of_the_target() {
    let pair = Pair::new("CREATE TYPE mood AS ENUM ('ok', 'bad')", BOTH);
    fill(&pair.source);
    pair.source.run("ALTER TABLE other ADD tags text[]");
    let worker = pair.streaming();
    let versions = || pair.target.value("SELECT ctid, xmin FROM t ORDER BY 1");
    let before = versions();
    pair.source.run(
        r#"ALTER TABLE t ADD deleted bool NOT NULL DEFAULT false, ADD at timestamptz DEFAULT now(), ADD m mood DEFAULT 'ok',
           ADD settings jsonb DEFAULT '{"a": "b\\c"}', ADD tags text[] DEFAULT '{x,"y z"}', ADD ratio float8 DEFAULT 0.1;
           ALTER TABLE t ALTER deleted SET DEFAULT true; ALTER TABLE t RENAME id TO number"#,
    );
    pair.await_mirrored("t");
    assert_eq!(versions(), before);
    assert_eq!(
        pair.target.value("SELECT count(*) FROM pg_attrdef WHERE adrelid = 't'::regclass"),
        "0"
    );

    pair.source.run("ALTER TABLE t ADD token uuid DEFAULT gen_random_uuid()");
    pair.await_mirrored("t");
    assert_never_reconnected(worker, &["Resyncing public.t, because column token was added"]);
}

/// The backlog's `name` is the column that was dropped. Its values must not land in today's `name`.
#[test]
fn a_backlog_is_not_read_by_names_that_have_since_passed_to_other_columns() {
    let pair = Pair::new("", "tables: [{name: t, excludeColumns: [secret]}]");
    fill(&pair.source);
    pair.source.run("ALTER TABLE t ADD secret text DEFAULT 'canary'");
    pair.sync();
    pair.source.run(
        "UPDATE t SET n = 0; ALTER TABLE t RENAME name TO title; ALTER TABLE t RENAME secret TO name;
         UPDATE t SET n = 1; ALTER TABLE t RENAME name TO secret",
    );
    assert!(!pair.sync().read_a_table());
    pair.assert_equal("SELECT id, n, title FROM t", "TABLE t");
}

#[test]
fn the_sources_own_deletes_before_a_rewrite_pass_the_prune_limit() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT n, n FROM generate_series(1, 3000) AS n";
    let pair = Pair::new(schema, "tables: [{name: t}]");
    pair.sync();
    pair.source.run("DELETE FROM t WHERE id > 10; ALTER TABLE t ALTER n TYPE bigint USING n + 1");
    pair.sync();
    pair.assert_mirrored("t");
}

#[test]
fn a_copy_reaches_the_last_row_though_each_change_needs_a_resync() {
    let schema =
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 1500)";
    let pair =
        Pair::new(schema, "tables: [{name: t}], copy: {chunkRows: 50, maxRowsPerSecond: 300}");
    let _worker = pair.start();
    let mut changes = 0;
    await_that("the last row", || {
        // Each change comes after the copy has been through a fifth of the table or so.
        if pair.cursors().get("t").is_some_and(|cursor| cursor["rowsRead"].as_i64() >= Some(300)) {
            changes += 1;
            pair.source.run(&format!(
                "ALTER TABLE t ADD c{changes} float DEFAULT random(); UPDATE t SET id = 1 WHERE id = 1"
            ));
            await_that("the new column", || pair.target.columns("t") == pair.source.columns("t"));
        }
        pair.target.holds("count(*) = 1 FROM t WHERE id = 1500")
    });
    assert!(changes >= 2);
    pair.await_mirrored("t");
}

#[test]
fn a_backlog_does_not_fill_a_new_column_from_a_dropped_namesake() {
    let pair = Pair::new("", BOTH);
    fill(&pair.source);
    pair.sync();
    mark(&pair.target, "t");
    // The target table is altered while the stream is still busy with these rows.
    for thousands in (0..300).step_by(10) {
        pair.source.run(&format!(
            "INSERT INTO other SELECT {thousands} * 1000 + n FROM generate_series(1, 10000) AS n"
        ));
    }
    pair.source.run("ALTER TABLE t ADD level int; UPDATE t SET level = 9 WHERE id > 100");
    pair.source.run("ALTER TABLE t DROP level; ALTER TABLE t ADD level int DEFAULT 5");
    pair.sync();
    await_followed(&pair, "t");
}
