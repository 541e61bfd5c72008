//! Tables that a wildcard finds while the pipeline runs.

use penstock_e2e::{Pair, Store, await_that};

use super::*;
use crate::support::AnyPair;

for_each_engine!([new_tables_join_while_the_others_flow,]);

fn new_tables_join_while_the_others_flow(pair: AnyPair) {
    fill(&pair.source);
    pair.set_spec("tables: [{name: '*'}]");
    let create = |number: usize| {
        pair.source.run(&format!(
            "CREATE TABLE new{number} (id int PRIMARY KEY); INSERT INTO new{number} VALUES (1);
             ALTER TABLE new{number} ADD n int DEFAULT {number}"
        ));
        std::thread::sleep(std::time::Duration::from_millis(200));
    };
    let worker = pair.start();
    let mut count = 0;
    await_that("a table that is newer than the stream", || {
        create(count);
        count += 1;
        count > 10 && pair.target.holds("count(*) = 1 FROM new9")
    });
    assert_others_flow(&pair);
    pair.source.run("DROP TABLE new0; CREATE TABLE _t_new (id int PRIMARY KEY); CREATE TABLE _t_gho (id int PRIMARY KEY)");
    create(count);
    for number in 1..=count {
        pair.source.run(&format!("INSERT INTO new{number} VALUES (2, 2)"));
        await_value("a new table", || pair.difference(&format!("new{number}"), "id, n", "true"));
    }
    assert_eq!(pair.target.columns("_t_new") + &pair.target.columns("_t_gho"), "");
    assert_never_reconnected(worker, &[]);
}

#[test]
fn a_table_that_was_created_just_before_a_crash_follows_later_changes() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, old int, gone int); INSERT INTO t VALUES (1, 2, 3)",
        "tables: [{name: t}]",
    );
    pair.sync();
    // The worker can record that it will create the table, and not that it has.
    pair.target.run(
        r#"DROP TABLE t; ALTER TABLE _penstock_tables ADD CONSTRAINT crash CHECK (cursor LIKE '%"targetTable":""%') NOT VALID"#,
    );
    let worker = pair.start();
    worker.await_log("crash");
    drop(worker);
    pair.target.run("TABLE t; ALTER TABLE _penstock_tables DROP CONSTRAINT crash");
    pair.source
        .run("ALTER TABLE t RENAME old TO new; ALTER TABLE t DROP gone, ADD extra int DEFAULT 4");
    pair.sync();
    pair.assert_mirrored("t");
    pair.source.run("ALTER TABLE t ADD later int DEFAULT 5");
    assert!(!pair.sync().read_a_table());
    pair.assert_mirrored("t");
}
