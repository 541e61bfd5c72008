//! Finds out whether a connection has its server process to itself, without setting anything.
//!
//! A pooler in transaction mode lends one process to many clients. A setting made through it, such as
//! `default_transaction_read_only`, stays on the process and reaches the application.

use tokio::io::AsyncReadExt;

use super::server::Server;
use super::session::Session;
use super::socket::{Negotiated, Socket};
use crate::model::Result;

/// A busy pool may by chance hand out the same process a few times.
const ROUNDS: usize = 12;

/// `process` is the one that answered the session's first query.
pub async fn check_unshared(server: &Server, session: &Session, process: i32) -> Result<()> {
    if announced_process(session).await == Some(process) {
        return Ok(());
    }
    // Something stands in between. A pool that lends out the process that was used last gives ours to
    // a second client, and one that takes turns gives us another.
    let other = server.open("penstock").await?;
    for _ in 0..ROUNDS {
        for (client, is_ours) in [(session, true), (session, true), (&other, false)] {
            let answering: i32 = client.once("SELECT pg_backend_pid()").await?.get(0);
            if (answering == process) != is_ours {
                return Err(session.pooled());
            }
        }
    }
    Ok(())
}

/// The process id that was given at sign-in. A pooler makes one up.
///
/// The driver shows it only in a request to cancel a query, so one is written to memory.
async fn announced_process(session: &Session) -> Option<i32> {
    let (near, mut far) = tokio::io::duplex(1024);
    let token = session.client.cancel_token();
    token.cancel_query_raw(Socket::new(near), Negotiated).await.ok()?;
    let _length_and_code = far.read_u64().await.ok()?;
    far.read_i32().await.ok()
}
