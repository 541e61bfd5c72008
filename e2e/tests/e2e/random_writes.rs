//! Seeded random writes and kills, while the copy runs and after it.

use penstock_e2e::{Link, Pair, Store, await_that};

use crate::{T, large};

const KEYS: i64 = 300;

/// It may collide with a row that is there, and fail.
fn random_write(source: &impl Store, random: &mut fastrand::Rng) -> String {
    let (key, other, body) = (random.i64(0..KEYS), random.i64(0..KEYS), large(random.u64(..)));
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

pub fn assert_converges(pair: &Link<impl Store, impl Store>, seed: u64) {
    pair.source.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, zone int, body text);
         INSERT INTO t SELECT n, n, n, concat(n, {}) FROM {} WHERE n % 4 > 0",
        large(seed),
        pair.source.series(0, KEYS)
    ));
    pair.set_spec("tables: [{name: t, where: 'zone % 3 > 0', excludeColumns: [zone]}], copy: {chunkRows: 4, maxRowsPerSecond: 120}");
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..8 {
        let worker = pair.start();
        worker.await_log("streaming");
        let enough = pair.commits() + random.i64(10..60);
        await_that("some commits", || {
            for _ in 0..random.u32(1..12) {
                if let Err(error) = pair.source.try_rows(&random_write(&pair.source, &mut random)) {
                    assert!(error.contains("uplicate"), "{error}");
                }
            }
            pair.commits() > enough
        });
        worker.kill();
    }
    pair.sync();
    pair.difference("t", "id, code, md5(body)", "zone % 3 > 0").unwrap();
}

#[test]
fn a_created_table_converges() {
    (1..=2).for_each(|seed| assert_converges(&Pair::new("", T), seed));
}

#[test]
fn a_table_with_another_unique_key_converges() {
    for seed in 3..=4 {
        let pair = Pair::new("", T);
        pair.target.run("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, body text)");
        assert_converges(&pair, seed);
    }
}

#[test]
fn the_books_balance_at_every_read_of_a_synced_target() {
    crate::behaviours::the_books_balance_at_every_read_of_a_synced_target(Pair::new("", T));
}
