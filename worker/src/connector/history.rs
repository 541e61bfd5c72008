//! What a Sink needs in order to read a history table.

use std::time::Duration;

use crate::config::Endpoint;
use crate::model::changelog::{LogPosition, LogRow, PageSize};
use crate::model::{Name, Result};

/// A read-only connection to one history table.
pub trait HistoryReader: Sized {
    /// Returns `None` if the database has no table of this name. Without a `schema`, the name may be in any.
    async fn open(endpoint: &Endpoint, schema: Option<&str>, name: &str) -> Result<Option<Self>>;

    fn name(&self) -> &Name;

    /// Has every read see the same moment, until [`Self::end`].
    async fn begin(&mut self) -> Result<()>;

    async fn end(&mut self) -> Result<()>;

    /// The key and the stored text of every history cursor that some pipeline still uses.
    async fn cursors(&mut self) -> Result<Vec<(String, String)>>;

    async fn rows(&mut self, after: i64, size: PageSize) -> Result<Vec<LogRow>>;

    /// The last row whose `seq` is at most `seq`.
    async fn last_up_to(&mut self, seq: i64) -> Result<Option<LogPosition>>;

    /// How long ago the first row after `seq` was committed, if there is one.
    async fn age_after(&mut self, seq: i64) -> Result<Option<Duration>>;

    /// Returns soon after there is a row after `seq`, and within about a second in any case.
    async fn wait(&mut self, seq: i64) -> Result<()>;
}
