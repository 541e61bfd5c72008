//! Seeded write loads that run while the worker is killed again and again.

use std::ops::Range;

use penstock_e2e::{Link, Store, await_that};

use super::pairs::AnyPair;
use super::sql::large_literal;

const KEYS: i64 = 300;

/// The seeds to run: one that depends on the pairing, unless `SEEDS` has a range.
pub fn seeds(pair: &AnyPair) -> Range<u64> {
    let own = pair.source.engine() as u64 * 3 + pair.target.engine() as u64;
    let Ok(range) = std::env::var("SEEDS") else { return own..own + 1 };
    let (first, end) = range.split_once("..").expect("SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// The statement may collide with an existing row, and fail.
fn random_write(source: &impl Store, random: &mut fastrand::Rng) -> String {
    let key = random.i64(0..KEYS);
    let other = random.i64(0..KEYS);
    let body = large_literal(random.u64(..));
    match random.u32(..400) {
        0 => format!(
            "TRUNCATE t; INSERT INTO t SELECT n, n, n, {body} FROM {} WHERE n % 2 = 0",
            source.series(0, KEYS)
        ),
        1..70 => format!("INSERT INTO t VALUES ({key}, {other}, {key}, {body})"),
        70..100 => format!("DELETE FROM t WHERE id = {key}"),
        100..200 => format!("UPDATE t SET zone = zone + 1 WHERE id BETWEEN {key} AND {key} + 3"),
        200..230 => format!("UPDATE t SET body = {body} WHERE id = {key}"),
        230..300 => format!("UPDATE t SET id = {other} WHERE id = {key}"),
        _ => format!(
            "UPDATE t SET code = NULL WHERE code = {other}; UPDATE t SET code = {other} WHERE id = {key}"
        ),
    }
}

/// Starts and kills a worker so many times, and meanwhile runs the statements that `write` makes up. Those may
/// break a constraint.
pub fn write_through_kills(
    pair: &Link<impl Store, impl Store>,
    seed: u64,
    kills: usize,
    mut write: impl FnMut(&mut fastrand::Rng) -> String,
) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..kills {
        let worker = pair.start();
        worker.await_log("streaming");
        let enough = pair.commits() + random.i64(10..60);
        await_that("some commits", || {
            for _ in 0..random.u32(1..12) {
                if let Err(error) = pair.source.try_rows(&write(&mut random)) {
                    assert!(error.contains("uplicate") || error.contains("foreign key"), "{error}");
                }
            }
            pair.commits() > enough
        });
        worker.kill();
    }
}

/// Kills the worker eight times under random writes, and then compares the target with the source.
pub fn assert_converges(pair: &Link<impl Store, impl Store>, seed: u64) {
    pair.source.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, zone int, body text);
         INSERT INTO t SELECT n, n, n, concat(n, {}) FROM {} WHERE n % 4 > 0",
        large_literal(seed),
        pair.source.series(0, KEYS)
    ));
    pair.set_spec("tables: [{name: t, where: 'zone % 3 > 0', excludeColumns: [zone]}], copy: {chunkRows: 4, maxRowsPerSecond: 120}");
    write_through_kills(pair, seed, 8, |random| random_write(&pair.source, random));
    pair.sync();
    pair.difference("t", "id, code, md5(body)", "zone % 3 > 0").unwrap();
}

/// Moves money between two tables, and checks the total on the target after every transaction.
pub fn assert_books_always_balance(pair: &Link<impl Store, impl Store>) {
    for table in ["a", "b"] {
        pair.source.run(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, balance int); INSERT INTO {table} SELECT n, 0 FROM {}",
            pair.source.series(0, 9)
        ));
    }
    pair.set_spec("tables: [{name: a}, {name: b}]");
    pair.sync();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..3 {
        let worker = pair.start();
        worker.await_log("streaming");
        for _ in 0..200 {
            let amount = random.u32(1..100);
            let from = random.u32(..10);
            let to = random.u32(..10);
            pair.source.run(&format!(
                "BEGIN; UPDATE a SET balance = balance - {amount} WHERE id = {from};
                 UPDATE b SET balance = balance + {amount} WHERE id = {to}; COMMIT"
            ));
            let books =
                "SELECT sum(balance) FROM (SELECT * FROM a UNION ALL SELECT * FROM b) AS books";
            assert_eq!(pair.target.number(books), 0);
        }
        worker.kill();
    }
    pair.sync();
    for table in ["a", "b"] {
        pair.difference(table, "id, balance", "true").unwrap();
    }
}
