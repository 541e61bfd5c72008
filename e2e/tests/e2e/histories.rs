//! Seeded random writes and kills, while the copy runs and after it.

use penstock_e2e::{Pair, Url, await_that};

use crate::LARGE;

const KEYS: u32 = 300;

fn random_write(random: &mut fastrand::Rng) -> String {
    let (key, other) = (random.u32(..KEYS), random.u32(..KEYS));
    let free = |column: &str| format!("NOT EXISTS (SELECT FROM t WHERE {column} = {other})");
    match random.u32(..400) {
        0 => format!(
            "TRUNCATE t; INSERT INTO t SELECT n, n, n, {LARGE} FROM generate_series(0, {KEYS}, 2) AS n"
        ),
        1..70 => {
            format!("INSERT INTO t VALUES ({key}, {other}, {key}, {LARGE}) ON CONFLICT DO NOTHING")
        }
        70..100 => format!("DELETE FROM t WHERE id = {key}"),
        100..200 => format!("UPDATE t SET zone = zone + 1 WHERE id BETWEEN {key} AND {key} + 3"),
        200..230 => format!("UPDATE t SET body = {LARGE} WHERE id = {key}"),
        230..300 => format!("UPDATE t SET id = {other} WHERE id = {key} AND {}", free("id")),
        _ => format!(
            "UPDATE t SET code = NULL WHERE code = {other}; UPDATE t SET code = {other} WHERE id = {key}"
        ),
    }
}

pub const SPEC: &str = "tables: [{name: t, where: 'zone % 3 > 0', excludeColumns: [zone]}], copy: {chunkRows: 4, maxRowsPerSecond: 120}";

pub fn schema() -> String {
    format!(
        "CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, zone int, body text);
         INSERT INTO t SELECT n, n, n, {LARGE} FROM generate_series(0, {KEYS}) AS n WHERE n % 4 > 0"
    )
}

/// Ends with a synced target. `commits` reads the record's count.
pub fn write_and_kill(pair: &Pair<impl Url>, seed: u64, commits: impl Fn() -> i64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..8 {
        let worker = pair.start();
        worker.await_log("streaming");
        let enough = commits() + random.i64(10..60);
        await_that("some commits", || {
            (0..random.u32(1..12)).for_each(|_| pair.source.run(&random_write(&mut random)));
            commits() > enough
        });
        worker.kill();
    }
    pair.sync();
}

fn assert_converges(seed: u64, unique_target: bool) {
    let pair = Pair::new(&schema(), SPEC);
    if unique_target {
        pair.target.run("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, body text)");
    }
    write_and_kill(&pair, seed, || pair.target.number("SELECT commits FROM _penstock_pipelines"));
    pair.assert_equal("SELECT id, code, body FROM t WHERE zone % 3 > 0", "TABLE t");
}

#[test]
fn a_created_table_converges() {
    (1..=2).for_each(|seed| assert_converges(seed, false));
}

#[test]
fn a_table_with_another_unique_key_converges() {
    (3..=4).for_each(|seed| assert_converges(seed, true));
}

#[test]
fn the_books_balance_at_every_read_of_a_synced_target() {
    let schema =
        "CREATE TABLE a (id int PRIMARY KEY, balance int); CREATE TABLE b (LIKE a INCLUDING ALL);
                  INSERT INTO a SELECT generate_series(0, 9), 0; INSERT INTO b TABLE a";
    let pair = Pair::new(schema, "tables: [{name: a}, {name: b}]");
    pair.sync();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..4 {
        let worker = pair.start();
        worker.await_log("streaming");
        for _ in 0..300 {
            let (amount, from, to) = (random.u32(1..100), random.u32(..10), random.u32(..10));
            pair.source.run(&format!("UPDATE a SET balance = balance - {amount} WHERE id = {from}; UPDATE b SET balance = balance + {amount} WHERE id = {to}"));
            assert_eq!(
                pair.target.number("SELECT sum(balance) FROM (TABLE a UNION ALL TABLE b) AS books"),
                0
            );
        }
        worker.kill();
    }
    pair.sync();
    pair.assert_mirrored("a");
    pair.assert_mirrored("b");
}
