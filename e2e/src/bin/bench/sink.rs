//! Measures a Sink: as a contender for the pgbench backlog, and for its latency and memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::sleep;
use std::time::{Duration, Instant};

use penstock_e2e::{Broker, Pair, Reply, Server, Sink, Store, Webhook, Worker, await_that, output};

use crate::contest::Contender;
use crate::penstock::Penstock;
use crate::table::MARKS;

const INSERTED: &str = "public.pgbench_history";

/// The clock stops when the receiver has the mark. The process that is measured is the Sink's.
pub struct Delivery<'a> {
    pipeline: Penstock<'a>,
    sink: Sink,
    process: Option<Worker>,
    is_kafka: bool,
    broker: Option<Broker>,
    /// How many marks and how many rows of `INSERTED` the webhook has got.
    counts: Arc<[AtomicUsize; 2]>,
}

impl<'a> Delivery<'a> {
    pub fn new(pipeline: Penstock<'a>, is_kafka: bool) -> Self {
        let sink = Sink::new(&pipeline.link.target.url(), "");
        Self { pipeline, sink, process: None, is_kafka, broker: None, counts: Arc::default() }
    }

    fn deliver(&self, options: &str) -> Worker {
        self.sink.penstock(&format!(
            "deliver {options} --state-dir {}",
            self.pipeline.link.path(".penstock/sink").display()
        ))
    }
}

impl Contender for Delivery<'_> {
    fn name(&self) -> &'static str {
        if self.is_kafka { "kafka" } else { "webhook" }
    }

    fn prepare(&mut self) {
        self.pipeline.prepare();
        self.counts = Arc::default();
        let receiver = if self.is_kafka {
            let broker = self.broker.insert(Broker::start(1, Vec::new()));
            for table in [
                "pgbench_accounts",
                "pgbench_branches",
                "pgbench_history",
                "pgbench_tellers",
                MARKS,
            ] {
                broker.create_topic(&format!("shop.public.{table}"));
            }
            broker.spec()
        } else {
            let counts = self.counts.clone();
            let webhook = Webhook::start(move |request| {
                for (count, table) in counts.iter().zip([&format!("public.{MARKS}"), INSERTED]) {
                    count.fetch_add(request.body.matches(table).count(), Ordering::Relaxed);
                }
                Reply::Status(204)
            });
            webhook.spec("")
        };
        self.sink.set_spec(&format!("startFrom: Latest, {receiver}"));
    }

    fn copy(&mut self) {
        self.pipeline.copy();
        self.deliver("--until-synced").finish().expect(0, &[]);
    }

    fn catch_up(&mut self) {
        self.process = Some(self.deliver(""));
        self.pipeline.catch_up();
        match &self.broker {
            Some(broker) => drop(output(
                &mut broker
                    .kcat(&format!("shop.public.{MARKS}"), "-C -c 1 -X fetch.wait.max.ms=10"),
            )),
            None => await_that("the mark", || self.counts[0].load(Ordering::Relaxed) > 0),
        }
    }

    fn process(&self) -> Option<&Worker> {
        self.process.as_ref()
    }

    fn stop(&mut self) {
        let wanted =
            self.pipeline.link.target.number(&format!("SELECT count(*) FROM {INSERTED}")) as usize;
        await_that("every inserted row", || match &self.broker {
            Some(broker) => {
                let last_offsets =
                    output(&mut broker.kcat(&format!("shop.{INSERTED}"), r"-C -e -o -1 -f %o\n"));
                last_offsets
                    .lines()
                    .map(|offset| offset.parse::<usize>().unwrap() + 1)
                    .sum::<usize>()
                    == wanted
            }
            None => self.counts[1].load(Ordering::Relaxed) == wanted,
        });
        self.process = None;
        self.pipeline.stop();
    }

    fn target(&self) -> Option<&dyn Store> {
        self.pipeline.target()
    }

    fn checks(&self) -> Vec<[String; 2]> {
        self.pipeline.checks()
    }
}

pub fn run() -> String {
    const ROWS: usize = 1_000_000;
    let servers = [Server::durable(""), Server::durable("")];
    let insert = |first: usize| {
        format!(
            "INSERT INTO t SELECT n, repeat('x', 100) FROM generate_series({first}, {first} + {ROWS} - 1) AS n"
        )
    };
    let schema = format!("CREATE TABLE t (id int PRIMARY KEY, body text); {}", insert(0));
    let pair = Pair::on(
        &servers[0],
        &servers[1],
        &schema,
        "tables: [{name: t}], changelog: {table: changes}",
    );
    let _worker = pair.streaming();
    let (arrivals, arrived) = mpsc::channel();
    let webhook = Webhook::start(move |request| {
        if request.body.contains("down") {
            return Reply::Status(503);
        }
        arrivals.send((Instant::now(), request.body.matches(r#""action""#).count())).unwrap();
        Reply::Status(204)
    });
    let sink = Sink::new(&pair.target.add_reader().1, &webhook.spec(""));

    let (began, process, mut rows) = (Instant::now(), sink.start(), 0);
    while rows < ROWS {
        rows += arrived.recv().unwrap().1;
    }
    let (rate, snapshot_peak) =
        (ROWS as f64 / began.elapsed().as_secs_f64() / 1000.0, process.peak_mebibytes().unwrap());

    let mut latencies = Vec::from_iter((1..=1000).map(|id| {
        sleep(Duration::from_millis(10));
        let sent = Instant::now();
        pair.source.run(&format!("INSERT INTO t VALUES (-{id})"));
        arrived.recv().unwrap().0 - sent
    }));
    latencies.sort();
    let [median, p99] = [500, 990].map(|rank| latencies[rank].as_secs_f64() * 1000.0);

    pair.source.run("UPDATE t SET body = 'down' WHERE id = 0");
    pair.source.run(&insert(ROWS));
    pair.await_mirrored("t");
    process.await_log("HTTP 503");
    let peak = process.peak_mebibytes().unwrap();
    format!(
        "| A Sink to a webhook | Result |\n|---|---|\n\
         | A snapshot of 1,000,000 rows | {rate:.0}k rows/s, {snapshot_peak:.0} MiB |\n\
         | Source commit to webhook | median {median:.1} ms, p99 {p99:.1} ms |\n\
         | Peak memory, once the receiver is down and 1,000,000 changes wait | {peak:.0} MiB |"
    )
}
