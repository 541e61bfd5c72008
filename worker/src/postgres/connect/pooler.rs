//! Finds out whether a connection has its server process to itself, without changing any setting.
//!
//! A pooler in transaction mode lends one process to many clients. A setting made through it, such as
//! `default_transaction_read_only`, would stay on the process and affect the application.

use tokio::io::AsyncReadExt;

use super::address::Address;
use super::session::Session;
use super::socket::{Negotiated, Socket};
use crate::model::Result;

/// A busy pool may hand out the same process a few times by chance, so the test is repeated.
const ROUNDS: usize = 12;

/// `process` is the id of the server process that answered the session's first query.
pub async fn check_unshared(address: &Address, session: &Session, process: i32) -> Result<()> {
    if announced_process(session).await == Some(process) {
        return Ok(());
    }
    // A proxy or a pooler is in between. A pool that lends out its most recently used process gives
    // ours to a second client, and a pool that rotates its processes gives us a different one.
    let other = Session::open(address, "penstock").await?;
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

/// Returns the process id that was announced at sign-in. A pooler announces an invented one.
///
/// The driver reveals the id only in a request to cancel a query, so such a request is written to memory.
async fn announced_process(session: &Session) -> Option<i32> {
    let (near, mut far) = tokio::io::duplex(1024);
    let token = session.client.cancel_token();
    token.cancel_query_raw(Socket::new(near), Negotiated).await.ok()?;
    let _length_and_code = far.read_u64().await.ok()?;
    far.read_i32().await.ok()
}
