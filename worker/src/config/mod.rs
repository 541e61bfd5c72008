//! A pipeline's settings, with every Secret reference resolved.

mod edits;
mod endpoint;
mod keywords;
mod pipeline;
mod reversal;
mod url;

pub use edits::SpecEdits;
pub use endpoint::{Endpoint, Endpoints};
pub use keywords::has_keyword_syntax;
pub use pipeline::{POLL_INTERVAL, PipelineConfig, ResyncRequest};
pub use reversal::Reversal;
