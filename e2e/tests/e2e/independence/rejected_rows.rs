//! A row that the target rejects, and the other problems that `onTableError` confines to their table.

use penstock_e2e::{Engine, Link, Pair, Store};

use super::*;
use crate::support::{AnyPair, large_literal};

for_each_engine!([
    correcting_a_rejected_row_is_enough_however_much_lies_between,
    a_suspended_table_stops_alone_and_resumes_by_itself,
]);

const CONSTRAINT: &str = "ALTER TABLE t ADD CONSTRAINT small CHECK (n < 1000)";
const SUSPENDING: &str = "tables: [{name: t}, {name: other}], onTableError: SuspendTable";

fn correcting_a_rejected_row_is_enough_however_much_lies_between(pair: AnyPair) {
    fill(&pair.source);
    pair.source.run("ALTER TABLE other ADD body text");
    pair.set_spec("tables: [{name: t}, {name: other}]");
    pair.sync();
    mark(&pair.target, "t");
    pair.target.run(CONSTRAINT);
    pair.source.run("UPDATE t SET n = 31337 WHERE id = 142");
    let printed = pair.assert_stalls(&["TargetRejectedRow", ".t: ", "small"]).printed;
    assert!(
        printed.contains("after position")
            && !printed.contains("31337")
            && !printed.contains("id = 142"),
        "{printed}"
    );
    pair.penstock("check").finish().expect(1, &["id = 142"]);

    // More than a batch holds comes before the correction, and so does the same row in a large transaction.
    let traffic = |first: i64| {
        format!(
            "INSERT INTO other SELECT n, {} FROM {}",
            large_literal(1),
            pair.source.series(first, first + 1999)
        )
    };
    pair.source.run(&format!("{}; UPDATE t SET n = 1 WHERE id = 142", traffic(1)));
    assert!(!pair.sync().read_a_table());
    pair.source
        .run(&format!("BEGIN; {}; UPDATE t SET n = 31337 WHERE id = 142; COMMIT", traffic(2001)));
    pair.source.run(&format!("{}; DELETE FROM t WHERE id = 142", traffic(4001)));
    assert!(!pair.sync().read_a_table());
    await_followed(&pair, "t");
    pair.difference("other", "id", "true").unwrap();
}

fn a_suspended_table_stops_alone_and_resumes_by_itself(pair: AnyPair) {
    fill(&pair.source);
    pair.set_spec(SUSPENDING);
    pair.sync();
    mark(&pair.target, "t");
    pair.target.run(CONSTRAINT);
    pair.source.run("UPDATE t SET n = 31337 WHERE id = 142; INSERT INTO other VALUES (1)");
    pair.penstock("run --until-synced")
        .finish()
        .expect(1, &["these are suspended", "TargetRejectedRow"]);
    assert_eq!(pair.target.value("SELECT id FROM other"), "1");
    pair.penstock("check").finish().expect(1, &["TargetRejectedRow", "id = 142"]);

    let worker = pair.start();
    worker.await_log("is suspended");
    assert!(await_phase(&pair, "t", "Suspended").contains("small"));
    assert_others_flow(&pair);
    pair.penstock("verify").finish().expect(1, &["142", "waiting or suspended"]);
    pair.source.run("UPDATE t SET n = 0 WHERE id > 100");
    await_followed(&pair, "t");
    await_phase(&pair, "t", "Synced");
    assert!(!worker.log().contains("31337"));
    assert_never_reconnected(worker, &["is being replicated again"]);
}

#[test]
fn a_table_that_cannot_be_planned_is_suspended_and_then_resynced() {
    for engine in [Engine::Postgres, Engine::Mariadb] {
        let spec = SUSPENDING.replace("name: t", "name: t, excludeColumns: [name]");
        let pair = Link::join(engine.source(), Engine::Postgres.target(), "", &spec);
        fill(&pair.source);
        let worker = pair.streaming();
        // The excluded column gets another name, and a new column takes its old one.
        pair.source.run("ALTER TABLE t RENAME COLUMN name TO title; UPDATE t SET n = 0");
        assert!(await_phase(&pair, "t", "Suspended").contains("column name"));
        pair.source.run("ALTER TABLE t ADD name text; DELETE FROM t WHERE id > 100");
        assert_others_flow(&pair);
        worker.await_log("ExcludedColumnRenamed");
        worker.kill();
        pair.penstock("run --until-synced").finish().expect(1, &["ExcludedColumnRenamed"]);
        assert_eq!(pair.target.columns("t"), "id n");

        let worker = pair.start();
        worker.await_log("streaming");
        pair.source.run("ALTER TABLE t DROP COLUMN title");
        await_phase(&pair, "t", "Synced");
        pair.difference("t", "id, n", "true").unwrap();
        assert_never_reconnected(worker, &[]);
    }
}

#[test]
fn a_suspended_history_gets_a_gap_row() {
    let pair = Pair::new("", &SUSPENDING.replace("name: t", "name: t, target: audit, history: {}"));
    fill(&pair.source);
    pair.source.log_whole_rows("t");
    let worker = pair.streaming();
    pair.target.run("ALTER TABLE audit ADD CHECK (action <> 'delete')");
    pair.source.run("DELETE FROM t WHERE id = 1");
    worker.await_log("is suspended");
    assert_others_flow(&pair);
    worker.await_log("has a gap row");
    pair.source.run("UPDATE t SET n = 0 WHERE id = 2");
    pair.await_equal(
        "SELECT 'gap update'",
        "SELECT string_agg(action, ' ' ORDER BY seq) FROM audit",
    );
    assert_never_reconnected(worker, &[]);
}

#[test]
fn the_pipelines_on_invalid_applies_wherever_a_column_has_none() {
    let schema = "SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, a date, b date); INSERT INTO t VALUES (1, '0000-00-00', '0000-00-00')";
    let spec = "onInvalid: SetNull, tables: [{name: t, columns: [{name: b, onInvalid: Stall}]}]";
    let pair = Link::join(Engine::Mysql.source(), Engine::Postgres.target(), schema, spec);
    pair.penstock("run --until-synced").finish().expect(1, &["ValueDoesNotFit", "column b"]);
    pair.source.run("UPDATE t SET b = '2026-01-01'");
    pair.sync();
    assert_eq!(pair.target.value("TABLE t"), "1|NULL|2026-01-01");
}
