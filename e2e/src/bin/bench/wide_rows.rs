//! The worker's peak memory while it copies three tables of very large rows.

use penstock_e2e::{Engine, Link, Store, await_that};

const TABLES: [&str; 3] = ["a", "b", "c"];
const ROWS: i64 = 10;
const ROW_BYTES: i64 = 20_000_000;

pub fn run() -> String {
    let rows = [Engine::Postgres, Engine::Mysql].map(measure).join("\n");
    format!("| Three tables of 20 MB rows | Peak memory |\n|---|---|\n{rows}")
}

fn measure(engine: Engine) -> String {
    let link = Link::join(engine.source(), engine.target(), "", "tables: [{name: '*'}]");
    let Link { source, target, .. } = &link;
    let text = source.dialect("text", "longtext");
    for table in TABLES {
        source.run(&format!("CREATE TABLE {table} (id int PRIMARY KEY, body {text})"));
        for id in 0..ROWS {
            source.run(&format!("INSERT INTO {table} VALUES ({id}, repeat('{id}', {ROW_BYTES}))"));
        }
    }
    let worker = link.start();
    await_that("the copy", || link.is_synced());
    for table in TABLES {
        let bytes = target.number(&format!("SELECT sum(length(body)) FROM {table}"));
        assert_eq!(bytes, ROWS * ROW_BYTES);
    }
    format!("| {engine:?} | {:.0} MiB |", worker.peak_mebibytes().unwrap())
}
