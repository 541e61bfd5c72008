//! The replication engine. It knows the source and target traits, no SQL and no Kubernetes.
//!
//! A [`session`] checks both databases, fences the target and hands over to the [`pump`], in which
//! the stream and the sweep take turns. Any failure ends the session, and so does any change of a
//! table's definition. The next one starts again from the target's record, so there is one recovery
//! path and a SIGKILL takes it too.

mod apply;
mod bag;
mod batch;
mod census;
mod check;
mod cleanup;
mod compare;
mod coverage;
mod cursor;
mod cutover;
mod expiry;
mod forecast;
mod generators;
mod health;
mod inbox;
mod journal;
mod judge;
mod ledger;
mod loops;
mod monitor;
mod ownership;
mod pace;
mod prepare;
mod pump;
mod ranges;
mod recheck;
mod recorder;
mod rehearsal;
mod screen;
mod selection;
mod session;
#[cfg(test)]
mod simulation;
mod sorter;
mod source;
mod survey;
mod sweep;
mod target;
mod verify;
mod walk;

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use penstock_crds::state::Cursors;
use penstock_crds::{OnPositionLost, OnSchemaChange, PipelineSpec, Reason};

pub use check::{Outlook, Remembered, check};
pub use cleanup::cleanup;
pub use coverage::Coverage;
pub use health::{recall, watch_health};
pub use journal::{Journal, Page};
pub use ledger::Durable;
pub use session::{is_completed, replicate};
pub use source::{
    Findings, Position, Reader, Retention, Rows, Snapshot, Source, Stream, StreamRequest,
};
pub use survey::Skipped;
pub use target::{
    Checkpoint, Claim, Counter, Evicted, Expect, Record, Target, Transaction, View, Writer,
};
pub use verify::{Comparison, Keys, TableComparison, verify};

use crate::model::{Endpoints, Result};

/// A pipeline, ready to connect.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub id: &'a str,
    pub spec: &'a PipelineSpec,
    pub endpoints: &'a Endpoints,
    pub resync: &'a Resync,
}

impl Job<'_> {
    async fn source<S: Source>(&self) -> Result<S> {
        S::connect(&self.endpoints.source, self.spec.source.publication.as_deref()).await
    }

    async fn target<T: Target>(&self) -> Result<T> {
        T::connect(&self.endpoints.target, self.id).await
    }

    /// Whether the spec lets a sweep mend this without being asked.
    fn mends(&self, reason: Reason) -> bool {
        match reason {
            Reason::SchemaChanged => self.spec.on_schema_change != Some(OnSchemaChange::Stall),
            Reason::PositionLost | Reason::PublicationChanged => {
                self.spec.on_position_lost == Some(OnPositionLost::Resync)
            }
            _ => false,
        }
    }
}

/// The ways to ask for a sweep of every table.
#[derive(Default)]
pub struct Resync {
    /// It asks once for each value.
    pub token: Option<String>,
    /// It asks until the sweep is on record.
    pub now: Cell<bool>,
}

impl Resync {
    /// A restored target may have forgotten a token that the state remembers, and the other way round.
    fn is_asked(&self, known: [Option<&Cursors>; 2]) -> bool {
        let is_new = known.into_iter().flatten().all(|cursors| cursors.resync != self.token);
        self.now.get() || self.token.is_some() && is_new
    }
}

/// The result of work that ends only by failing.
pub type Forever = Result<Infallible>;

/// The longest wait between two catalog polls, or two checkpoints of an idle stream.
const POLL: Duration = Duration::from_secs(5);
