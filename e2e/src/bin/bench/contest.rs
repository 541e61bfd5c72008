//! One round: fresh servers, the same work for both contenders, and each result checked.

use std::thread::sleep;
use std::time::{Duration, Instant};

use penstock_e2e::{Engine, Link, Store, Worker, await_that};

use crate::report::{Round, Unit};
use crate::workloads::{MARKS, Work, Workload};

pub trait Contender {
    fn target(&self) -> &dyn Store;
    fn start(&mut self);
    fn is_synced(&self) -> bool;
    fn stop(&mut self);
}

pub fn prepare<S: Store>(workload: &Workload, source: S, target: S) -> Link<S, S> {
    let entries =
        Vec::from_iter(workload.all_tables().iter().map(|name| format!("{{name: {name}}}")));
    let marks = format!("CREATE TABLE {MARKS} (id int PRIMARY KEY)");
    let pair = Link::join(source, target, &marks, &format!("tables: [{}]", entries.join(", ")));
    (workload.prepare)(&pair.source);
    pair
}

/// `settle` leaves the servers with no work of their own to do.
pub fn run<S: Store>(
    workload: &Workload,
    round: usize,
    pair: &Link<S, S>,
    native: &mut dyn Contender,
    settle: impl Fn(),
) -> Round {
    eprintln!("{}: round {}", workload.name, round + 1);
    let unit = match workload.work {
        Work::Copy(rows) => Unit::Rate(rows, "rows"),
        Work::Backlog(changes, _) => Unit::Rate(changes, "changes"),
        Work::Latency(_) => Unit::Latency,
    };
    let (source, mut result) = (&pair.source, Round::new(workload.name, unit));
    let mut penstock = Penstock { pair, worker: None, peak_mebibytes: 0.0 };
    let mut contenders: [(&mut dyn Contender, _); 2] =
        [(native, &mut result.native), (&mut penstock, &mut result.penstock)];
    contenders.rotate_left(round % 2);

    if let Work::Backlog(_, write) = workload.work {
        for (contender, _) in &mut contenders {
            sync(*contender);
            contender.stop();
        }
        write(source);
        source.run(&format!("INSERT INTO {MARKS} VALUES (0)"));
    }
    for (contender, times) in contenders {
        settle();
        *times = time(&workload.work, source, contender);
        contender.stop();
        assert_equal(workload, source, contender.target());
    }
    Round { peak_mebibytes: penstock.peak_mebibytes, ..result }
}

pub fn assert_equal(workload: &Workload, source: &dyn Store, target: &dyn Store) {
    for table in workload.all_tables() {
        assert_eq!(checksum(source, table), checksum(target, table), "{table}");
    }
}

fn checksum(store: &dyn Store, table: &str) -> String {
    let row = match store.engine() {
        Engine::Postgres => format!("hashtextextended({table}::text, 0)"),
        _ => store.value(&format!(
            "SELECT concat('crc32(concat_ws(0x2c, ', group_concat(column_name ORDER BY ordinal_position), '))')
             FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '{table}'"
        )),
    };
    store.value(&format!("SELECT count(*), sum({row}) FROM {table}"))
}

fn sync(contender: &mut dyn Contender) {
    contender.start();
    await_that("the copy", || contender.is_synced());
}

fn time(work: &Work, source: &dyn Store, contender: &mut dyn Contender) -> Vec<Duration> {
    let started = Instant::now();
    match *work {
        Work::Copy(_) => sync(contender),
        Work::Backlog(..) => {
            contender.start();
            await_that("the backlog", || {
                contender.target().holds(&format!("EXISTS (TABLE {MARKS})"))
            });
        }
        Work::Latency(count) => {
            sync(contender);
            return (0..count).map(|_| latency(source, contender.target())).collect();
        }
    }
    vec![started.elapsed()]
}

pub fn latency(source: &dyn Store, target: &dyn Store) -> Duration {
    sleep(Duration::from_millis(10));
    let id = source.value(&format!(
        "INSERT INTO {MARKS} SELECT coalesce(max(id), 0) + 1 FROM {MARKS} RETURNING id"
    ));
    let committed = Instant::now();
    while !target.holds(&format!("EXISTS (SELECT FROM {MARKS} WHERE id = {id})")) {
        assert!(committed.elapsed() < Duration::from_secs(60), "row {id} never arrived");
        sleep(Duration::from_micros(50));
    }
    committed.elapsed()
}

struct Penstock<'a, S: Store> {
    pair: &'a Link<S, S>,
    worker: Option<Worker>,
    peak_mebibytes: f64,
}

impl<S: Store> Contender for Penstock<'_, S> {
    fn target(&self) -> &dyn Store {
        &self.pair.target
    }

    fn start(&mut self) {
        self.worker = Some(self.pair.start());
    }

    fn is_synced(&self) -> bool {
        self.pair.is_synced()
    }

    fn stop(&mut self) {
        let worker = self.worker.take().unwrap();
        self.peak_mebibytes = self.peak_mebibytes.max(worker.peak_mebibytes().unwrap());
        worker.terminate().expect(0, &[]);
    }
}
