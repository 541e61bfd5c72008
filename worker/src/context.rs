//! What the tasks of a running pipeline share.
//!
//! The tasks all run on one thread, so they share state through `Cell`s and `RefCell`s.

use crate::checkpoint::{Checkpointer, cursor};
use crate::config::PipelineConfig;
use crate::connector::{Source, Target};
use crate::model::{Encoding, Result, Table, Tables};
use crate::status::StatusReporter;

pub struct Context<'a, S: Source, T: Target> {
    pub config: PipelineConfig<'a>,
    pub source: &'a S,
    pub target: &'a T,
    pub fence: &'a T::Fence,
    pub status: &'a StatusReporter,
    pub tables: Tables,
    pub checkpointer: Checkpointer<S::Position>,
    /// The tables were planned from a catalog at least this new.
    pub planned_at: S::Position,
}

impl<S: Source, T: Target> Context<'_, S, T> {
    pub async fn open_lane(&self) -> Result<Lane<S, T>> {
        Lane::open(self.source, self.target, Some(self.fence), self.tables.encoding()).await
    }

    /// Whether the target table may have old rows that the stream knows nothing about.
    pub fn may_be_stale(&self, table: &Table) -> bool {
        cursor::may_be_stale(&self.checkpointer.cursor(table.id()))
    }
}

/// A connection to each database. The stream has one lane, and a copy has several.
pub struct Lane<S: Source, T: Target> {
    pub reader: S::Reader,
    pub writer: T::Writer,
}

impl<S: Source, T: Target> Lane<S, T> {
    /// A lane without a fence is for a dry run, and cannot commit.
    pub async fn open(
        source: &S,
        target: &T,
        fence: Option<&T::Fence>,
        encoding: Encoding,
    ) -> Result<Self> {
        let (reader, writer) =
            tokio::try_join!(source.open_reader(encoding), target.open_writer(fence))?;
        Ok(Self { reader, writer })
    }
}
