//! Seeded faults under a bank's load. `docs/reference/testing.md` has the method.

mod bank;
mod endpoint;
mod faults;
mod filler;
mod harness;
mod inject;
mod readers;
mod tally;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

use endpoint::Endpoint;
use fastrand::Rng;
use faults::Schedule;
use harness::Soak;
use penstock_e2e::Engine::{Mysql, Postgres};
use penstock_e2e::{Cluster, Engine, await_that, free_port};
use tally::Tally;

const PAIRINGS: [[Engine; 2]; 4] =
    [[Postgres, Mysql], [Postgres, Postgres], [Mysql, Postgres], [Mysql, Mysql]];
/// An audit stops the load until the target has caught up.
const FAULTS_PER_AUDIT: usize = 25;
/// The allocator keeps the memory that the largest backlog needed.
const MEBIBYTES_OF_SLACK: f64 = 32.0;

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

#[test]
fn nothing_is_lost_whatever_fails() {
    let cluster = &Cluster::control_plane(&[]);
    let operator = &Mutex::new(cluster.start_operator("soak", free_port()));
    let seed = setting("SEED").unwrap_or(1);
    let faults = setting("FAULTS").unwrap_or(0);
    let chosen = match setting("PAIRING") {
        Some(number) => number - 1..number,
        None => 0..setting("PAIRINGS").unwrap_or(1),
    };
    std::thread::scope(|scope| {
        for index in chosen {
            scope.spawn(move || {
                let endpoints = PAIRINGS[index].map(Endpoint::start);
                let random = Rng::with_seed((seed * PAIRINGS.len() + index) as u64);
                run(Soak::new(cluster, operator, &endpoints, random), faults);
            });
        }
    });
}

/// Injects about `count` faults into one pipeline, and prints a summary.
fn run(mut soak: Soak, count: usize) {
    let started = Instant::now();
    soak.apply();
    soak.start_worker();
    await_that("the initial copy", || soak.pair.is_synced());
    Tally::constrain(&soak.pair.target);
    if let Some(readers) = &mut soak.readers {
        readers.replace_feed();
        readers.replace_sink();
    }
    let Schedule { faults, calm_from } =
        Schedule::new(count, soak.endpoints.each_ref().map(|side| side.engine), &mut soak.random);
    let mut before_calm = None;
    let mut counts = BTreeMap::<String, u32>::new();
    for (index, &fault) in faults.iter().enumerate() {
        if index == calm_from {
            before_calm = Some(soak.footprint());
        }
        eprintln!("{} {index}: {fault:?}", soak.namespace);
        // Each fault has its own generator, so that timing does not change what follows.
        let mut random = soak.random.fork();
        soak.inject(fault, &mut random);
        soak.work(&mut random, 600);
        if index % FAULTS_PER_AUDIT == FAULTS_PER_AUDIT - 1 {
            soak.audit();
        }
        *counts.entry(format!("{fault:?}")).or_default() += 1;
    }
    let (peaks, sessions) = soak.footprint();
    let (peaks_before, sessions_before) = before_calm.unwrap();
    for (peak, before) in peaks.iter().zip(&peaks_before) {
        assert!(*peak < before + MEBIBYTES_OF_SLACK, "from {peaks_before:?} MiB to {peaks:?}");
    }
    println!(
        "{}: {} faults in {:.0?}, {} transfers, {} reads of the books, {} Backfills. The last worker, Feed and Sink went from {peaks_before:.0?} to {peaks:.0?} MiB, and the worker from {sessions_before} to {sessions} sessions. {counts:?}",
        soak.namespace,
        faults.len(),
        started.elapsed(),
        soak.bank.transfers(&soak.pair),
        soak.bank.reads,
        soak.filler.completed
    );
}
