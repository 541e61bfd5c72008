//! The soak's source or target: a server of its own, behind a relay. The server asks for no
//! password, because no Secret is mounted.

use std::sync::Arc;
use std::time::Duration;

use penstock_e2e::{
    Database, Engine, MysqlDatabase, MysqlServer, Relay, Restart, Server, Stop, Store,
};

/// A commit that asks for this standby is logged, and stays invisible.
const ABSENT_STANDBY: &str = "synchronous_standby_names = absent\nsynchronous_commit = local";

pub struct Endpoint {
    pub engine: Engine,
    pub host: Host,
    pub relay: Arc<Relay>,
    port: u16,
}

#[derive(Clone, Copy)]
pub enum Host {
    Postgres(&'static Server),
    Mysql(&'static MysqlServer),
}

impl Endpoint {
    /// The server ends with the tests.
    pub fn start(engine: Engine) -> Self {
        let host = match engine {
            Engine::Postgres => {
                Host::Postgres(Box::leak(Server::start(ABSENT_STANDBY).trusting().into()))
            }
            _ => Host::Mysql(Box::leak(MysqlServer::start(engine, &[]).into())),
        };
        let port = match host {
            Host::Postgres(server) => server.port,
            Host::Mysql(server) => server.port,
        };
        Self { engine, host, relay: Relay::to(port, Duration::ZERO), port }
    }

    pub fn source(&self) -> Box<dyn Store> {
        match self.host {
            Host::Postgres(server) => Box::new(Database::source(server)),
            Host::Mysql(server) => without_password(MysqlDatabase::source(server)),
        }
    }

    /// The same URL, through the relay.
    pub fn relayed(&self, url: &str) -> String {
        url.replace(&format!(":{}/", self.port), &format!(":{}/", self.relay.port))
    }

    pub fn url(&self, store: &dyn Store) -> String {
        self.relayed(&store.url()) + store.dialect("", "?ssl-mode=DISABLED")
    }

    pub fn crash(&self) {
        match self.host {
            Host::Postgres(server) => server.restart(Stop::Crash, &|_| {}),
            Host::Mysql(server) => server.restart(Stop::Crash, &|_| {}),
        }
    }

    /// Counts the worker's sessions. The tests' own sessions use the Unix socket, and are left out.
    pub fn sessions(store: &dyn Store) -> i64 {
        store.number(store.dialect(
            "RESET ROLE; SELECT count(*) FROM pg_stat_activity WHERE client_addr IS NOT NULL AND usename LIKE '%penstock'",
            "SELECT count(*) FROM information_schema.processlist WHERE user = DATABASE()",
        ))
    }
}

pub fn without_password(database: MysqlDatabase<'static>) -> Box<dyn Store> {
    database.run(&format!("ALTER USER {} IDENTIFIED BY ''", database.name));
    Box::new(database)
}
