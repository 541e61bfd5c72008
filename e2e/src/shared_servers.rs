//! New databases on the servers that all tests share, chosen by engine.

use crate::mysql::{MysqlDatabase, MysqlServer};
use crate::postgres::{Database, Server};
use crate::store::{Engine, Store};

impl Engine {
    /// A new database on the server that all tests share as a source.
    pub fn source(self) -> Box<dyn Store> {
        match self {
            Self::Postgres => Box::new(Database::source(Server::shared_source())),
            _ => Box::new(MysqlDatabase::source(MysqlServer::shared_source(self))),
        }
    }

    /// Like [`Engine::source`], on a MySQL or MariaDB server that nobody has set up for Penstock.
    pub fn stock_source(self) -> Box<dyn Store> {
        Box::new(MysqlDatabase::minimal_source(MysqlServer::shared_stock(self)))
    }

    /// A new database on the server that all tests share as a target.
    pub fn target(self) -> Box<dyn Store> {
        match self {
            Self::Postgres => Box::new(Database::target(Server::shared_target())),
            _ => Box::new(MysqlDatabase::target(MysqlServer::shared_target(self))),
        }
    }
}
