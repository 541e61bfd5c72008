//! What the engine needs from a database, as one trait for each role.
//!
//! The `postgres` and `mysql` folders implement these traits, and so does the simulation. The
//! comments here are the contract.

mod backfill;
mod database;
mod destination;
mod durable;
mod engine;
mod history;
mod rows;
mod source;

pub use backfill::Backfiller;
pub use database::{Database, Findings};
pub use destination::{
    ChangeLogStore, Checkpoint, CheckpointStore, CheckpointUpdate, Claim, Counter, DdlSession,
    Durability, Evicted, Expect, Expired, FreeSequence, LogRequest, ObjectBuilder, SchemaWriter,
    SequenceWriter, Target, TargetCatalog, TargetReader, TargetWriter, Transaction, ViewDifference,
    ViewOutline, ViewRequest, ViewStore,
};
pub use durable::{DurablePosition, DurableReceiver};
pub use engine::Engine;
pub use history::HistoryReader;
pub use rows::{Rows, next_piece};
pub use source::{
    Capture, ChangeStream, FilterEvaluator, Position, Retention, Snapshot, Source, SourceCatalog,
    SourceLog, SourceReader, SourceSequences, SourceSql, StreamRequest, StreamedTable, TableUpdate,
    TableUpdates,
};
