//! Two databases whose users may each read the log and write the tables, as `reverse` needs.

use crate::{Database, Engine, Link, MysqlDatabase, MysqlServer, Server, Store};

pub fn reversible(from: Engine, to: Engine, spec: &str) -> Link<Box<dyn Store>, Box<dyn Store>> {
    let old = if from == Engine::Postgres { old_postgres() } else { mysql(from) };
    let new = if to == Engine::Postgres { new_postgres() } else { mysql(to) };
    Link::join(old, new, "", spec)
}

fn old_postgres() -> Box<dyn Store> {
    let database = Database::source(Server::shared_source());
    let grant = format!("GRANT SET ON PARAMETER session_replication_role TO {}", database.user);
    database.admin().run(&grant);
    Box::new(database)
}

fn new_postgres() -> Box<dyn Store> {
    // On the old database's server, its slot would have to read all the WAL that the copy writes.
    let database = Database::target(Server::shared_target());
    database.admin().run(&format!("ALTER ROLE {} REPLICATION", database.user));
    Box::new(database)
}

fn mysql(engine: Engine) -> Box<dyn Store> {
    let database = MysqlDatabase::source(MysqlServer::shared_source(engine));
    let privileges = "INSERT, UPDATE, DELETE, CREATE, ALTER, TRIGGER, REFERENCES, LOCK TABLES";
    database.run(&format!("GRANT {privileges} ON {0}.* TO {0}", database.name));
    Box::new(database)
}
