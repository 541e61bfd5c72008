//! How long an application cannot write during a cutover, for a small table and for a large one.

use std::time::{Duration, Instant};

use penstock_e2e::Engine::{self, Mysql, Postgres};
use penstock_e2e::{Link, Store, await_that, reversible};

use crate::contest::rounds;
use crate::penstock::is_complete;

const SPEC: &str = "tables: [{name: '*'}], createTables: Complete, reverse: true, cutoverQuietPeriod: 1s, cutover: false";
const ORDERS: [i64; 2] = [10_000, 1_000_000];
const CUSTOMERS: i64 = 1000;

pub fn run() -> String {
    let mut table = String::from("| Write pause | 10,000 rows | 1,000,000 rows |\n|---|---|---|");
    for (from, to) in [(Postgres, Postgres), (Mysql, Postgres), (Postgres, Mysql), (Mysql, Mysql)] {
        let [small, large] = ORDERS.map(|orders| {
            (0..rounds()).map(|_| pause(from, to, orders)).max().unwrap().as_secs_f64()
        });
        table += &format!("\n| {from:?} to {to:?} | {small:.1} s | {large:.1} s |");
    }
    table
}

/// The time from the last write on the source to the first on the target, with the worker's restart.
fn pause(from: Engine, to: Engine, orders: i64) -> Duration {
    let link = reversible(from, to, SPEC);
    let Link { source, target, .. } = &link;
    populate(source, orders);
    let worker = link.start();
    await_that("the indexes", || is_complete(target));

    let order = |customer: i64| format!("INSERT INTO orders (customer_id) VALUES ({customer})");
    source.run(&order(1));
    let stopped = Instant::now();
    link.edit("cutover: false", "cutover: true");
    worker.terminate().expect(0, &[]);
    let worker = link.start();
    worker.await_log("the cutover is complete");
    target.run(&order(1));
    let pause = stopped.elapsed();

    assert_eq!(target.number("SELECT count(*) FROM orders"), orders + 2);
    assert!(target.try_rows(&order(CUSTOMERS + 1)).is_err());
    pause
}

fn populate(source: &dyn Store, orders: i64) {
    let id = source.dialect("serial", "int AUTO_INCREMENT");
    source.run(&format!(
        "CREATE TABLE customers (id int PRIMARY KEY); INSERT INTO customers SELECT n FROM {};
         CREATE TABLE orders (id {id} PRIMARY KEY, customer_id int NOT NULL, total int NOT NULL DEFAULT 0 CHECK (total >= 0));
         INSERT INTO orders (customer_id) SELECT n % {CUSTOMERS} + 1 FROM {};
         CREATE INDEX by_customer ON orders (customer_id);
         ALTER TABLE orders ADD FOREIGN KEY (customer_id) REFERENCES customers (id)",
        source.series(1, CUSTOMERS),
        source.series(1, orders),
    ));
}
