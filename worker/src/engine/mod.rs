//! The replication engine. It knows the source and target traits, no SQL and no Kubernetes.
//!
//! A [`session`] checks both databases, fences the target and hands over to the [`pump`], in which
//! the stream and the copy take turns. Any failure ends the session, and the next one starts again
//! from the target's record, so there is one recovery path and a SIGKILL takes it too.

mod apply;
mod batch;
mod check;
mod cleanup;
mod fill;
mod inbox;
mod journal;
mod judge;
mod ledger;
mod monitor;
mod ownership;
mod pace;
mod pump;
mod ranges;
mod screen;
mod session;
mod source;
mod survey;
mod target;

use std::convert::Infallible;
use std::time::Duration;

use penstock_crds::PipelineSpec;

pub use check::{Outlook, check};
pub use cleanup::cleanup;
pub use journal::{Journal, Page};
pub use ledger::Durable;
pub use ownership::LEASE_PERIOD;
pub use session::replicate;
pub use source::{Findings, Position, Reader, Rows, Snapshot, Source, Stream, StreamRequest};
pub use target::{Checkpoint, Claim, Evicted, Expect, Record, Target, Transaction, Writer};

use crate::model::{Endpoints, Result};

/// A pipeline, ready to connect.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub id: &'a str,
    pub spec: &'a PipelineSpec,
    pub endpoints: &'a Endpoints,
}

/// The result of work that ends only by failing.
pub type Forever = Result<Infallible>;

/// The longest wait between two catalog polls, or two checkpoints of an idle stream.
const POLL: Duration = Duration::from_secs(5);
