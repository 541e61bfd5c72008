//! A capture is whatever a pipeline sets up on the source so that the log keeps its changes.
//!
//! On PostgreSQL that is a replication slot and a publication, both with the capture's name. MySQL
//! keeps its binlog for any reader, so there the name only identifies the pipeline's connections.

use std::time::Duration;

use penstock_crds::Problem;

use super::log::SourceLog;
use crate::model::{Name, Result, SourceTable};

pub trait Capture: SourceLog {
    /// What messages call the object that retains the log, such as "replication slot". It is `None` if the
    /// source needs no such object.
    const OBJECT_KIND: Option<&str>;

    /// The objects that a first run creates on the source, in words, if there are any.
    fn objects_to_create(&self) -> Option<&'static str>;

    /// Finds what would keep a run from capturing exactly `tables` and streaming them, and from
    /// releasing the capture if it `will_release`. This changes nothing.
    async fn dry_run_capture(
        &self,
        name: Option<&str>,
        tables: &[&SourceTable],
        will_release: bool,
    ) -> Result<Vec<Problem>>;

    /// Ends the connections of earlier workers, and marks this worker's for the next one to find.
    async fn take_over(&self, name: &str) -> Result<()>;

    /// Makes the log carry the changes of exactly these tables. Returns those that could not be added
    /// for now, as when another session has one locked.
    async fn capture_tables(
        &self,
        name: &str,
        tables: &[&SourceTable],
    ) -> Result<Vec<(Name, Problem)>>;

    /// Starts to retain the log, and returns the position from which it is retained.
    async fn start_retaining(&self, name: &str) -> Result<Self::Position>;

    /// Stops capturing the tables on which the application's writes fail because they are captured,
    /// and returns their names.
    async fn withdraw_harmed(&self, name: &str) -> Result<Vec<Name>>;

    /// Removes the capture's objects, unless a worker is using them. Returns whether the log was
    /// being retained.
    async fn release(&self, name: &str) -> Result<bool>;

    /// Whether a worker is reading the log for this capture now.
    async fn is_streaming(&self, name: &str) -> Result<bool>;

    /// `position` is `None` until [`Capture::start_retaining`] has returned.
    async fn retention(&self, name: &str, position: Option<&Self::Position>) -> Result<Retention>;
}

/// How much longer the source will keep the log that a pipeline needs.
pub enum Retention {
    /// The capture is being created, and may be waiting for the transaction that is described.
    Pending(Option<String>),
    /// The capture does not exist.
    Missing,
    /// The source has discarded log that the pipeline needs.
    Lost,
    /// The source may discard that log at any time. The text says why, and completes "because".
    Uncertain(String),
    BySize {
        retained: u64,
        /// How many more bytes the source will keep, if it has a limit.
        safe: Option<u64>,
        /// What holds the log back, if that is not the pipeline.
        holder: Option<String>,
    },
    ByAge {
        limit: Option<Duration>,
        /// The age of the oldest change that the pipeline needs, if the source knows it.
        age: Option<Duration>,
    },
}
