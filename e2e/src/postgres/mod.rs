//! PostgreSQL servers, their databases, and a connection pooler.

mod database;
mod pooler;
mod server;

pub use database::Database;
pub use pooler::Pooler;
pub use server::Server;
