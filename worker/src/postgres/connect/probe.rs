//! Asks the server what the process behind a connection is doing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::server::Server;
use crate::postgres::error::TOO_MANY_CONNECTIONS;
use crate::watchdog::{Activity, Probe};

pub struct Backend {
    pub server: Server,
    /// 0 until the server has told it.
    pub process: i32,
    traffic: Arc<AtomicU64>,
}

impl Backend {
    /// While `traffic` grows, the connection is taken to be alive.
    pub fn new(server: &Server, traffic: Arc<AtomicU64>) -> Self {
        Self { server: server.clone(), process: 0, traffic }
    }
}

impl Probe for Backend {
    async fn look(&self) -> Activity {
        let session = match self.server.open("penstock watchdog").await {
            Ok(session) => session,
            Err(refusal)
                if refusal.fix == TOO_MANY_CONNECTIONS || !refusal.reason.is_transient() =>
            {
                return Activity::Unknown;
            }
            Err(_) => return Activity::Idle,
        };
        // A commit that waits for an absent standby has to reach status too.
        let is_working = format!(
            "SELECT FROM pg_stat_activity
             WHERE pid = {} AND coalesce(wait_event_type NOT IN ('Client', 'Activity') AND wait_event <> 'SyncRep', true)",
            self.process
        );
        match session.client.query_typed_opt(&is_working, &[]).await {
            Ok(Some(_)) => Activity::Working,
            Ok(None) | Err(_) => Activity::Idle,
        }
    }

    fn traffic(&self) -> u64 {
        self.traffic.load(Ordering::Relaxed)
    }
}
