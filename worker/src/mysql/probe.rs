//! Tells a slow statement from a dead connection, by asking the server what the connection is doing.

use std::io;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error, OptsBuilder};

use crate::watchdog::{Activity, Probe, watch};

/// This SQL expression has a different value on each server.
pub const IDENTITY: &str = "CONCAT_WS(' ', @@hostname, @@port, @@server_id)";

/// The server thread that serves one connection.
pub struct Thread {
    pub options: OptsBuilder,
    pub server: String,
    pub id: u64,
}

impl Thread {
    /// Waits for a reply for as long as the thread is working.
    pub async fn watch<T>(
        &self,
        reply: impl Future<Output = mysql_async::Result<T>>,
    ) -> mysql_async::Result<T> {
        let reply = watch(self, reply).await;
        reply.map_err(|silence| io::Error::new(io::ErrorKind::TimedOut, silence))?
    }
}

impl Probe for Thread {
    /// A thread that is stuck in the middle of a packet looks busy until `net_read_timeout` or
    /// `net_write_timeout` ends the thread.
    async fn activity(&self) -> Activity {
        let sql = format!(
            "SELECT {IDENTITY}, (SELECT command FROM information_schema.processlist WHERE id = {})",
            self.id
        );
        let found = async {
            let mut connection = Conn::new(self.options.clone()).await?;
            connection.query_first::<(String, Option<String>), _>(sql).await
        };
        match found.await {
            Ok(Some((server, Some(command)))) if server == self.server && command != "Sleep" => {
                Activity::Working
            }
            Ok(Some((server, None))) if server == self.server => Activity::Gone,
            Err(Error::Server(_)) => Activity::Unknown,
            _ => Activity::Idle,
        }
    }
}
