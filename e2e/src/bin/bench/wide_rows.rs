//! The worker's peak memory while it copies three tables of very large rows.

use penstock_e2e::{Engine, Link, Store, await_that};

const TABLES: [&str; 3] = ["a", "b", "c"];
const ROWS: i64 = 10;
/// The two sizes tell the fixed cost from the cost that grows with the row.
const ROW_MEGABYTES: [i64; 2] = [20, 60];

pub fn run() -> String {
    let mut table = String::from("| Peak memory | Rows of 20 MB | Rows of 60 MB |\n|---|---|---|");
    for engine in [Engine::Postgres, Engine::Mysql] {
        let [smaller, larger] = ROW_MEGABYTES.map(|size| peak_mebibytes(engine, size * 1_000_000));
        table += &format!("\n| {engine:?} | {smaller:.0} MiB | {larger:.0} MiB |");
    }
    table
}

fn peak_mebibytes(engine: Engine, row_bytes: i64) -> f64 {
    let link = Link::join(engine.source(), engine.target(), "", "tables: [{name: '*'}]");
    let Link { source, target, .. } = &link;
    let text = source.dialect("text", "longtext");
    for table in TABLES {
        source.run(&format!("CREATE TABLE {table} (id int PRIMARY KEY, body {text})"));
        for id in 0..ROWS {
            source.run(&format!("INSERT INTO {table} VALUES ({id}, repeat('{id}', {row_bytes}))"));
        }
    }
    let worker = link.start();
    await_that("the copy", || link.is_synced());
    for table in TABLES {
        let bytes = target.number(&format!("SELECT sum(length(body)) FROM {table}"));
        assert_eq!(bytes, ROWS * row_bytes);
    }
    worker.peak_mebibytes().unwrap()
}
