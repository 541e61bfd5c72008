//! Turns a URL into a signed-in connection, for SQL or for replication.
//!
//! [`Server::find`] is the way in. It picks the primary among the URL's hosts, and every later
//! [`Session`] or [`Replication`] connection is opened on that same server.

mod address;
mod driver;
mod frames;
mod pooler;
mod probe;
mod replication;
mod server;
mod session;
mod socket;
mod task;
mod tls;
mod url;

pub use frames::{Frame, Frames};
pub use replication::Replication;
pub use server::{Server, Settings};
pub use session::{Params, Reply, Session};
pub use task::Task;
