//! A table that a Backfill counts up, while an application writes to it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use penstock_e2e::{Engine, Store};

pub const ENGINES: [Engine; 3] = [Engine::Postgres, Engine::Mysql, Engine::Mariadb];
pub const INCREMENT: &str = "table: t, set: {'n': n + 1}";

pub fn create(database: &dyn Store, rows: i64) {
    database.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, writes int NOT NULL); INSERT INTO t SELECT n, 0, 0 FROM {}; {} t",
        database.series(1, rows),
        database.dialect("ANALYZE", "ANALYZE TABLE"),
    ));
}

pub fn changed(database: &dyn Store) -> i64 {
    database.number("SELECT count(*) FROM t WHERE n % 1000 > 0")
}

/// Runs `work` while an application adds 1,000 to `n` in pairs of rows. It locks each pair against the order of
/// the key, so a Backfill that waited for it would deadlock with it. Then asserts that each row got 1 more.
pub fn assert_exactly_once(database: &dyn Store, rows: i64, work: impl FnOnce()) {
    let (application, is_done) = (database.another(), &AtomicBool::new(false));
    let transactions = thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let (mut random, mut count) = (fastrand::Rng::with_seed(1), 0);
            while !is_done.load(Ordering::Relaxed) {
                // Half of them are where the Backfill is.
                let front =
                    application.number("SELECT coalesce(min(id), 1) FROM t WHERE n % 1000 = 0");
                let low = if random.bool() { front } else { random.i64(1..rows) }.min(rows - 5);
                let update =
                    |id| format!("UPDATE t SET n = n + 1000, writes = writes + 1 WHERE id = {id}");
                application.run(&format!("BEGIN; {}", update(low + 5)));
                thread::sleep(std::time::Duration::from_millis(3));
                application.run(&format!("{}; COMMIT", update(low)));
                thread::sleep(std::time::Duration::from_millis(10));
                count += 1;
            }
            count
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
        writer.join().unwrap()
    });
    assert_eq!(database.value("SELECT DISTINCT n - 1000 * writes FROM t"), "1");
    assert_eq!(database.number("SELECT sum(writes) FROM t"), 2 * transactions);
}
