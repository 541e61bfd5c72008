//! Interrupts an initial copy, and has a small table copied like a large one.

use penstock_e2e::{Link, Store, await_that};

/// Kills a throttled copy three times, each further on. The count of copied rows shows that none
/// was skipped and none was copied twice.
pub fn interrupt_copy_and_finish(pair: &Link<impl Store, impl Store>, rows: i64) {
    let mut copied = 0;
    for _ in 0..3 {
        let worker = pair.start();
        await_that("more rows", || pair.target.holds(&format!("count(*) > {copied} + 5 FROM t")));
        worker.kill();
        copied = pair.target.number("SELECT count(*) FROM t");
    }
    assert!(copied < rows, "the copy ended before it was interrupted");
    pair.edit(", maxRowsPerSecond: 50", "");
    pair.sync();
    let cursor = pair.target.value("SELECT * FROM _penstock_tables");
    assert!(cursor.contains(&format!(r#""rowsCopied":{rows},"#)), "{cursor}");
}

/// Has PostgreSQL's statistics say that a table has a million rows, until the table is next analyzed.
pub fn pretend_to_be_large(source: &dyn Store, table: &str) {
    source.another().run(&format!(
        "ANALYZE {table}; UPDATE pg_class SET reltuples = 1e6 WHERE oid = '{table}'::regclass"
    ));
}
