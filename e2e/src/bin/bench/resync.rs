//! Times what follows an initial copy: a resync, `verify`, and the stream's lag during a resync.

use std::process::Stdio;
use std::time::Instant;

use penstock_e2e::{Database, Link, Pair, Process, Server, Store, await_that};

use crate::contest::{latency, rounds};
use crate::penstock::is_synced;
use crate::report::{Results, Run};
use crate::usage::{loopback_bytes, server_seconds};
use crate::variants::Variant;
use crate::workload::Workload;

/// Makes one key in a hundred differ. A third each of those are changed, missing and extra.
const DRIFT: &str = "UPDATE events SET note = '' WHERE id % 300 = 0; UPDATE events SET id = -id WHERE id % 300 = 100";

pub fn run(
    workload: &Workload,
    source: &Database,
    [from, to]: [&Server; 2],
    results: &mut Results,
) {
    let spec = Variant::Plain.spec(&workload.tables);
    let pair = Link::join(source.admin(), Database::target(to), "", &spec);
    pair.sync();
    for _ in 0..rounds() {
        drift(&pair);
        results.add(workload, "resync", time(&pair, from, "run --until-synced --resync"));
        assert_equal(workload, &pair);
        results.add(workload, "equal-resync", time(&pair, from, "run --until-synced --resync"));
        results.add(workload, "verify", time(&pair, from, "verify"));
    }
    drift(&pair);
    results.add(workload, "lag", lag(&pair, workload.work.size()));
    assert_equal(workload, &pair);
}

fn drift(pair: &Pair) {
    for sql in [DRIFT, "VACUUM ANALYZE", "CHECKPOINT"] {
        pair.target.admin().run(sql);
    }
}

fn assert_equal(workload: &Workload, pair: &Pair) {
    for [wanted, found] in workload.checks(&pair.target) {
        assert_eq!(pair.source.value(&wanted), pair.target.value(&found));
    }
}

fn time(pair: &Pair, source: &Server, command: &str) -> Run {
    let table_bytes = pair.source.number("SELECT pg_table_size('events')");
    let (seconds, bytes) = (server_seconds(source), loopback_bytes());
    let started = Instant::now();
    let mut worker = pair.penstock(command);
    let mut peak_mebibytes = None;
    await_that("penstock to exit", || {
        peak_mebibytes = worker.peak_mebibytes().or(peak_mebibytes);
        worker.has_exited()
    });
    let times = vec![started.elapsed()];
    worker.finish().expect(0, &[]);
    Run {
        times,
        peak_mebibytes,
        cpu_share: None,
        source_seconds: Some(server_seconds(source) - seconds),
        traffic_share: Some((loopback_bytes() - bytes) as f64 / table_bytes as f64),
    }
}

fn lag(pair: &Pair, rows: u32) -> Run {
    let script = format!(
        "\\set id random(1, {rows} - 9)\nUPDATE events SET amount = amount + 1 WHERE id BETWEEN :id AND :id + 9"
    );
    std::fs::write(pair.path("load.sql"), script).unwrap();
    let options =
        format!("--no-vacuum --rate=200 --time=900 --file={}", pair.path("load.sql").display());
    let load = Process::spawn(pair.source.pgbench(&options).stdout(Stdio::null()));
    let worker = pair.penstock("run --resync");
    let mut times = Vec::new();
    worker.await_log("streaming");
    while !is_synced(&pair.target) {
        times.push(latency(&pair.source, &pair.target));
    }
    drop(load);
    await_that("the load to end", || {
        pair.source.holds("count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'")
    });
    latency(&pair.source, &pair.target);
    Run { times, peak_mebibytes: worker.peak_mebibytes(), ..Run::default() }
}
