//! Runs one workload. The servers are prepared once and saved, and every run starts from a fresh
//! copy of them, so all contenders get exactly the same data.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use penstock_e2e::{Restart, Stop, Store, Worker, await_that, output};

use crate::report::{Results, Run};
use crate::table::MARKS;
use crate::usage::{busy_ticks, server_seconds};
use crate::workload::{Work, Workload};

/// One way of doing the work, such as Penstock or a subscription.
pub trait Contender {
    fn name(&self) -> &'static str;

    /// Runs, untimed, whenever the servers have been started.
    fn prepare(&mut self) {}

    /// Returns once the tables are copied.
    fn copy(&mut self);

    /// Returns once the backlog has arrived.
    fn catch_up(&mut self);

    /// The contender's process, unless the contender is a part of a server.
    fn process(&self) -> Option<&Worker> {
        None
    }

    fn stop(&mut self) {}

    fn target(&self) -> Option<&dyn Store>;

    /// Queries for the source and for the target that must give the same result.
    fn checks(&self) -> Vec<[String; 2]>;
}

pub type Contenders<'a> = Vec<Box<dyn Contender + 'a>>;

pub fn rounds() -> usize {
    std::env::var("ROUNDS").map_or(3, |rounds| rounds.parse().expect("ROUNDS is a number"))
}

/// The first of the `servers` is the source's.
pub fn run(
    workload: &Workload,
    servers: &[&dyn Restart],
    source: &dyn Store,
    mut contenders: Contenders,
    results: &mut Results,
) {
    if let Work::Backlog(_, write) = &workload.work {
        for contender in &mut contenders {
            contender.prepare();
            contender.copy();
            contender.stop();
        }
        write(source);
        source.run(&format!("INSERT INTO {MARKS} VALUES (0)"));
    }
    save(servers);

    let mut expected = HashMap::new();
    for _ in 0..rounds() {
        for contender in &mut contenders {
            restore(servers);
            source.reconnect();
            if let Some(target) = contender.target() {
                target.reconnect();
            }
            contender.prepare();
            let run = time(&workload.work, servers[0], source, &mut **contender);
            contender.stop();
            // A latency run writes to the source, so the results of earlier checks no longer apply.
            if matches!(workload.work, Work::Latency(_)) {
                expected.clear();
            }
            for [wanted, found] in contender.checks() {
                let wanted = expected.entry(wanted).or_insert_with_key(|sql| source.value(sql));
                assert_eq!(*wanted, contender.target().unwrap().value(&found), "{found}");
            }
            results.add(workload, contender.name(), run);
        }
        contenders.rotate_left(1);
    }
}

fn save(servers: &[&dyn Restart]) {
    let save = |data: &Path| copy_folder(data, &data.with_extension("saved"));
    for server in servers {
        server.restart(Stop::Clean, &save);
    }
}

fn restore(servers: &[&dyn Restart]) {
    let restore = |data: &Path| copy_folder(&data.with_extension("saved"), data);
    for server in servers {
        server.restart(Stop::Crash, &restore);
    }
    output(&mut Command::new("sync"));
}

pub fn copy_folder(from: &Path, to: &Path) {
    output(Command::new("rm").arg("-rf").arg(to));
    output(Command::new("cp").arg("-a").args([from, to]));
}

fn time(
    work: &Work,
    server: &dyn Restart,
    source: &dyn Store,
    contender: &mut dyn Contender,
) -> Run {
    let source_seconds = server_seconds(server);
    let started = Instant::now();
    let busy = busy_ticks();
    match work {
        Work::Copy(_) | Work::Latency(_) => contender.copy(),
        Work::Backlog(..) => contender.catch_up(),
    }
    let times = match *work {
        Work::Latency(count) => {
            Vec::from_iter((0..count).map(|_| latency(source, contender.target().unwrap())))
        }
        _ => vec![started.elapsed()],
    };
    let process = contender.process();
    Run {
        times,
        source_seconds: Some(server_seconds(server) - source_seconds),
        traffic_share: None,
        peak_mebibytes: process.and_then(Worker::peak_mebibytes),
        cpu_share: process.map(|process| process.ticks() as f64 / (busy_ticks() - busy) as f64),
    }
}

pub fn await_mark(target: &dyn Store) {
    await_that("the backlog", || target.holds(&format!("EXISTS (TABLE {MARKS})")));
}

/// Commits one row on the source, and times how long the row takes to show on the target.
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
