//! Penstock's four resources, and the documents that the operator and its workers exchange.

mod assignment;
mod backfill;
mod changelog;
mod connection;
mod feed;
mod format;
mod health;
mod pipeline;
mod problem;
mod reason;
mod receiver;
mod sink;
pub mod state;
mod status;
mod table;
mod view;
mod worker;

pub use assignment::{Assignment, BackfillAssignment, FeedAssignment, SinkAssignment};
pub use backfill::{Backfill, BackfillSpec, BackfillStatus};
pub use changelog::ChangelogSpec;
pub use connection::{Connection, SecretKeyRef, SecretRef, SourceSpec, TargetSpec, TlsSpec};
pub use feed::{AuthSpec, Feed, FeedSpec, FeedStatus, RequiresSpec, ShapeSpec};
pub use format::{Document, FormatError};
pub use health::HealthSpec;
pub use pipeline::{
    CopySpec, CreateTables, DeletionPolicy, OnPositionLost, OnSchemaChange, OnTableError, Pipeline,
    PipelineSpec, TypeRule,
};
pub use problem::{Problem, Side, Sql};
pub use reason::Reason;
pub use receiver::{HeaderSpec, KafkaSpec, SaslMechanism, SaslSpec, WebhookSpec};
pub use sink::{Sink, SinkSpec, SinkStatus, StartFrom};
pub use status::{PipelineStatus, SkippedTable, TablePhase, TableStatus, Warning};
pub use table::{
    ColumnSpec, ExistingRows, HistoryAction, HistorySpec, Mask, OnInvalid, ReferenceSpec,
    ScopeSpec, TableSpec, WindowSpec,
};
pub use view::{Refresh, ViewMode, ViewPhase, ViewSpec, ViewStatus};
pub use worker::{Resources, WorkerSpec};
