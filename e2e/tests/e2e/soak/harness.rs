//! One pipeline of the soak, with its worker, its two servers and its load.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;
use penstock_e2e::{Cluster, Engine, Link, Worker, await_value, free_port};

use super::bank::Bank;
use super::endpoint::Endpoint;
use crate::support::AnyPair;

pub struct Soak<'a> {
    pub cluster: &'a Cluster,
    /// An outage of the API server holds this lock, so that the operator is back before the next one.
    pub operator: &'a Mutex<Worker>,
    pub namespace: String,
    /// The source and the target.
    pub endpoints: &'a [Endpoint; 2],
    pub pair: AnyPair,
    pub bank: Bank,
    pub worker: Option<Worker>,
    pub random: Rng,
}

impl<'a> Soak<'a> {
    pub fn new(
        cluster: &'a Cluster,
        operator: &'a Mutex<Worker>,
        endpoints: &'a [Endpoint; 2],
        random: Rng,
    ) -> Self {
        let pair = Link::join(endpoints[0].source(), endpoints[1].target(), "", "");
        let namespace =
            format!("{:?}-to-{:?}", endpoints[0].engine, endpoints[1].engine).to_lowercase();
        let bank = Bank::open(&pair.source, endpoints[1].engine);
        cluster.kubectl(&format!("create namespace {namespace}"));
        Self { cluster, operator, namespace, endpoints, pair, bank, worker: None, random }
    }

    /// The worker's peak memory, and its sessions on both servers once it is at rest.
    pub fn footprint(&mut self) -> (f64, i64) {
        self.audit();
        let sessions = await_value("no more sessions than the manual says", || {
            let source = Endpoint::sessions(&self.pair.source);
            let target = Endpoint::sessions(&self.pair.target);
            let for_views = if self.endpoints[1].engine == Engine::Postgres { 3 } else { 0 };
            if source <= 6 && target <= 3 + for_views {
                Ok(source + target)
            } else {
                Err([source, target])
            }
        });
        (self.worker().peak_mebibytes().unwrap(), sessions)
    }

    pub fn audit(&mut self) {
        self.bank.tally.correct_bad_row(&self.pair.source);
        self.bank.transfer(&self.pair, &mut self.random.fork());
        await_value("the audit", || self.bank.audit(&self.pair));
    }

    /// Runs the load for a random time of up to `millis`.
    pub fn work(&mut self, random: &mut Rng, millis: u64) {
        let until = Instant::now() + Duration::from_millis(random.u64(millis / 4..millis));
        let mut load = random.fork();
        while Instant::now() < until {
            self.bank.transfer(&self.pair, &mut load);
        }
    }

    /// Runs the load until the worker is seen to be writing.
    pub fn work_until_streaming(&mut self, random: &mut Rng) {
        let wanted = self.bank.transfers(&self.pair) + 1;
        let mut load = random.fork();
        await_value("the stream", || {
            self.bank.transfer(&self.pair, &mut load);
            let recorded = self.bank.recorded(&self.pair);
            if recorded >= wanted { Ok(()) } else { Err(recorded) }
        });
    }

    pub fn apply(&self) {
        let source = self.endpoints[0].url(&self.pair.source);
        let target = self.endpoints[1].url(&self.pair.target);
        let manifest = format!(
            "{{apiVersion: penstock.dev/v1alpha1, kind: Pipeline, metadata: {{name: bank}}, spec: {{source: {{url: '{source}'}}, target: {{url: '{target}'}}, {}}}}}",
            self.bank.spec()
        );
        self.cluster.apply(&self.namespace, &manifest).unwrap();
    }

    /// Starts a worker and returns the previous one. Both have the same name, so the new worker
    /// gets the lease at once.
    pub fn start_worker(&mut self) -> Option<Worker> {
        let _no_outage = self.operator.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        self.worker.replace(self.cluster.start_worker(
            &self.namespace,
            "bank",
            "worker",
            free_port(),
        ))
    }

    pub fn worker(&self) -> &Worker {
        self.worker.as_ref().unwrap()
    }
}
