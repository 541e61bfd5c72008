//! What follows a first copy: a repair, a comparison, and a sweep under load.

use std::process::Stdio;
use std::time::Instant;

use penstock_e2e::{Pair, Process, Store, Worker, await_that};

use crate::contest::{assert_equal, latency};
use crate::report::{Round, Unit};
use crate::workloads::Workload;

/// One key in a hundred: a third each are changed, missing and extra.
const DRIFT: &str = "UPDATE events SET note = '' WHERE id % 300 = 0; UPDATE events SET id = -id WHERE id % 300 = 100";

/// The first two stand beside the native copy of the same round.
pub fn run(
    workload: &Workload,
    pair: &Pair,
    rows: u32,
    copy: &Round,
    settle: impl Fn(),
) -> Vec<Round> {
    let timed = |name, command| {
        settle();
        let (started, worker) = (Instant::now(), pair.penstock(command));
        let peak_mebibytes = watch(worker);
        let penstock = vec![started.elapsed()];
        assert_equal(workload, &pair.source, &pair.target);
        Round { name, penstock, peak_mebibytes, ..copy.clone() }
    };
    pair.target.run(DRIFT);
    let resync = timed("resync, with 1% of the rows differing", "run --until-synced --resync");
    let verify = timed("verify", "verify");

    pair.target.run(DRIFT);
    settle();
    let script = format!(
        "\\set id random(1, {rows} - 9)\nUPDATE events SET amount = amount + 1 WHERE id BETWEEN :id AND :id + 9"
    );
    std::fs::write(pair.path("load.sql"), script).unwrap();
    let options =
        format!("--no-vacuum --rate=200 --time=900 --file={}", pair.path("load.sql").display());
    let load = Process::spawn(pair.source.pgbench(&options).stdout(Stdio::null()));
    let mut lag = Round::new("lag during a resync, at 2,000 changes a second", Unit::Latency);
    let worker = pair.penstock("run --resync");
    worker.await_log("streaming");
    while !pair.is_synced() {
        lag.penstock.push(latency(&pair.source, &pair.target));
    }
    drop(load);
    await_that("the load to end", || {
        pair.source
            .admin()
            .holds("count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'")
    });
    latency(&pair.source, &pair.target);
    lag.peak_mebibytes = worker.peak_mebibytes().unwrap();
    assert_equal(workload, &pair.source, &pair.target);
    vec![resync, verify, lag]
}

/// Waits for it to succeed, and returns its peak memory as it was last seen.
fn watch(mut worker: Worker) -> f64 {
    let mut peak = 0.0;
    await_that("it to exit", || {
        peak = worker.peak_mebibytes().unwrap_or(peak);
        worker.has_exited()
    });
    worker.finish().expect(0, &[]);
    peak
}
