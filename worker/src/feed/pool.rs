//! The few connections on which all clients' lookups and snapshots take turns.

use std::cell::RefCell;
use std::ops::Deref;
use std::time::Duration;

use penstock_crds::Problem;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

use super::outbox::{Cut, Outbox};
use super::refusal::Refusal;
use super::shapes;
use crate::config::FeedConfig;
use crate::model::Result;
use crate::postgres::changelog::LogReader;

const CONNECTIONS: usize = 8;
/// Only this many of them may keep waiting for a client that reads slowly. The others wait only for [`GRACE`].
const FOR_SLOW_CLIENTS: usize = 4;
const GRACE: Duration = Duration::from_secs(1);
/// A snapshot keeps its tables from being altered or vacuumed, so it waits for its client this long in all.
const PATIENCE: Duration = Duration::from_mins(2);
const MAX_WAIT: Duration = Duration::from_secs(15);

pub struct Pool {
    config: FeedConfig,
    idle: RefCell<Vec<LogReader>>,
    turns: Semaphore,
    slow_turns: Semaphore,
    /// Why the last lease got no connection.
    failure: RefCell<Option<Problem>>,
}

/// Dropping it closes the connection, which may be in the middle of anything.
pub struct Lease<'a> {
    pool: &'a Pool,
    reader: LogReader,
    _turn: SemaphorePermit<'a>,
    slow: RefCell<SlowTurn<'a>>,
}

struct SlowTurn<'a> {
    turn: Option<SemaphorePermit<'a>>,
    /// How long the lease has waited for its client so far.
    waited: Duration,
}

pub async fn connect(config: &FeedConfig) -> Result<LogReader> {
    let reader = find_log(config).await?;
    reader.check_own_grant().await?;
    Ok(reader)
}

pub async fn find_log(config: &FeedConfig) -> Result<LogReader> {
    let FeedConfig { spec, database, .. } = config;
    LogReader::open(database, &spec.log, |log| shapes::names(spec, &spec.log, log)).await
}

impl Pool {
    pub fn new(config: FeedConfig) -> Self {
        Self {
            config,
            idle: RefCell::default(),
            turns: Semaphore::new(CONNECTIONS),
            slow_turns: Semaphore::new(FOR_SLOW_CLIENTS),
            failure: RefCell::default(),
        }
    }

    pub async fn lease(&self) -> Result<Lease<'_>, Refusal> {
        let turn = timeout(MAX_WAIT, self.turns.acquire())
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(Refusal::overloaded)?;
        self.idle.borrow_mut().retain(|reader| !reader.is_closed());
        let idle = self.idle.borrow_mut().pop();
        let reader = match idle {
            Some(reader) => Ok(reader),
            None => Box::pin(connect(&self.config)).await,
        };
        self.failure.replace(reader.as_ref().err().cloned());
        Ok(Lease {
            pool: self,
            reader: reader?,
            _turn: turn,
            slow: SlowTurn { turn: None, waited: Duration::ZERO }.into(),
        })
    }

    pub fn failure(&self) -> Option<Problem> {
        self.failure.borrow().clone()
    }

    /// After a failover, an idle connection may lead to the old server.
    pub fn close_idle(&self) {
        self.idle.take();
    }
}

impl Lease<'_> {
    /// The connection has to be idle, and outside any transaction.
    pub fn give_back(self) {
        self.pool.idle.borrow_mut().push(self.reader);
    }

    /// Waits for room in a client's outbox, unless that would keep the connection from the other clients.
    pub async fn wait_for_room(&self, outbox: &Outbox) -> Result<(), Cut> {
        while outbox.is_full() {
            let (waited, began) = (self.slow.borrow().waited, Instant::now());
            let has_turn = self.slow.borrow().turn.is_some();
            let limit = if has_turn { PATIENCE } else { GRACE };
            let outcome = timeout(limit.saturating_sub(waited), outbox.wait_for_room()).await;
            let mut slow = self.slow.borrow_mut();
            slow.waited += began.elapsed();
            match outcome {
                Ok(outcome) => return outcome,
                Err(_) if has_turn => return Err(Cut),
                Err(_) => slow.turn = Some(self.pool.slow_turns.try_acquire().map_err(|_| Cut)?),
            }
        }
        outbox.wait_for_room().await
    }
}

impl Deref for Lease<'_> {
    type Target = LogReader;

    fn deref(&self) -> &LogReader {
        &self.reader
    }
}
