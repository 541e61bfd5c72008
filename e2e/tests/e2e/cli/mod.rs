//! The command line's input and output: manifests, URLs, progress and `status`.

mod manifests_and_urls;
mod progress;
mod status;
