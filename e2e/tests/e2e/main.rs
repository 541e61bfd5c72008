//! Penstock's behaviour on real servers. The tests are one program, so that they share servers.

#[macro_use]
mod pairings;

mod behaviours;
mod binlog;
mod cascades;
mod connections;
mod convergence;
mod copy;
mod coverage;
mod cutover;
mod edits;
mod failover;
mod filters;
mod fixes;
mod generators;
mod gitops;
mod harm;
mod health;
mod history;
mod input;
mod keys;
mod lifecycle;
mod loops;
mod masks;
mod mysql_cases;
mod mysql_source;
mod mysql_target;
mod mysql_values;
mod operator;
mod ownership;
mod pods;
mod positions;
mod postgres_schemas;
mod predictions;
mod promotions;
mod publications;
mod random_writes;
mod refusals;
mod repairs;
mod scene;
mod schemas;
mod soak;
mod status;
mod stored;
mod strangers;
mod stream;
mod targets;
mod telemetry;
mod terminal;
mod types;
mod unnoticed;
mod upgrade;
mod versions;
mod waits;
mod wildcards;

use penstock_e2e::{Engine, Link, MysqlDatabase, MysqlServer, Store};

type Any = Link<Box<dyn Store>, Box<dyn Store>>;
type FromMysql<'a> = Link<MysqlDatabase<'a>, Box<dyn Store>>;

const FLAVOURS: [Engine; 2] = [Engine::Mysql, Engine::Mariadb];
const T: &str = "tables: [{name: t}]";
const MASK_KEY: &str = "maskKeySecretRef: {name: db, key: password}";

/// To PostgreSQL, on the servers that all tests share.
#[track_caller]
fn from_mysql(engine: Engine, schema: &str, spec: &str) -> FromMysql<'static> {
    let source = MysqlDatabase::source(MysqlServer::shared_source(engine));
    Link::join(source, Engine::Postgres.target(), schema, spec)
}

/// A literal like [`LARGE`], for any database.
fn large(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    format!("'{}'", String::from_iter((0..6400).map(|_| random.alphanumeric())))
}

/// An expression for text that is too large, and too random, to stay inside its row.
const LARGE: &str =
    "(SELECT string_agg(md5(random()::text || part), '') FROM generate_series(1, 200) AS part)";
