//! One test's own database on a MySQL or MariaDB server.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};

use super::connection::Connection;
use super::server::MysqlServer;
use crate::store::{Engine, PASSWORD, Store};
use crate::wait::await_value;

pub struct MysqlDatabase<'a> {
    pub server: &'a MysqlServer,
    /// The name of the database, and also of the user that Penstock signs in as.
    pub name: String,
    connection: RefCell<Connection>,
}

impl MysqlServer {
    /// A new superuser's connection, with no database.
    pub fn admin(&self) -> MysqlDatabase<'_> {
        let connection = Connection::open(&self.folder).into();
        MysqlDatabase { server: self, name: String::new(), connection }
    }
}

impl<'a> MysqlDatabase<'a> {
    /// Creates a database whose user has the privileges that the manual advises for a source user.
    pub fn source(server: &'a MysqlServer) -> Self {
        let database = Self::minimal_source(server);
        let name = &database.name;
        database.run(&format!("GRANT CREATE TEMPORARY TABLES ON {name}.* TO {name}"));
        if server.engine == Engine::Mysql && server.version != "5.7" {
            database.run(&format!("GRANT XA_RECOVER_ADMIN ON *.* TO {name}"));
        }
        database
    }

    /// Creates a database whose user has only the privileges that a source user cannot do without.
    pub fn minimal_source(server: &'a MysqlServer) -> Self {
        let database = Self::create(server, "SELECT");
        database.run(&format!(
            "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {}",
            database.name
        ));
        database
    }

    /// Creates a database whose user has the privileges that the manual gives a target user.
    pub fn target(server: &'a MysqlServer) -> Self {
        Self::create(server, "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, TRIGGER")
    }

    fn create(server: &'a MysqlServer, privileges: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let name = format!("db{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let database = MysqlDatabase { name: name.clone(), ..server.admin() };
        database.run(&format!(
            "CREATE DATABASE {name}; CREATE USER {name} IDENTIFIED BY '{PASSWORD}'; GRANT {privileges} ON {name}.* TO {name}; USE {name}"
        ));
        database
    }

    /// A new superuser's connection to this database on `server`. Waits until the database exists.
    pub fn on<'b>(&self, server: &'b MysqlServer) -> MysqlDatabase<'b> {
        let database = MysqlDatabase { name: self.name.clone(), ..server.admin() };
        await_value("the database", || database.try_rows(&format!("USE {}", self.name)));
        database
    }

    pub fn admin(&self) -> Self {
        self.on(self.server)
    }
}

impl Store for MysqlDatabase<'_> {
    fn engine(&self) -> Engine {
        self.server.engine
    }

    fn url(&self) -> String {
        let MysqlServer { engine, host, port, .. } = self.server;
        let scheme = format!("{engine:?}").to_lowercase();
        let name = &self.name;
        format!("{scheme}://{name}@{host}:{port}/{name}")
    }

    fn another(&self) -> Box<dyn Store + Send + '_> {
        Box::new(self.admin())
    }

    fn reconnect(&self) {
        self.connection.borrow_mut().reopen(&self.server.folder);
        self.run(&format!("USE {}", self.name));
    }

    fn try_rows(&self, sql: &str) -> Result<Vec<String>, String> {
        self.connection.borrow_mut().query(sql).map_err(|error| error.to_string())
    }
}
