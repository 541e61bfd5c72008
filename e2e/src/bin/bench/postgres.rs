//! A workload on a PostgreSQL source, beside a subscription.

use penstock_e2e::{Database, Server, Store, await_that};

use crate::contest::{self, Contender, Contenders, await_mark};
use crate::limits::{Decoding, Writes};
use crate::peers::{self, Debezium, Pgcopydb};
use crate::penstock::Penstock;
use crate::postgres_setup::{PUBLICATION, SETTINGS, target_like};
use crate::report::Results;
use crate::resync;
use crate::sink::Delivery;
use crate::variants::Variant;
use crate::workload::{Entrant, Workload};

pub fn run(workload: &Workload, results: &mut Results) {
    let from = Server::durable(SETTINGS);
    let to = Server::durable(SETTINGS);
    let source = Database::source(&from);
    source.admin().run("CREATE EXTENSION pgcrypto");
    workload.prepare(&source);
    let tables = Vec::from_iter(workload.tables.iter().map(|table| &*table.name));
    source.run(&format!("CREATE PUBLICATION {PUBLICATION} FOR TABLE {}", tables.join(", ")));
    source.admin().run("VACUUM ANALYZE");
    // The first read of the new statistics would write to the WAL.
    source.admin().run("VACUUM");

    let penstock = |variant| {
        let target = Box::new(Database::target(&to));
        Penstock::new(workload, variant, Box::new(source.admin()), target, [from.port, to.port])
    };
    let mut contenders = Contenders::new();
    for entrant in workload.entrants() {
        contenders.push(match entrant {
            Entrant::Penstock(variant) => Box::new(penstock(variant)),
            Entrant::Webhook | Entrant::Kafka => {
                Box::new(Delivery::new(penstock(Variant::Logged), entrant == Entrant::Kafka))
            }
            Entrant::Native => Box::new(Subscription::new(workload, &source, &to)),
            Entrant::Decoding => Box::new(Decoding::new(workload, &source)),
            Entrant::Writes(steps) => Box::new(Writes::new(workload, &source, &to, steps)),
            Entrant::Pgcopydb | Entrant::Debezium if !peers::are_wanted() => continue,
            Entrant::Pgcopydb => Box::new(Pgcopydb::new(workload, &source, &to)),
            Entrant::Debezium => Box::new(Debezium::new(workload, &source)),
            Entrant::Resync | Entrant::Pgloader => continue,
        });
    }
    contest::run(workload, &[&from, &to], &source, contenders, results);
    if workload.entrants().any(|entrant| entrant == Entrant::Resync) {
        source.reconnect();
        resync::run(workload, &source, [&from, &Server::durable(SETTINGS)], results);
    }
}

struct Subscription<'a> {
    workload: &'a Workload,
    target: Database<'a>,
    connection: String,
}

impl<'a> Subscription<'a> {
    fn new(workload: &'a Workload, source: &Database, server: &'a Server) -> Self {
        Self {
            workload,
            target: target_like(source, server),
            connection: source.url_with_password(),
        }
    }
}

impl Contender for Subscription<'_> {
    fn name(&self) -> &'static str {
        "native"
    }

    fn copy(&mut self) {
        let Self { target, connection, .. } = self;
        target.run(&format!(
            "CREATE SUBSCRIPTION native CONNECTION '{connection}' PUBLICATION {PUBLICATION} WITH (binary)"
        ));
        await_that("the copy", || {
            target.holds("bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel")
        });
    }

    fn catch_up(&mut self) {
        self.target.run("ALTER SUBSCRIPTION native ENABLE");
        await_mark(&self.target);
    }

    fn stop(&mut self) {
        self.target.run("ALTER SUBSCRIPTION native DISABLE");
        await_that("the subscription to stop", || {
            self.target.holds("count(pid) = 0 FROM pg_stat_subscription")
        });
    }

    fn target(&self) -> Option<&dyn Store> {
        Some(&self.target)
    }

    fn checks(&self) -> Vec<[String; 2]> {
        self.workload.checks(&self.target)
    }
}
