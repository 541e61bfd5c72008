//! One pipeline of the soak, with its worker, its two servers and its load.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;
use penstock_e2e::{Cluster, Database, Link, MysqlDatabase, Store, Worker, await_value, free_port};

use super::bank::Bank;
use super::endpoint::{Endpoint, Host, without_password};
use super::filler::Filler;
use super::readers::Readers;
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
    pub filler: Filler,
    /// Only a PostgreSQL target has a change log.
    pub readers: Option<Readers>,
    pub random: Rng,
}

impl<'a> Soak<'a> {
    pub fn new(
        cluster: &'a Cluster,
        operator: &'a Mutex<Worker>,
        endpoints: &'a [Endpoint; 2],
        random: Rng,
    ) -> Self {
        let (target, readers): (Box<dyn Store>, _) = match endpoints[1].host {
            Host::Postgres(server) => {
                let target = Database::target(server);
                let readers = Readers::new(&endpoints[1], &target);
                (Box::new(target), Some(readers))
            }
            Host::Mysql(server) => (without_password(MysqlDatabase::target(server)), None),
        };
        let pair = Link::join(endpoints[0].source(), target, "", "");
        let filler = Filler::new(&endpoints[0], &pair.source);
        let namespace =
            format!("{:?}-to-{:?}", endpoints[0].engine, endpoints[1].engine).to_lowercase();
        let bank = Bank::open(&pair.source, endpoints[1].engine);
        cluster.kubectl(&format!("create namespace {namespace}"));
        Self {
            cluster,
            operator,
            namespace,
            endpoints,
            pair,
            bank,
            worker: None,
            filler,
            readers,
            random,
        }
    }

    /// The peak memory of the worker and of any readers, and the worker's sessions once it is at rest.
    pub fn footprint(&mut self) -> (Vec<f64>, i64) {
        self.audit();
        let sessions = await_value("no more sessions than the manual says", || {
            let source = Endpoint::sessions(&self.pair.source);
            let target = Endpoint::sessions(&self.pair.target);
            let for_views_and_log = if self.readers.is_some() { 3 + 2 } else { 0 };
            if source <= 6 && target <= 3 + for_views_and_log {
                Ok(source + target)
            } else {
                Err([source, target])
            }
        });
        let processes =
            [self.worker()].into_iter().chain(self.readers.iter().flat_map(Readers::processes));
        (processes.map(|process| process.peak_mebibytes().unwrap()).collect(), sessions)
    }

    pub fn audit(&mut self) {
        self.filler.kill();
        self.bank.tally.correct_bad_row(&self.pair.source);
        self.bank.transfer(&self.pair, &mut self.random.fork());
        await_value("the audit", || self.bank.audit(&self.pair));
        if let Some(readers) = &self.readers {
            await_value("the readers", || readers.audit(&self.pair.target));
        }
    }

    /// Runs the load for a random time of up to `millis`.
    pub fn work(&mut self, random: &mut Rng, millis: u64) {
        self.filler.keep_running(&self.pair.source);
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

    pub fn readers(&mut self) -> &mut Readers {
        self.readers.as_mut().expect("this fault is scheduled only for a PostgreSQL target")
    }

    pub fn worker(&self) -> &Worker {
        self.worker.as_ref().unwrap()
    }
}
