//! A pipeline's settings, with every Secret reference resolved.

mod endpoint;
mod pipeline;
mod url;

pub use endpoint::{Endpoint, Endpoints};
pub use pipeline::{POLL_INTERVAL, PipelineConfig, ResyncRequest};
