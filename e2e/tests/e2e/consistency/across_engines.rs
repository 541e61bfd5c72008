//! The core guarantees, for each pairing with MySQL or MariaDB at one end. The SQL here is what all
//! three dialects share.

use penstock_e2e::{Engine, Store, await_that, await_value};

use crate::support::{
    AnyPair, TABLE_T, assert_books_always_balance, assert_converges, interrupt_copy_and_finish,
    large_literal,
};

for_each_mysql_pairing_in_the_matrix!([
    rows_are_copied_and_then_follow_the_filter,
    a_killed_copy_resumes_without_skipping_or_repeating_a_row,
    random_writes_and_kills_converge_on_a_table_with_other_unique_and_foreign_keys,
    the_books_balance_at_every_read_of_a_synced_target,
    a_transaction_larger_than_the_queues_appears_whole_despite_a_kill,
    a_unique_value_changes_hands_and_a_true_collision_stalls,
    a_chosen_type_is_checked_value_by_value,
    a_frozen_worker_is_replaced_and_the_fence_stops_a_late_commit,
    check_and_cleanup_touch_only_what_is_the_pipelines_own,
    awkward_names_stay_names,
]);

fn rows_are_copied_and_then_follow_the_filter(pair: AnyPair) {
    let series = |first, last| pair.source.series(first, last);
    pair.source.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, region text, body text, card text);
         INSERT INTO t SELECT n, CASE n % 2 WHEN 0 THEN 'EU' END, CASE WHEN n < 9 THEN {} END, 'canary' FROM {}",
        large_literal(1),
        series(1, 3000),
    ));
    pair.set_spec(
        r#"tables: [{name: t, where: "region LIKE 'EU%' AND card <> ''", excludeColumns: [card]}]"#,
    );
    let worker = pair.streaming();
    for sql in [
        "UPDATE t SET region = 'EU west' WHERE id < 7",
        "UPDATE t SET id = -id WHERE id < 3; UPDATE t SET region = 'US' WHERE id > 2000; DELETE FROM t WHERE id = 4",
        &format!(
            "TRUNCATE t; INSERT INTO t SELECT n, 'EU', NULL, 'canary' FROM {}",
            series(0, 700)
        ),
    ] {
        pair.source.run(sql);
        await_value(sql, || pair.difference("t", "id, region, md5(body)", "region LIKE 'EU%'"));
    }
    assert_eq!(pair.target.value("SELECT * FROM t WHERE id = 0"), "0|EU|NULL");
    assert!(!worker.terminate().expect(0, &[]).printed.contains("canary"));
}

fn a_killed_copy_resumes_without_skipping_or_repeating_a_row(pair: AnyPair) {
    pair.source.run(&format!(
        "CREATE TABLE t (a bigint, b varchar(9), PRIMARY KEY (a, b));
         INSERT INTO t SELECT 9007199254740992 + n % 3, concat(CASE n % 2 WHEN 0 THEN 'é' ELSE 'Z' END, n) FROM {}",
        pair.source.series(1, 120)
    ));
    pair.set_spec(&format!(
        "{TABLE_T}, copy: {{chunkRows: 3, parallelism: 3, maxRowsPerSecond: 50}}"
    ));
    interrupt_copy_and_finish(&pair, 120);
    pair.difference("t", "a, b", "true").unwrap();
}

fn random_writes_and_kills_converge_on_a_table_with_other_unique_and_foreign_keys(pair: AnyPair) {
    let (text, grant) = match pair.target.engine() {
        Engine::Postgres => ("text", "SELECT current_user"),
        _ => ("longtext", ""),
    };
    if !grant.is_empty() {
        let user = pair.target.value(grant);
        pair.target.run(&format!(
            "RESET ROLE; ALTER ROLE {user} SET session_replication_role = replica; SET ROLE {user}"
        ));
    }
    pair.target.run(&format!(
        "CREATE TABLE nothing (id int PRIMARY KEY);
         CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, body {text}, FOREIGN KEY (id) REFERENCES nothing (id))"
    ));
    assert_converges(&pair, pair.source.engine() as u64 + 10);
}

fn the_books_balance_at_every_read_of_a_synced_target(pair: AnyPair) {
    assert_books_always_balance(&pair);
}

fn a_transaction_larger_than_the_queues_appears_whole_despite_a_kill(pair: AnyPair) {
    pair.source.run("CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (0, '')");
    let worker = pair.streaming();
    // The worker stops at this lock when it comes to the transaction's last change.
    pair.target.run("BEGIN; SELECT * FROM t WHERE id = 0 FOR UPDATE");
    pair.source.run(&format!(
        "BEGIN; INSERT INTO t SELECT n, repeat(md5(concat(n)), 300) FROM {}; DELETE FROM t WHERE id = 0; COMMIT",
        pair.source.series(1, 2500)
    ));
    await_blocked(&pair, "DELETE");
    worker.kill();
    assert_eq!(pair.target.number("ROLLBACK; SELECT count(*) FROM t"), 1);
    pair.sync();
    pair.difference("t", "id, md5(body)", "true").unwrap();
}

fn await_blocked(pair: &AnyPair, verb: &str) {
    let waiting = match pair.target.engine() {
        Engine::Postgres => "count(*) > 0 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))".into(),
        _ => format!("count(*) > 0 FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE '{verb}%'"),
    };
    await_that("the worker to wait", || pair.target.holds(&waiting));
}

fn a_unique_value_changes_hands_and_a_true_collision_stalls(pair: AnyPair) {
    pair.source.run("CREATE TABLE t (id int PRIMARY KEY, code int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
    pair.target.run("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE)");
    pair.sync();
    pair.source.run("UPDATE t SET code = code % 3 + 1");
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (4, 9), (5, 9)");
    pair.penstock("run --until-synced").finish().expect(1, &["TargetRejectedRow", "unique"]);
    assert_eq!(pair.target.value("SELECT * FROM t ORDER BY id"), "1|2 2|3 3|1");
}

fn a_chosen_type_is_checked_value_by_value(pair: AnyPair) {
    pair.source.run("CREATE TABLE t (id bigint PRIMARY KEY, price decimal(12, 4)); INSERT INTO t VALUES (1, 1.25), (2, 7654.321)");
    let spec = |id: &str, price: &str| {
        pair.set_spec(&format!(
            "tables: [{{name: t, columns: [{{name: id, {id}}}, {{name: price, {price}}}]}}]"
        ));
    };
    for (id, price, said) in [
        ("onInvalid: SetNull", "type: text", ["InvalidSpec", "column id", "part of the key"]),
        (
            "type: int",
            "type: date",
            ["TargetIncompatible", "column price", "date would change values"],
        ),
        (
            "type: 'decimal(22,2)'",
            "type: text",
            ["TargetIncompatible", "column id", "would change keys"],
        ),
        (
            "type: 'int; DROP TABLE x'",
            "type: text",
            ["TargetIncompatible", "column id", "is not a type"],
        ),
    ] {
        spec(id, price);
        pair.assert_stalls(&said);
    }

    spec("type: smallint", "type: 'decimal(8,2)'");
    let said = ["ValueDoesNotFit", "column price of", ".t:", "2 after it", "onInvalid: SetNull"];
    assert!(!pair.penstock("run").finish().expect(1, &said).printed.contains("7654.3"));
    spec("type: smallint", "type: 'decimal(8,2)', onInvalid: SetNull");
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (3, 1000000), (4, 0.5)");
    pair.sync().expect(0, &["set to NULL"]);
    assert_eq!(pair.target.value("SELECT * FROM t ORDER BY id"), "1|1.25 2|NULL 3|NULL 4|0.50");
    assert!(pair.target.value("SELECT * FROM _penstock_tables").contains(r#""valuesNulled":2"#));

    pair.source.run("INSERT INTO t VALUES (40000, 1)");
    pair.penstock("run").finish().expect(1, &["ValueDoesNotFit", "column id", "Correct the row"]);
    pair.source.run("UPDATE t SET id = 5 WHERE id = 40000");
    pair.sync();
    spec("type: smallint", "type: 'decimal(14,4)'");
    pair.sync();
    pair.difference("t", "id, price", "true").unwrap();
}

fn a_frozen_worker_is_replaced_and_the_fence_stops_a_late_commit(pair: AnyPair) {
    pair.source
        .run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'first')");
    let block = |value: &str| {
        pair.target.run("BEGIN; SELECT * FROM t FOR UPDATE");
        pair.source.run(&format!("UPDATE t SET v = '{value}'"));
        await_blocked(&pair, "INSERT");
    };
    let frozen = pair.streaming();
    block("stale");
    frozen.freeze();
    pair.target.run("ROLLBACK");
    pair.source.run("UPDATE t SET v = 'newest'");
    let successor = pair.penstock("run --state-dir elsewhere");
    await_that("the successor", || pair.target.holds("v = 'newest' FROM t"));
    frozen.wake();
    frozen.finish().expect(1, &["OwnedElsewhere"]);

    block("late");
    pair.target.run(
        "UPDATE _penstock_pipelines SET owner = 'third', token = 'new', epoch = epoch + 1; COMMIT",
    );
    successor.await_log("Fenced");
    assert_eq!(pair.target.value("SELECT v FROM t"), "newest");
}

fn check_and_cleanup_touch_only_what_is_the_pipelines_own(pair: AnyPair) {
    let schema = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
    pair.source.run(schema);
    pair.target.run(schema);
    pair.assert_stalls(&["TargetNotEmpty"]);
    pair.target.run("DROP TABLE t");
    pair.penstock("check").finish().expect(0, &["a checkpoint on the target", "to a new table"]);
    assert!(!pair.target.holds("count(*) >= 0 FROM _penstock_pipelines"));

    pair.sync();
    pair.penstock("check").finish().expect(0, &["resume from", "stream"]);
    pair.penstock("cleanup").finish().expect(0, &["no checkpoint"]);
    assert_eq!(
        pair.target.value("SELECT id FROM t UNION ALL SELECT commits FROM _penstock_pipelines"),
        "1"
    );

    pair.target.run("DROP TABLE t");
    pair.sync();
    pair.target.run("DELETE FROM _penstock_pipelines");
    pair.assert_stalls(&["PositionLost", "wiped"]);
}

fn awkward_names_stay_names(pair: AnyPair) {
    let quoted = |store: &dyn Store, sql: &str| match store.engine() {
        Engine::Postgres => sql.replace('"', "\"\"").replace(['<', '>'], "\""),
        _ => sql.replace('`', "``").replace(['<', '>'], "`"),
    };
    let run = |sql: &str| pair.source.run(&quoted(&pair.source, sql));
    run(
        "CREATE TABLE <Or der.`é> (<select> int PRIMARY KEY, <a\"b?:c> text); INSERT INTO <Or der.`é> VALUES (1, 'copied')",
    );
    let filter = quoted(&pair.source, "<a\"b?:c> != ''x:y?''");
    pair.set_spec(&format!("tables: [{{name: '\"Or der.`é\"', where: '{filter}'}}]"));
    let shown =
        || pair.target.value(&quoted(&pair.target, "SELECT <select>, <a\"b?:c> FROM <Or der.`é>"));
    pair.sync();
    assert_eq!(shown(), "1|copied");
    run("TRUNCATE <Or der.`é>; INSERT INTO <Or der.`é> VALUES (2, 'streamed'), (3, 'x:y?')");
    pair.sync();
    assert_eq!(shown(), "2|streamed");
}
