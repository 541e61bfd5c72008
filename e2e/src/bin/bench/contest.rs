//! One round: fresh servers, the same work for both contenders, and each result checked.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use penstock_e2e::{Database, Pair, Server, Worker, await_that, output, tool};

use crate::workloads::{Work, Workload};

/// The retry interval keeps a subscription from waiting five seconds before it starts.
const SETTINGS: &str =
    "shared_buffers = 512MB\nmax_wal_size = 8GB\nwal_retrieve_retry_interval = 10ms";

/// Written last, so that its arrival ends a run.
const MARKS: &str = "marks";

#[derive(Default)]
pub struct Round {
    /// One duration, or one for each transaction of a latency run.
    pub native: Vec<Duration>,
    pub penstock: Vec<Duration>,
    pub peak_mebibytes: f64,
}

trait Contender {
    fn target(&self) -> &Database<'_>;
    fn start(&mut self);
    fn is_synced(&self) -> bool;
    fn stop(&mut self);
}

pub fn run(workload: &Workload, round: usize) -> Round {
    eprintln!("{}: round {}", workload.name, round + 1);
    let servers = [Server::durable(SETTINGS), Server::durable(SETTINGS)];
    let tables = [workload.tables, &[MARKS]].concat();
    let spec = format!(
        "tables: [{}]",
        tables.iter().map(|name| format!("{{name: {name}}}")).collect::<Vec<_>>().join(", ")
    );
    let pair = Pair::on(
        &servers[0],
        &servers[1],
        &format!("CREATE TABLE {MARKS} (id int PRIMARY KEY)"),
        &spec,
    );
    let source = &pair.source;
    (workload.prepare)(source);

    let mut result = Round::default();
    let mut native = Native::new(source, &servers[1], &tables);
    let mut penstock = Penstock { pair: &pair, worker: None, peak_mebibytes: 0.0 };
    let mut contenders: [(&mut dyn Contender, _); 2] =
        [(&mut native, &mut result.native), (&mut penstock, &mut result.penstock)];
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
        [source, contender.target()].map(Database::admin).iter().for_each(|database| {
            ["VACUUM ANALYZE", "CHECKPOINT"].into_iter().for_each(|sql| database.run(sql))
        });
        *times = time(&workload.work, source, contender);
        contender.stop();
        for query in tables.iter().map(|table| format!("TABLE {table}")) {
            assert_eq!(
                source.checksum(&query).unwrap(),
                contender.target().checksum(&query).unwrap(),
                "{query}"
            );
        }
    }
    Round { peak_mebibytes: penstock.peak_mebibytes, ..result }
}

fn sync(contender: &mut dyn Contender) {
    contender.start();
    await_that("the copy", || contender.is_synced());
}

fn time(work: &Work, source: &Database, contender: &mut dyn Contender) -> Vec<Duration> {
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

fn latency(source: &Database, target: &Database) -> Duration {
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

struct Penstock<'a> {
    pair: &'a Pair<'a>,
    worker: Option<Worker>,
    peak_mebibytes: f64,
}

impl Contender for Penstock<'_> {
    fn target(&self) -> &Database<'_> {
        &self.pair.target
    }

    fn start(&mut self) {
        self.worker = Some(self.pair.start());
    }

    fn is_synced(&self) -> bool {
        self.target()
            .holds("bool_and(cursor::jsonb #>> '{sweep,phase}' = 'synced') FROM _penstock_tables")
    }

    fn stop(&mut self) {
        let worker = self.worker.take().unwrap();
        self.peak_mebibytes = self.peak_mebibytes.max(worker.peak_mebibytes());
        worker.terminate().expect(0, &[]);
    }
}

struct Native<'a> {
    target: Database<'a>,
    /// The statement that starts it next.
    start: String,
}

impl<'a> Native<'a> {
    fn new(source: &Database, server: &'a Server, tables: &[&str]) -> Self {
        let target = Database::target(server).admin();
        let Server { folder, host, port, .. } = source.server;
        let mut dump = Command::new(tool("pg_dump"));
        dump.args([
            "--schema-only",
            "--no-owner",
            "--no-privileges",
            "--username=postgres",
            "--host",
        ])
        .arg(folder);
        let schema = output(dump.arg(format!("--port={port}")).arg(&source.name));
        target.admin().run(
            &schema.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n"),
        );
        source.run(&format!("CREATE PUBLICATION native FOR TABLE {}", tables.join(", ")));
        let (name, user, password) = (&source.name, &source.user, Database::PASSWORD);
        let connection =
            format!("host={host} port={port} dbname={name} user={user} password='{password}'");
        Self {
            target,
            start: format!(
                "CREATE SUBSCRIPTION native CONNECTION $${connection}$$ PUBLICATION native WITH (binary)"
            ),
        }
    }
}

impl Contender for Native<'_> {
    fn target(&self) -> &Database<'_> {
        &self.target
    }

    fn start(&mut self) {
        self.target
            .run(&std::mem::replace(&mut self.start, "ALTER SUBSCRIPTION native ENABLE".into()));
    }

    fn is_synced(&self) -> bool {
        self.target.holds("bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel")
    }

    fn stop(&mut self) {
        self.target.run("ALTER SUBSCRIPTION native DISABLE");
        await_that("the subscription to stop", || {
            self.target.holds("count(pid) = 0 FROM pg_stat_subscription")
        });
    }
}
