//! A round on MySQL, beside a replica that does not flush.

use penstock_e2e::{Engine, MysqlDatabase, MysqlServer, Store, await_that};

use crate::contest::{self, Contender};
use crate::report::Round;
use crate::workloads::Workload;

const COMMON: [&str; 2] = ["--innodb-buffer-pool-size=512M", "--innodb-redo-log-capacity=4G"];
const DURABLE: [&str; 2] = ["--innodb-flush-log-at-trx-commit=1", "--sync-binlog=1"];
const UNFLUSHED: [&str; 2] = ["--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0"];

pub fn run(workload: &Workload, round: usize) -> Vec<Round> {
    let [from, to, replica] = [UNFLUSHED, DURABLE, UNFLUSHED]
        .map(|own| MysqlServer::start(Engine::Mysql, &[COMMON, own].concat()));
    let pair = contest::prepare(workload, MysqlDatabase::source(&from), MysqlDatabase::target(&to));
    replica.follow(&from);
    let mut native = Replica { target: pair.source.on(&replica), source: pair.source.admin() };
    let admins = [&from, &to, &replica].map(MysqlServer::admin);
    let settle = || {
        for admin in &admins {
            admin.run("SET GLOBAL innodb_max_dirty_pages_pct_lwm = 0, GLOBAL innodb_max_dirty_pages_pct = 0");
            await_that("a checkpoint", || {
                admin.value("SHOW STATUS LIKE 'Innodb_buffer_pool_pages_dirty'").ends_with("|0")
            });
            admin.run("SET GLOBAL innodb_max_dirty_pages_pct = DEFAULT, GLOBAL innodb_max_dirty_pages_pct_lwm = DEFAULT");
        }
    };
    vec![contest::run(workload, round, &pair, &mut native, settle)]
}

struct Replica<'a> {
    source: MysqlDatabase<'a>,
    target: MysqlDatabase<'a>,
}

impl Contender for Replica<'_> {
    fn target(&self) -> &dyn Store {
        &self.target
    }

    fn start(&mut self) {
        self.target.run("START REPLICA");
    }

    fn is_synced(&self) -> bool {
        let written = self.source.value("SELECT @@gtid_executed");
        self.target.holds(&format!("GTID_SUBSET('{written}', @@gtid_executed)"))
    }

    fn stop(&mut self) {
        self.target.run("STOP REPLICA");
    }
}
