//! The change log: a target table that lists what each commit has done to the mirrors and the views.

use std::time::Duration;

use penstock_crds::Reason;

use super::checkpoint::CheckpointStore;
use crate::model::{Name, Pattern, Result};

pub struct LogRequest {
    pub table: Name,
    /// `None` stands for all.
    pub tables: Option<Vec<Pattern>>,
    pub retention: Duration,
}

impl LogRequest {
    pub fn lists(&self, table: &Name) -> bool {
        self.tables
            .as_ref()
            .is_none_or(|tables| tables.iter().any(|pattern| pattern.matches(table)))
    }
}

/// The defaults are those of a target that cannot have a change log.
pub trait ChangeLogStore: CheckpointStore {
    /// Fails if the log could not be kept. Returns whether its table exists.
    async fn check_log(&self, request: &LogRequest) -> Result<bool> {
        Err(Reason::Unsupported
            .at(format!("change log {}", request.table.name), "a change log needs a PostgreSQL target")
            .fix("Remove spec.changelog, or replicate to PostgreSQL. The source may be any database."))
    }

    /// Has every commit from now on append to the log. Any other log of the pipeline ends, and its readers are told.
    /// The request has passed [`Self::check_log`].
    async fn open_log(&self, _fence: &Self::Fence, _request: Option<LogRequest>) -> Result<()> {
        Ok(())
    }

    /// Tells the log's readers how far it is behind the source, and deletes some expired rows. Returns whether
    /// more have expired.
    async fn tend_log(&self, _lag: Duration) -> Result<bool> {
        Ok(false)
    }
}
