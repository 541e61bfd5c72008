//! Short names for the pairs of databases that most tests start from.

use penstock_e2e::{Engine, Link, MysqlDatabase, MysqlServer, Store};

/// A source and a target, each of any engine.
pub type AnyPair = Link<Box<dyn Store>, Box<dyn Store>>;
/// A MySQL or MariaDB source, and a target of any engine.
pub type FromMysql<'a> = Link<MysqlDatabase<'a>, Box<dyn Store>>;

/// The two engines that speak MySQL's protocol.
pub const MYSQL_ENGINES: [Engine; 2] = [Engine::Mysql, Engine::Mariadb];
/// The spec that replicates the single table `t`.
pub const TABLE_T: &str = "tables: [{name: t}]";

/// Pairs a MySQL or MariaDB source with a PostgreSQL target, on the servers that all tests share.
#[track_caller]
pub fn from_mysql(engine: Engine, schema: &str, spec: &str) -> FromMysql<'static> {
    let source = MysqlDatabase::source(MysqlServer::shared_source(engine));
    Link::join(source, Engine::Postgres.target(), schema, spec)
}
