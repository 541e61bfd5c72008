//! The `Pipeline` resource, and the documents that the operator and its workers exchange.

mod assignment;
mod format;
mod pipeline;
mod reason;
pub mod state;
mod status;

pub use assignment::Assignment;
pub use format::{Document, FormatError};
pub use pipeline::{
    ColumnSpec, Connection, CopySpec, ExistingRows, OnInvalid, OnPositionLost, OnSchemaChange,
    Pipeline, PipelineSpec, SecretKeyRef, SecretRef, SourceSpec, TableSpec, TargetSpec, TlsSpec,
};
pub use reason::{Problem, Reason};
pub use status::{PipelineStatus, SkippedTable, TablePhase, TableStatus};
