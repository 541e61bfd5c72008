//! From a URL to a signed-in connection, for SQL or for replication.

mod pooler;
mod probe;
mod replication;
mod server;
mod session;
mod socket;
mod tls;
mod url;

pub use replication::{Frame, Frames, Replication};
pub use server::{Server, Settings};
pub use session::{Params, Reply, Session};

/// Ends a background task with its owner, so that a dropped session leaves nothing running.
pub struct Task(tokio::task::JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
