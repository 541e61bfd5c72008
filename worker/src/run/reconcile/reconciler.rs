//! What the reconciler's rounds and jobs share.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::config::POLL_INTERVAL;
use crate::connector::{Source, Target};
use crate::context::Context;
use crate::model::objects::ObjectKind;
use crate::model::{Links, Result, TableId};
use crate::stream::{ChangeBuffer, StreamProgress};

/// Listing all of the source's tables costs more than a poll, so it is done only this often.
pub const AUDIT_INTERVAL: Duration = Duration::from_secs(30);
/// How many jobs may be using a connection at once.
const PARALLEL_JOBS: usize = 2;
/// How many tables may be getting their indexes at once.
const PARALLEL_BUILDS: usize = 2;

pub struct Reconciler<'a, S: Source, T: Target> {
    pub(super) context: &'a Context<'a, S, T>,
    pub(super) buffer: &'a ChangeBuffer<S::Position>,
    pub(super) progress: &'a StreamProgress<S::Position>,
    pub(super) source: S,
    pub(super) target: T,
    /// The links that the target has.
    pub(super) links: RefCell<Links>,
    pub(super) next_poll: Cell<Instant>,
    pub(super) next_audit: Cell<Instant>,
    /// Whether the capture may have tables that the stream no longer follows.
    pub(super) has_spare_captures: Cell<bool>,
    pub(super) connections: Semaphore,
    pub(super) builds: Semaphore,
    /// How often each object has failed to be built in this session.
    pub(super) failed_builds: RefCell<HashMap<(TableId, ObjectKind, String), u32>>,
}

impl<'a, S: Source, T: Target> Reconciler<'a, S, T> {
    pub async fn open(
        context: &'a Context<'a, S, T>,
        buffer: &'a ChangeBuffer<S::Position>,
        progress: &'a StreamProgress<S::Position>,
        links: Links,
    ) -> Result<Self> {
        let (source, target) =
            tokio::try_join!(context.source.open_another(), context.target.open_another())?;
        Ok(Self {
            context,
            buffer,
            progress,
            source,
            target,
            links: RefCell::new(links),
            next_poll: Cell::new(Instant::now() + POLL_INTERVAL),
            next_audit: Cell::new(Instant::now() + AUDIT_INTERVAL),
            has_spare_captures: Cell::new(false),
            connections: Semaphore::new(PARALLEL_JOBS),
            builds: Semaphore::new(PARALLEL_BUILDS),
            failed_builds: RefCell::default(),
        })
    }

    /// Makes the next round a poll, with an audit.
    pub(super) fn audit_soon(&self) {
        self.next_poll.set(Instant::now());
        self.next_audit.set(Instant::now());
    }
}

/// Runs `work` once one of the `slots` is free. Thousands of jobs can be waiting, so the future, which
/// takes many kilobytes, is made only then.
pub async fn in_slot<R>(slots: &Semaphore, work: impl AsyncFnOnce() -> R) -> R {
    let _slot = slots.acquire().await;
    Box::pin(work()).await
}
