//! The settings of a pipeline or a Feed, with every Secret reference resolved.

mod edits;
mod endpoint;
mod feed;
mod keywords;
mod pipeline;
mod reversal;
mod url;

pub use edits::SpecEdits;
pub use endpoint::{Endpoint, Endpoints};
pub use feed::FeedConfig;
pub use keywords::has_keyword_syntax;
pub use pipeline::{POLL_INTERVAL, PipelineConfig, ResyncRequest};
pub use reversal::Reversal;
