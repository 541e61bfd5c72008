//! Counts the memory that clients take, so that a replica refuses new ones before it runs out.

use bytes::Bytes;
use prometheus_client::metrics::gauge::Gauge;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::metrics::Metrics;

/// For the program itself, the recent changes and the database connections.
const RESERVED_BYTES: i64 = 48 << 20;
const MIN_BUDGET_BYTES: i64 = 2 << 20;
/// For a connection's socket and its HTTP buffers. The kernel's share counts against a container's limit too.
const CONNECTION_BYTES: i64 = 24 << 10;
/// For the socket and the tasks of a stream of events, which has no HTTP buffers.
const STREAM_BYTES: usize = 7 << 10;
const SHAPE_BYTES: usize = 768;
/// A parameter or a claim is kept as it was sent, as it was normalised, and in a topic.
const COPIES_OF_A_VALUE: usize = 3;
/// File descriptors for everything but the clients.
const RESERVED_FILES: i64 = 64;
/// Connections beyond the budget, which last only until they have been refused.
const REFUSABLE_CONNECTIONS: i64 = 256;

#[derive(Clone)]
pub struct Budget {
    /// Of these, an eighth is kept for the events of the streams that are open.
    bytes: i64,
    max_connections: i64,
    used: Gauge,
    connections: Gauge,
}

/// Counts against a gauge until it is dropped.
pub struct Claim {
    gauge: Gauge,
    amount: i64,
}

impl Claim {
    pub fn new(gauge: &Gauge, amount: i64) -> Self {
        gauge.inc_by(amount);
        Self { gauge: gauge.clone(), amount }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.gauge.dec_by(self.amount);
    }
}

struct Counted {
    bytes: Box<[u8]>,
    _claim: Claim,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Budget {
    /// `mebibytes` is the process's memory limit. This also lets the process open as many files as it may.
    pub fn new(mebibytes: u32, metrics: &Metrics) -> Self {
        let files = getrlimit(Resource::Nofile);
        let raised = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let files = if raised.is_ok() { files.maximum } else { files.current };
        let max_files = files.and_then(|files| i64::try_from(files).ok()).unwrap_or(i64::MAX);
        let bytes = MIN_BUDGET_BYTES.max((i64::from(mebibytes) << 20) - RESERVED_BYTES);
        metrics.memory_budget.set(bytes);
        Self {
            bytes,
            max_connections: max_files - RESERVED_FILES - REFUSABLE_CONNECTIONS,
            used: metrics.memory_used.clone(),
            connections: metrics.connections.clone(),
        }
    }

    /// Returns the claims for the socket and for the HTTP buffers, or `None` if there is no room even to refuse the connection.
    pub(super) fn claim_connection(&self) -> Option<[Claim; 2]> {
        let has_room = self.connections.get() < self.max_connections + REFUSABLE_CONNECTIONS
            && self.used.get() < self.bytes + REFUSABLE_CONNECTIONS * CONNECTION_BYTES;
        has_room
            .then(|| [Claim::new(&self.connections, 1), Claim::new(&self.used, CONNECTION_BYTES)])
    }

    pub(super) fn has_room_for_stream(&self) -> bool {
        self.connections.get() <= self.max_connections && self.used.get() <= self.bytes / 8 * 7
    }

    /// `value_bytes` is the size of the client's parameters and claims.
    pub(super) fn claim_stream(&self, shapes: usize, value_bytes: usize) -> Claim {
        Claim::new(
            &self.used,
            (STREAM_BYTES + shapes * SHAPE_BYTES + COPIES_OF_A_VALUE * value_bytes) as i64,
        )
    }

    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        self.used.get() + bytes as i64 <= self.bytes
    }

    /// The bytes count until the last client has been sent them.
    pub(super) fn count(&self, bytes: Vec<u8>) -> Bytes {
        Bytes::from_owner(Counted {
            _claim: Claim::new(&self.used, bytes.len() as i64),
            bytes: bytes.into(),
        })
    }
}
