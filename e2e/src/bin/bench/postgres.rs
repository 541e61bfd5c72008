//! A round on PostgreSQL, beside a subscription.

use std::process::Command;

use penstock_e2e::{Database, Server, Store, await_that, output, tool};

use crate::contest::{self, Contender};
use crate::report::Round;
use crate::sweeps;
use crate::workloads::{Work, Workload};

/// The retry interval keeps a subscription from waiting five seconds before it starts.
const SETTINGS: &str =
    "shared_buffers = 512MB\nmax_wal_size = 8GB\nwal_retrieve_retry_interval = 10ms";

pub fn run(workload: &Workload, round: usize) -> Vec<Round> {
    let [from, to] = [(); 2].map(|()| Server::durable(SETTINGS));
    let pair = contest::prepare(workload, Database::source(&from), Database::target(&to));
    let mut native = Subscription::new(&pair.source, &to, &workload.all_tables());
    let admins = [&pair.source, &pair.target, &native.target].map(Database::admin);
    let settle = || {
        for (admin, sql) in admins.iter().flat_map(|a| [(a, "VACUUM ANALYZE"), (a, "CHECKPOINT")]) {
            admin.run(sql);
        }
    };
    let first = contest::run(workload, round, &pair, &mut native, settle);
    let sequels = match workload.work {
        Work::Copy(rows) => sweeps::run(workload, &pair, rows, &first, settle),
        _ => Vec::new(),
    };
    [vec![first], sequels].concat()
}

struct Subscription<'a> {
    target: Database<'a>,
    /// The statement that starts it next.
    start: String,
}

impl<'a> Subscription<'a> {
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

impl Contender for Subscription<'_> {
    fn target(&self) -> &dyn Store {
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
