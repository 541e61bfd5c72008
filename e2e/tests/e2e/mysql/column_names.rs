//! A binlog without column names. Every column here is an `int`, so only the names tell two apart.

use fastrand::Rng;
use penstock_e2e::{Engine, Store, await_value};

use crate::support::AnyPair;

for_pairing!(
    mysql,
    Mysql.stock_source,
    Postgres,
    [
        a_backlog_is_read_under_the_names_that_it_was_written_with,
        a_running_stream_follows_columns_that_are_added_moved_and_dropped,
        a_row_of_unknown_shape_is_not_read_and_its_table_is_resynced,
    ]
);
for_pairing!(
    mariadb,
    Mariadb.stock_source,
    Postgres,
    [
        a_backlog_is_read_under_the_names_that_it_was_written_with,
        a_running_stream_follows_columns_that_are_added_moved_and_dropped,
    ]
);

/// The value of the excluded column, which the target refuses anywhere.
const SECRET: i32 = 666;

fn prepare(pair: &AnyPair, spec: &str) {
    pair.source.run(&format!(
        "CREATE TABLE t (a int, secret int DEFAULT {SECRET}, id int PRIMARY KEY, b int); INSERT INTO t (id, a, b) VALUES (1, 2, 3)"
    ));
    pair.set_spec(spec);
    pair.sync();
    pair.target.run(&format!("ALTER TABLE t ADD CHECK ({SECRET} NOT IN (id, a, b))"));
}

fn a_backlog_is_read_under_the_names_that_it_was_written_with(pair: AnyPair) {
    prepare(
        &pair,
        "tables: [{name: t, includeColumns: [a, b]}, {name: t, includeColumns: [a, b], target: log, history: {}}]",
    );
    // Both servers give these indexes a column that the catalog hides.
    let index = match pair.source.engine() {
        Engine::Mysql => "INDEX ((a + b))",
        _ => "UNIQUE (a) USING HASH",
    };
    pair.source.run(&format!(
        "INSERT INTO t (id, a, b) VALUES (10, 11, 12); ALTER TABLE t ADD x int DEFAULT {SECRET} FIRST;
         INSERT INTO t (id, a, b) VALUES (20, 21, 22); ALTER TABLE t ADD {index};
         INSERT INTO t (id, a, b) VALUES (30, 31, 32); ALTER TABLE t ADD y int DEFAULT {SECRET} AFTER a, ADD z int, MODIFY x int;
         INSERT INTO t (id, a, b) VALUES (40, 41, 42); ALTER TABLE t ADD last int"
    ));
    assert!(!pair.sync().read_a_table());
    pair.difference("t", "id, a, b", "true").unwrap();
    assert_eq!(
        pair.target.value("SELECT record ->> 'a', record ->> 'b' FROM log ORDER BY seq"),
        "11|12 21|22 31|32 41|42"
    );
}

fn a_running_stream_follows_columns_that_are_added_moved_and_dropped(pair: AnyPair) {
    prepare(&pair, "tables: [{name: t, includeColumns: [a, b]}]");
    let worker = pair.streaming();
    let await_equal = || {
        await_value("the target to equal the source", || pair.difference("t", "id, a, b", "true"))
    };
    pair.source.run("UPDATE t SET a = 5");
    await_equal();

    // While the worker is frozen, the catalog runs far ahead of the stream.
    worker.freeze();
    let mut random = Rng::with_seed(1);
    let mut spare = Vec::new();
    for id in 2..40 {
        let mut anchors = Vec::from(["a", "b", "id", "secret"].map(|name| format!("AFTER {name}")));
        anchors.extend([String::new(), "FIRST".into()]);
        let mut clauses =
            vec![format!("ADD c{id} int DEFAULT {SECRET} {}", random.choice(&anchors).unwrap())];
        if spare.len() > 2 {
            random.shuffle(&mut spare);
            let (dropped, moved) = (spare.remove(0), spare[0]);
            clauses.push(format!("DROP c{dropped}"));
            clauses.push(format!(
                "MODIFY c{moved} int DEFAULT {SECRET} {}",
                random.choice(&anchors).unwrap()
            ));
        }
        random.shuffle(&mut clauses);
        spare.push(id);
        pair.source.run(&format!(
            "ALTER TABLE t {}; INSERT INTO t (id, a, b) VALUES ({id}, {id} + 100, {id} + 200)",
            clauses.join(", ")
        ));
    }
    worker.wake();
    await_equal();
    assert!(!worker.read_a_table(), "{}", worker.log());
}

fn a_row_of_unknown_shape_is_not_read_and_its_table_is_resynced(pair: AnyPair) {
    prepare(&pair, "tables: [{name: t, excludeColumns: [secret]}]");
    // The next row is logged with the secret first, where the catalog will have `a` again.
    pair.source.run("ALTER TABLE t MODIFY secret int DEFAULT 666 FIRST");
    pair.sync();
    pair.source.run(
        "INSERT INTO t (id, a, b) VALUES (10, 11, 12); ALTER TABLE t MODIFY secret int DEFAULT 666 AFTER a",
    );
    pair.sync().expect(0, &["without column names"]);
    pair.difference("t", "id, a, b", "true").unwrap();

    let worker = pair.streaming();
    pair.source.run("UPDATE t SET b = 7");
    await_value("the update", || pair.difference("t", "id, a, b", "true"));
    pair.source.run(
        "SET sql_log_bin = 0; ALTER TABLE t ADD x int FIRST; SET sql_log_bin = 1; INSERT INTO t (id, a, b, x) VALUES (20, 21, 22, 23)",
    );
    await_value("DDL that was not logged", || pair.difference("t", "id, a, b, x", "true"));
    drop(worker);
}
