//! Seeded faults under a bank's load. `docs/testing.md` has the method.

mod bank;
mod endpoint;
mod faults;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;
use penstock_e2e::Engine::{Mysql, Postgres};
use penstock_e2e::{Cluster, Engine, Link, Worker, await_value, free_port};

use crate::support::AnyPair;
use bank::Bank;
use endpoint::Endpoint;
use faults::Fault;

const PAIRINGS: [[Engine; 2]; 4] =
    [[Postgres, Mysql], [Postgres, Postgres], [Mysql, Postgres], [Mysql, Mysql]];
/// An audit stops the load until the target has caught up.
const FAULTS_PER_AUDIT: usize = 25;
/// The allocator keeps what the largest backlog took.
const MEBIBYTES_OF_SLACK: f64 = 32.0;

struct Soak<'a> {
    cluster: &'a Cluster,
    /// Held during an outage, so that the operator is back before the next.
    operator: &'a Mutex<Worker>,
    namespace: String,
    ends: &'a [Endpoint; 2],
    pair: AnyPair,
    bank: Bank,
    worker: Option<Worker>,
    random: Rng,
}

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

#[test]
fn nothing_is_lost_whatever_fails() {
    let cluster = &Cluster::control_plane(&[]);
    let operator = &Mutex::new(cluster.start_operator("soak", free_port()));
    let (seed, faults) = (setting("SEED").unwrap_or(1), setting("FAULTS").unwrap_or(0));
    std::thread::scope(|scope| {
        for (at, engines) in PAIRINGS.into_iter().enumerate().take(setting("PAIRINGS").unwrap_or(1))
        {
            scope.spawn(move || {
                let ends = engines.map(Endpoint::start);
                let random = Rng::with_seed((seed * PAIRINGS.len() + at) as u64);
                Soak::new(cluster, operator, &ends, random).run(faults);
            });
        }
    });
}

impl<'a> Soak<'a> {
    fn new(
        cluster: &'a Cluster,
        operator: &'a Mutex<Worker>,
        ends: &'a [Endpoint; 2],
        random: Rng,
    ) -> Self {
        let pair = Link::join(ends[0].source(), ends[1].target(), "", "");
        let namespace = format!("{:?}-to-{:?}", ends[0].engine, ends[1].engine).to_lowercase();
        let bank = Bank::open(&pair.source);
        cluster.kubectl(&format!("create namespace {namespace}"));
        Self { cluster, operator, namespace, ends, pair, bank, worker: None, random }
    }

    /// Each kind of fault comes at least once. One worker lives through the last tenth.
    fn run(mut self, count: usize) {
        let started = Instant::now();
        self.apply();
        self.start_worker();
        await_value("the first copy", || {
            self.pair.is_synced().then_some(()).ok_or("it is not synced")
        });
        let (faults, calm) = Fault::schedule(count, self.ends[0].engine, &mut self.random);
        let (mut before, mut tally) = (None, BTreeMap::<String, u32>::new());
        for (at, &fault) in faults.iter().enumerate() {
            if at == calm {
                before = Some(self.footprint());
            }
            eprintln!("{} {at}: {fault:?}", self.namespace);
            // The time that the load takes must not change what follows.
            let mut random = self.random.fork();
            self.inject(fault, &mut random);
            self.work(&mut random, 600);
            if at % FAULTS_PER_AUDIT == FAULTS_PER_AUDIT - 1 {
                self.audit();
            }
            *tally.entry(format!("{fault:?}")).or_default() += 1;
        }
        let ((peak, sessions), (peak_before, sessions_before)) =
            (self.footprint(), before.unwrap());
        assert!(peak < peak_before + MEBIBYTES_OF_SLACK, "from {peak_before} MiB to {peak}");
        println!(
            "{}: {} faults in {:.0?}, {} transfers, {} reads of the books. The last worker went from {peak_before:.0} to {peak:.0} MiB, and from {sessions_before} to {sessions} sessions. {tally:?}",
            self.namespace,
            faults.len(),
            started.elapsed(),
            self.bank.transfers(&self.pair),
            self.bank.reads
        );
    }

    /// The worker's peak memory, and its sessions on both servers once it is at rest.
    fn footprint(&mut self) -> (f64, i64) {
        self.audit();
        let sessions = await_value("no more sessions than the manual says", || {
            let counts =
                [Endpoint::sessions(&self.pair.source), Endpoint::sessions(&self.pair.target)];
            (counts[0] <= 5 && counts[1] <= 2).then_some(counts[0] + counts[1]).ok_or(counts)
        });
        (self.worker().peak_mebibytes().unwrap(), sessions)
    }

    fn audit(&mut self) {
        self.bank.transfer(&self.pair, &mut self.random.fork());
        await_value("the audit", || self.bank.audit(&self.pair));
    }

    /// Runs the load for a random time of up to `millis`.
    fn work(&mut self, random: &mut Rng, millis: u64) {
        let until = Instant::now() + Duration::from_millis(random.u64(millis / 4..millis));
        let mut load = random.fork();
        while Instant::now() < until {
            self.bank.transfer(&self.pair, &mut load);
        }
    }

    /// Runs the load until the worker is seen to be writing.
    fn work_until_streaming(&mut self, random: &mut Rng) {
        let (wanted, mut load) = (self.bank.transfers(&self.pair) + 1, random.fork());
        await_value("the stream", || {
            self.bank.transfer(&self.pair, &mut load);
            let recorded = self.bank.recorded(&self.pair);
            (recorded >= wanted).then_some(()).ok_or(recorded)
        });
    }

    fn apply(&self) {
        let (source, target) =
            (self.ends[0].url(&self.pair.source), self.ends[1].url(&self.pair.target));
        let manifest = format!(
            "{{apiVersion: penstock.dev/v1alpha1, kind: Pipeline, metadata: {{name: bank}}, spec: {{source: {{url: '{source}'}}, target: {{url: '{target}'}}, {}}}}}",
            self.bank.spec()
        );
        self.cluster.apply(&self.namespace, &manifest).unwrap();
    }

    /// Under the name of the last, which it returns, so it takes the lease at once.
    fn start_worker(&mut self) -> Option<Worker> {
        let _no_outage = self.operator.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        self.worker.replace(self.cluster.start_worker(
            &self.namespace,
            "bank",
            "worker",
            free_port(),
        ))
    }

    fn worker(&self) -> &Worker {
        self.worker.as_ref().unwrap()
    }
}
