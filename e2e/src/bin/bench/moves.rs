//! How long a parent's children take to follow it into a subset and out again, in a small table and a large one.

use std::thread::sleep;
use std::time::{Duration, Instant};

use penstock_e2e::{Engine, Link, Store, await_that};

use crate::contest::rounds;
use crate::penstock::is_synced;

const SPEC: &str =
    "followForeignKeys: true, tables: [{name: customers, where: 'tenant = 1'}, {name: orders}]";
const ORDERS: [i64; 2] = [200_000, 2_000_000];
/// How many orders each moved customer has, which is also the customer's id.
const CHILDREN: [i64; 3] = [10, 1000, 100_000];

pub fn run() -> String {
    let mut table = String::from(
        "| Source and target | Rows in the table | 10 children | 1,000 | 100,000 |\n|---|---|---|---|---|",
    );
    for engine in [Engine::Postgres, Engine::Mysql] {
        for orders in ORDERS {
            table +=
                &format!("\n| {engine:?} | {orders} | {} |", moves(engine, orders).join(" | "));
        }
    }
    table
}

fn moves(engine: Engine, orders: i64) -> [String; 3] {
    let link = Link::join(engine.source(), engine.target(), "", SPEC);
    let Link { source, target, .. } = &link;
    populate(source, orders);
    let _worker = link.start();
    await_that("the copy", || is_synced(target));

    CHILDREN.map(|customer| {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..rounds() {
            for (times, tenant) in times.iter_mut().zip([1, 2]) {
                times.push(time_move(source, target, customer, tenant));
                let found = format!("SELECT count(*) FROM orders WHERE customer_id = {customer}");
                assert_eq!(target.number(&found), if tenant == 1 { customer } else { 0 });
            }
        }
        let [inward, outward] = times.map(|mut times| {
            times.sort();
            times[times.len() / 2].as_millis()
        });
        format!("{inward} ms in, {outward} out")
    })
}

/// The children change in the same commit as their parent.
fn time_move(source: &dyn Store, target: &dyn Store, customer: i64, tenant: i64) -> Duration {
    source.run(&format!("UPDATE customers SET tenant = {tenant} WHERE id = {customer}"));
    let committed = Instant::now();
    while target.holds(&format!("EXISTS (SELECT 1 FROM customers WHERE id = {customer})"))
        != (tenant == 1)
    {
        assert!(committed.elapsed() < Duration::from_secs(60), "the customer never moved");
        sleep(Duration::from_millis(1));
    }
    committed.elapsed()
}

/// Customer 0 stays in the subset, and has the orders that the moved customers do not.
fn populate(source: &dyn Store, orders: i64) {
    source.run(
        "CREATE TABLE customers (id int PRIMARY KEY, tenant int); INSERT INTO customers VALUES (0, 1);
         CREATE TABLE orders (id int PRIMARY KEY, customer_id int NOT NULL, note varchar(32))",
    );
    let mut last = 0;
    let moved = CHILDREN.map(|count| (count, count));
    for (customer, count) in moved.into_iter().chain([(0, orders - CHILDREN.iter().sum::<i64>())]) {
        if customer > 0 {
            source.run(&format!("INSERT INTO customers VALUES ({customer}, 2)"));
        }
        let series = source.series(last + 1, last + count);
        source.run(&format!(
            "INSERT INTO orders SELECT n, {customer}, md5(concat(n, '')) FROM {series}"
        ));
        last += count;
    }
    source.run(
        "CREATE INDEX by_customer ON orders (customer_id); ALTER TABLE orders ADD FOREIGN KEY (customer_id) REFERENCES customers (id)",
    );
    source.run(source.dialect("ANALYZE orders", "ANALYZE TABLE orders"));
}
