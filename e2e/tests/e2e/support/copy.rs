//! Interrupts an initial copy, to show that the copy resumes.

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
