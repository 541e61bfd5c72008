//! A workload on a MySQL source, beside a replica that does not flush.

use penstock_e2e::{Database, Engine, MysqlDatabase, MysqlServer, Server, Store, await_that};

use crate::contest::{self, Contender, Contenders, await_mark};
use crate::peers::{self, Pgloader};
use crate::penstock::Penstock;
use crate::postgres_setup;
use crate::report::Results;
use crate::variants::Variant;
use crate::workload::{Entrant, Workload};

pub const COMMON: [&str; 3] =
    ["--innodb-buffer-pool-size=512M", "--innodb-redo-log-capacity=1G", "--skip-replica-start"];
pub const DURABLE: [&str; 2] = ["--innodb-flush-log-at-trx-commit=1", "--sync-binlog=1"];
pub const UNFLUSHED: [&str; 2] = ["--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0"];

pub fn run(workload: &Workload, results: &mut Results) {
    let start = |own: [&str; 2]| MysqlServer::start(Engine::Mysql, &[&COMMON[..], &own].concat());
    if workload.target == Engine::Postgres {
        return run_to_postgres(workload, results);
    }
    let from = start(UNFLUSHED);
    let source = MysqlDatabase::source(&from);
    workload.prepare(&source);
    let to = start(DURABLE);
    let replica = start(UNFLUSHED);
    replica.follow(&from);
    let target = Box::new(MysqlDatabase::target(&to));
    let contenders: Contenders = vec![
        Box::new(Replica { workload, source: source.admin(), target: source.on(&replica) }),
        Box::new(Penstock::new(
            workload,
            Variant::Plain,
            Box::new(source.admin()),
            target,
            [from.port, to.port],
        )),
    ];
    contest::run(workload, &[&from, &to, &replica], &source, contenders, results);
}

fn run_to_postgres(workload: &Workload, results: &mut Results) {
    let has_pgloader = peers::are_wanted() && workload.entrants().any(|it| it == Entrant::Pgloader);
    let from = if has_pgloader {
        // Debian's pgloader cannot sign in to MySQL 8.4, and does not know the collations of 8.0.
        MysqlServer::of_version(Engine::Mysql, "5.7", &[&COMMON[..1], &UNFLUSHED].concat())
    } else {
        MysqlServer::start(Engine::Mysql, &[&COMMON[..], &UNFLUSHED].concat())
    };
    let to = Server::durable(postgres_setup::SETTINGS);
    let source = MysqlDatabase::source(&from);
    workload.prepare(&source);
    let mut contenders = Contenders::new();
    for entrant in workload.entrants() {
        contenders.push(match entrant {
            Entrant::Penstock(variant) => {
                let (source, target) = (Box::new(source.admin()), Box::new(Database::target(&to)));
                Box::new(Penstock::new(workload, variant, source, target, [from.port, to.port]))
            }
            Entrant::Pgloader if peers::are_wanted() => {
                Box::new(Pgloader::new(workload, &source, &to))
            }
            _ => continue,
        });
    }
    contest::run(workload, &[&from, &to], &source, contenders, results);
}

struct Replica<'a> {
    workload: &'a Workload,
    source: MysqlDatabase<'a>,
    target: MysqlDatabase<'a>,
}

impl Contender for Replica<'_> {
    fn name(&self) -> &'static str {
        "native"
    }

    fn copy(&mut self) {
        let written = self.source.value("SELECT @@gtid_executed");
        let has_all = format!("GTID_SUBSET('{written}', @@gtid_executed)");
        await_that("the replica", || self.target.holds(&has_all));
    }

    fn catch_up(&mut self) {
        self.target.run("START REPLICA");
        await_mark(&self.target);
    }

    fn stop(&mut self) {
        self.target.run("STOP REPLICA");
    }

    fn target(&self) -> Option<&dyn Store> {
        Some(&self.target)
    }

    fn checks(&self) -> Vec<[String; 2]> {
        self.workload.checks(&self.target)
    }
}
