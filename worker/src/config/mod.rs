//! The settings of each kind of resource, with every Secret reference resolved.

mod backfill;
mod database;
mod edits;
mod endpoint;
mod feed;
mod keywords;
mod pipeline;
mod reversal;
mod sink;
mod url;

pub use backfill::BackfillConfig;
pub use database::{Database, database_of};
pub use edits::SpecEdits;
pub use endpoint::{Certificates, Endpoint, Endpoints};
pub use feed::FeedConfig;
pub use pipeline::{POLL_INTERVAL, PipelineConfig, ResyncRequest};
pub use reversal::Reversal;
pub use sink::{KafkaConfig, ReceiverConfig, SinkConfig, WebhookConfig};
