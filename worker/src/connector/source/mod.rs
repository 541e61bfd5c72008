//! A database that a pipeline reads.

mod capture;
mod catalog;
mod log;
mod reader;
mod stream;

pub use capture::{Capture, Retention};
pub use catalog::{FilterEvaluator, SourceCatalog, SourceSequences, SourceSql};
pub use log::{Position, SourceLog};
pub use reader::{Snapshot, SourceReader};
pub use stream::{ChangeStream, StreamRequest, StreamedTable, TableUpdate, TableUpdates};

use crate::config::PipelineConfig;
use crate::model::{Encoding, Result};

/// One connection to a source, which plays every role and opens further connections.
pub trait Source:
    SourceCatalog + FilterEvaluator + SourceSql + SourceLog + Capture + SourceSequences + Sized
{
    type Stream: ChangeStream<Position = Self::Position>;
    type Reader: SourceReader<Position = Self::Position>;

    async fn connect(config: PipelineConfig<'_>) -> Result<Self>;

    /// Opens another connection to the same server, for work that must not hold up the stream.
    async fn open_another(&self) -> Result<Self>;

    async fn open_stream(&self, request: StreamRequest<'_, Self::Position>)
    -> Result<Self::Stream>;

    /// Opens a new connection to the same server that the stream reads.
    async fn open_reader(&self, encoding: Encoding) -> Result<Self::Reader>;
}
