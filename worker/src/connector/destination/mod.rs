//! The target: the database that a pipeline writes.

mod catalog;
mod changelog;
mod checkpoint;
mod objects;
mod reader;
mod schema;
mod views;
mod writer;

pub use catalog::TargetCatalog;
pub use changelog::{ChangeLogStore, LogRequest};
pub use checkpoint::{Checkpoint, CheckpointStore, CheckpointUpdate, Claim, Durability};
pub use objects::{DdlSession, ObjectBuilder};
pub use reader::TargetReader;
pub use schema::{Counter, FreeSequence, SchemaWriter, SequenceWriter};
pub use views::{ViewDifference, ViewOutline, ViewRequest, ViewStore};
pub use writer::{Evicted, Expect, Expired, TargetWriter, Transaction};

use crate::config::PipelineConfig;
use crate::model::Result;

/// One connection to a target, which plays every role and opens further connections.
pub trait Target:
    TargetCatalog
    + CheckpointStore
    + ChangeLogStore
    + SchemaWriter
    + ObjectBuilder
    + SequenceWriter
    + Sized
{
    type Writer: TargetWriter;
    type Reader: TargetReader;
    type Views<'a>: ViewStore
    where
        Self: 'a;

    async fn connect(config: PipelineConfig<'_>) -> Result<Self>;

    /// Opens another connection to the same server, for work that must not hold up the heartbeat.
    async fn open_another(&self) -> Result<Self>;

    /// Opens a new connection. A writer without a fence is for a dry run, and cannot commit.
    async fn open_writer(&self, fence: Option<&Self::Fence>) -> Result<Self::Writer>;

    /// Opens a new connection that only reads.
    async fn open_reader(&self) -> Result<Self::Reader>;

    /// Returns `None` if this kind of database cannot have views. The views that are built through the result
    /// are maintained by this connection's writers. Without a fence, nothing can be built.
    fn views<'a>(&'a self, _fence: Option<&'a Self::Fence>) -> Option<Self::Views<'a>> {
        None
    }
}
