//! One test's own database on a PostgreSQL server.

use std::cell::RefCell;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use postgres::{Client, SimpleQueryMessage};

use super::server::Server;
use crate::host::tool;
use crate::store::{self, Engine, Store};

pub struct Database<'a> {
    pub server: &'a Server,
    pub name: String,
    /// The user that Penstock signs in as, which is never a superuser.
    pub user: String,
    client: RefCell<Client>,
}

impl<'a> Database<'a> {
    /// The password of `user`, and of the MySQL users too.
    pub const PASSWORD: &'static str = store::PASSWORD;

    /// Creates a database whose user has the privileges that the manual gives a source user. The
    /// tables belong to another role.
    pub fn source(server: &'a Server) -> Self {
        let database = Self::create(server);
        let Self { name, user, .. } = &database;
        database.run(&format!(
            "CREATE ROLE {name}_app; GRANT CREATE ON DATABASE {name} TO {name}_app; GRANT ALL ON SCHEMA public TO {name}_app;
             ALTER ROLE {user} REPLICATION; GRANT {name}_app TO {user}; SET ROLE {name}_app"
        ));
        database
    }

    /// Creates a database whose user has the privileges that the manual gives a target user.
    pub fn target(server: &'a Server) -> Self {
        let database = Self::create(server);
        let user = &database.user;
        database.run(&format!("GRANT USAGE, CREATE ON SCHEMA public TO {user}; SET ROLE {user}"));
        database
    }

    fn create(server: &'a Server) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let name = format!("db{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let user = format!("{name}_penstock");
        let mut admin = server.connect("postgres");
        admin.batch_execute(&format!("CREATE DATABASE {name}")).unwrap();
        let grant = format!(
            "CREATE ROLE {user} LOGIN PASSWORD '{}'; GRANT CREATE ON DATABASE {name} TO {user}",
            Self::PASSWORD
        );
        admin.batch_execute(&grant).unwrap();
        Self { server, client: server.connect(&name).into(), name, user }
    }

    /// A new superuser's connection to this database on `server`.
    pub fn on<'b>(&self, server: &'b Server) -> Database<'b> {
        Database {
            server,
            name: self.name.clone(),
            user: self.user.clone(),
            client: server.connect(&self.name).into(),
        }
    }

    /// A new superuser's connection.
    pub fn admin(&self) -> Self {
        self.on(self.server)
    }

    /// Creates a user who may only read what Penstock's user creates. Returns its name and its URL.
    pub fn add_reader(&self) -> (String, String) {
        let Self { name, user, .. } = self;
        let reader = format!("{name}_reader");
        self.admin().run(&format!(
            "CREATE ROLE {reader} LOGIN PASSWORD '{}'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {reader};
             ALTER DEFAULT PRIVILEGES FOR ROLE {user} GRANT SELECT ON TABLES TO {reader}",
            Self::PASSWORD
        ));
        let url = self.url().replace(user, &reader);
        (reader, url)
    }

    /// A `pgbench` command that runs as the owner of the tables.
    pub fn pgbench(&self, arguments: &str) -> Command {
        let mut command = Command::new(tool("pgbench"));
        command
            .arg("--host")
            .arg(&self.server.folder)
            .arg(format!("--port={}", self.server.port))
            .arg("--username=postgres");
        command
            .args(arguments.split(' '))
            .arg(&self.name)
            .env("PGOPTIONS", format!("-c role={}_app -c synchronous_commit=off", self.name));
        command
    }

    /// The count and a checksum of a query's rows, in any order.
    pub fn checksum(&self, query: &str) -> Result<Vec<String>, String> {
        self.try_rows(&format!("SELECT concat(count(*), ' rows, ', sum(hashtextextended(whole::text, 0))) FROM ({query}) AS whole"))
    }

    /// The names of the slots and then of the publications.
    pub fn replication_objects(&self) -> String {
        self.value("SELECT slot_name FROM pg_replication_slots WHERE database = current_database() UNION ALL SELECT pubname FROM pg_publication")
    }
}

impl Store for Database<'_> {
    fn engine(&self) -> Engine {
        Engine::Postgres
    }

    fn url(&self) -> String {
        format!("postgres://{}@{}:{}/{}", self.user, self.server.host, self.server.port, self.name)
    }

    fn another(&self) -> Box<dyn Store + Send + '_> {
        Box::new(self.admin())
    }

    fn reconnect(&self) {
        self.client.replace(self.server.connect(&self.name));
    }

    fn try_rows(&self, sql: &str) -> Result<Vec<String>, String> {
        let messages =
            self.client.borrow_mut().simple_query(sql).map_err(|error| format!("{error:?}"))?;
        let mut rows = Vec::new();
        for message in messages {
            if let SimpleQueryMessage::Row(row) = message {
                let values = (0..row.len()).map(|column| row.get(column).unwrap_or("NULL"));
                rows.push(Vec::from_iter(values).join("|"));
            }
        }
        Ok(rows)
    }

    /// A slot that stayed would retain a shared server's WAL for the rest of the run.
    fn release(&self) {
        let terminate = match self.server.major {
            14.. => "pg_terminate_backend(active_pid, 2000)",
            _ => "pg_terminate_backend(active_pid), pg_sleep(0.2)",
        };
        let _ = self.try_rows(&format!(
            "RESET ROLE; SELECT {terminate}, pg_drop_replication_slot(slot_name)
             FROM pg_replication_slots WHERE database = current_database()"
        ));
    }
}
