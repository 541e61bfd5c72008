//! MySQL and MariaDB servers, and their databases.

mod connection;
mod database;
mod mysqld;
mod server;

pub use database::MysqlDatabase;
pub use server::MysqlServer;
