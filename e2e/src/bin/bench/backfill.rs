//! Times a Backfill beside one plain UPDATE, and what each does to an application's writes.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use penstock_e2e::{Backfill, Database, Server, Store};

use crate::contest::rounds;

const ROWS: i64 = 4_000_000;
const WRITE_INTERVAL: Duration = Duration::from_millis(10);

struct Run {
    seconds: f64,
    write_p99: Duration,
    peak_mebibytes: f64,
}

pub fn run() -> String {
    let server = Server::durable("shared_buffers = 512MB\nmax_wal_size = 8GB");
    let database = Database::target(&server);
    let backfill = Backfill::new(&database, "table: t, set: {n: n + 1}");
    let contenders = [
        ("One UPDATE", ROWS, None),
        ("A Backfill", ROWS, Some(&backfill)),
        ("A Backfill of a tenth of the rows", ROWS / 10, Some(&backfill)),
    ];
    let mut runs = [(); 3].map(|()| Vec::new());
    for _ in 0..rounds() {
        for ((_, rows, backfill), runs) in contenders.iter().zip(&mut runs) {
            runs.push(time(&database, *rows, *backfill));
        }
    }
    let mut table = String::from(
        "| Work | Time | The application's writes, p99 | Peak memory |\n|---|---|---|---|",
    );
    for ((name, _, backfill), mut runs) in contenders.into_iter().zip(runs) {
        runs.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
        let Run { seconds, write_p99, peak_mebibytes } = runs[runs.len() / 2];
        let memory = backfill.map(|_| format!("{peak_mebibytes:.0} MiB")).unwrap_or_default();
        table += &format!("\n| {name} | {seconds:.1} s | {write_p99:.1?} | {memory} |");
    }
    table
}

fn time(database: &Database, rows: i64, backfill: Option<&Backfill>) -> Run {
    database.run(&format!(
        "DROP TABLE IF EXISTS t, _penstock_backfills;
         CREATE TABLE t AS SELECT id, 0 AS n, 0 AS writes, repeat('x', 100) AS body FROM generate_series(1, {rows}) AS id; ALTER TABLE t ADD PRIMARY KEY (id)"
    ));
    database.run("VACUUM ANALYZE t");
    database.admin().run("CHECKPOINT");
    let (plain, began) = (database.another(), Instant::now());
    let mut latencies = Vec::new();
    let (seconds, peak_mebibytes) = thread::scope(|scope| {
        let work = scope.spawn(move || {
            let mut peak = 0.0;
            match backfill.map(Backfill::start) {
                Some(worker) => {
                    while let Some(now) = worker.peak_mebibytes() {
                        peak = now;
                        sleep(WRITE_INTERVAL);
                    }
                    worker.finish().expect(0, &[]);
                }
                None => plain.run("UPDATE t SET n = n + 1"),
            }
            (began.elapsed().as_secs_f64(), peak)
        });
        // Each write is timed from when it was due, so that one long wait counts for all that queue behind it.
        let mut due = began;
        while !work.is_finished() || due + WRITE_INTERVAL < Instant::now() {
            sleep(due.saturating_duration_since(Instant::now()));
            database.run(&format!(
                "UPDATE t SET writes = writes + 1 WHERE id = {}",
                fastrand::i64(1..=rows)
            ));
            latencies.push(due.elapsed());
            due += WRITE_INTERVAL;
        }
        work.join().unwrap()
    });
    assert_eq!(database.value("SELECT DISTINCT n FROM t"), "1");
    latencies.sort();
    Run { seconds, write_p99: latencies[latencies.len() * 99 / 100], peak_mebibytes }
}
