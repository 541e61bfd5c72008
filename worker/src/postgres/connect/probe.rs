//! Tells the watchdog whether the server process behind a silent connection is still working.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::address::Address;
use crate::postgres::error::TOO_MANY_CONNECTIONS;
use crate::watchdog::{Activity, Probe};

/// The server process at the other end of a connection.
pub struct Backend {
    pub address: Address,
    /// The process id, which is 0 until the server has reported it.
    pub process: i32,
    traffic: Arc<AtomicU64>,
}

impl Backend {
    /// The connection counts as alive for as long as `traffic` keeps growing.
    pub fn new(address: &Address, traffic: Arc<AtomicU64>) -> Self {
        Self { address: address.clone(), process: 0, traffic }
    }
}

impl Probe for Backend {
    async fn activity(&self) -> Activity {
        let connection = match self.address.sign_in("penstock watchdog").await {
            Ok(connection) => connection,
            // A server that refuses the connection is alive, but cannot be asked.
            Err(refusal)
                if refusal.fix == TOO_MANY_CONNECTIONS || !refusal.reason.is_transient() =>
            {
                return Activity::Unknown;
            }
            Err(_) => return Activity::Idle,
        };
        // Waiting for a synchronous standby does not count as work, so that a missing standby gets reported.
        let is_working = format!(
            "SELECT FROM pg_stat_activity
             WHERE pid = {} AND coalesce(wait_event_type NOT IN ('Client', 'Activity') AND wait_event <> 'SyncRep', true)",
            self.process
        );
        match connection.client.query_typed_opt(&is_working, &[]).await {
            Ok(Some(_)) => Activity::Working,
            Ok(None) | Err(_) => Activity::Idle,
        }
    }

    fn traffic(&self) -> u64 {
        self.traffic.load(Ordering::Relaxed)
    }
}
