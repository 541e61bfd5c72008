//! The worker's main connection to the source, and what is known about that server.

use std::rc::Rc;

use super::position::Timeline;
use crate::postgres::connect::{Server, Session, Settings};

/// Source sessions are read-only by default, and never wait long for a lock or keep a snapshot for long.
pub const SESSION_SETTINGS: Settings = &[
    ("default_transaction_read_only", "on"),
    ("lock_timeout", "5s"),
    ("statement_timeout", "60s"),
    ("idle_in_transaction_session_timeout", "60s"),
];

pub struct Connection {
    pub server: Server,
    pub session: Rc<Session>,
    pub timeline: Timeline,
    /// The name in `source.publication`. If it is set, the pipeline has no publication of its own.
    pub external_publication: Option<String>,
    /// Whether the spec has `health.maxRetainedLog`.
    pub has_retention_alarm: bool,
}
