//! An edit of the spec resyncs the tables that it changes, and no others.

use penstock_e2e::{Engine, Store, await_that};

use crate::support::{AnyPair, TABLE_T};

for_each_pairing!([
    an_edit_writes_only_the_rows_that_differ_in_the_tables_that_it_changes,
    an_entry_that_is_added_again_reuses_its_target_table,
    an_edit_during_a_resync_restarts_the_resync,
    a_resync_that_would_delete_too_much_stalls_before_it_touches_the_table,
    replace_takes_over_existing_rows_that_conflict_with_each_other,
]);

fn fill(pair: &AnyPair, table: &str, rows: i64) {
    pair.source.run(&format!(
        "CREATE TABLE {table} (id int PRIMARY KEY, zone int, note text);
         INSERT INTO {table} SELECT n, n % 10, concat('note ', n) FROM {}",
        pair.source.series(1, rows)
    ));
}

fn an_edit_writes_only_the_rows_that_differ_in_the_tables_that_it_changes(pair: AnyPair) {
    ["t", "u"].iter().for_each(|table| fill(&pair, table, 1000));
    let edit = |entry: &str| pair.set_spec(&format!("tables: [{{name: t, {entry}}}, {{name: u}}]"));
    edit("where: zone < 5");
    pair.sync();
    let untouched = pair.cursors()["u"].clone();
    let versions = || match pair.target.engine() {
        Engine::Postgres => pair.target.value("SELECT DISTINCT xmin::text FROM t WHERE id = 3"),
        _ => String::new(),
    };
    let before = versions();

    edit("where: zone BETWEEN 2 AND 7");
    pair.penstock("check")
        .finish()
        .expect(0, &["were edited", "about 200 of the target's 500 rows", "stream"]);
    pair.sync();
    pair.difference("t", "id, zone, note", "zone BETWEEN 2 AND 7").unwrap();
    assert_eq!((pair.swept("t"), versions()), ([300, 200], before));

    edit("where: zone BETWEEN 2 AND 7, excludeColumns: [note]");
    pair.penstock("check").finish().expect(0, &["DROP COLUMN"]);
    pair.sync();
    // No new resync has reset the counts.
    assert_eq!((pair.target.columns("t"), pair.swept("t")), ("id zone".into(), [300, 200]));

    edit("includeColumns: [note]");
    pair.sync();
    assert_eq!(pair.target.columns("t"), "id note");
    pair.difference("t", "id, note", "true").unwrap();
    assert_eq!(pair.cursors()["u"], untouched);
}

fn an_entry_that_is_added_again_reuses_its_target_table(pair: AnyPair) {
    ["t", "u"].iter().for_each(|table| fill(&pair, table, 10));
    let both = "tables: [{name: t}, {name: u}]";
    pair.set_spec(both);
    pair.sync();
    pair.source.run("DELETE FROM u WHERE id = 1; DELETE FROM t WHERE id = 1");
    pair.set_spec(TABLE_T);
    pair.penstock("check").finish().expect(0, &["stop writing to"]);
    pair.sync();
    assert_eq!(
        ["t", "u"].map(|table| pair.target.number(&format!("SELECT count(*) FROM {table}"))),
        [9, 10]
    );
    if pair.source.engine() == Engine::Postgres {
        assert_eq!(pair.source.value("SELECT tablename FROM pg_publication_tables"), "t");
    }

    pair.source.run("ALTER TABLE u ADD extra int; UPDATE u SET extra = 1 WHERE id = 2");
    pair.set_spec(both);
    pair.sync();
    pair.difference("u", "id, zone, note, extra", "true").unwrap();
    assert_eq!(pair.swept("u"), [1, 1]);
}

fn an_edit_during_a_resync_restarts_the_resync(pair: AnyPair) {
    fill(&pair, "t", 300);
    pair.sync();
    for (filter, has_begun) in [("zone > 4", "min(id) > 1"), ("zone < 7", "min(id) = 1")] {
        pair.set_spec(&format!(
            "tables: [{{name: t, where: {filter}}}], copy: {{chunkRows: 10, maxRowsPerSecond: 300}}"
        ));
        let worker = pair.start();
        await_that("the resync", || {
            assert!(
                pair.target.holds("count(*) = 60 FROM t WHERE zone IN (5, 6)"),
                "a row that stays is gone"
            );
            pair.target.holds(&format!("{has_begun} FROM t"))
        });
        worker.kill();
        assert!(!pair.is_synced(), "the sweep ended before it was interrupted");
    }
    pair.set_spec("tables: [{name: t, where: zone % 2 = 0}]");
    pair.sync();
    pair.difference("t", "id, zone, note", "zone % 2 = 0").unwrap();
}

fn a_resync_that_would_delete_too_much_stalls_before_it_touches_the_table(pair: AnyPair) {
    fill(&pair, "t", 1500);
    pair.sync();
    let narrow = "tables: [{name: t, where: id <= 100, excludeColumns: [note]}]";
    pair.set_spec(narrow);
    pair.assert_stalls(&["PruneLimitExceeded", "over 90%", "maxPrunePercent"]);
    pair.difference("t", "id, zone, note", "true").unwrap();

    pair.set_spec(TABLE_T);
    assert!(!pair.sync().read_a_table(), "undoing the edit needs no resync");
    pair.set_spec(&format!("{narrow}, maxPrunePercent: 95"));
    pair.sync();
    pair.difference("t", "id, zone", "id <= 100").unwrap();
}

fn replace_takes_over_existing_rows_that_conflict_with_each_other(pair: AnyPair) {
    let rows = |store: &dyn Store, first, code: &str| {
        format!("INSERT INTO t SELECT n, {code} FROM {}", store.series(first, first + 199))
    };
    pair.source.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, code int); {}",
        rows(&pair.source, 1, "n")
    ));
    // The source has no such key, and every value of it is under another row's.
    pair.target.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE); {}",
        rows(&pair.target, 21, "n * 7 % 200 + 1")
    ));
    pair.assert_stalls(&["TargetNotEmpty", "existingRows: Replace"]);
    pair.set_spec("tables: [{name: t, existingRows: Replace}], copy: {chunkRows: 7}");
    pair.sync();
    pair.difference("t", "id, code", "true").unwrap();
}
