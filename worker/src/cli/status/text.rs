//! What the two text views of `status` share.

use std::io::Write;

use indicatif::HumanBytes;
use penstock_crds::{Pipeline, PipelineStatus};
use tabwriter::TabWriter;

/// Returns the Pipeline's status, unless that status describes an earlier version of the spec.
pub fn current_status(pipeline: &Pipeline) -> Option<&PipelineStatus> {
    let status = pipeline.status.as_ref()?;
    let is_current = Some(status.observed_generation) == pipeline.metadata.generation;
    is_current.then_some(status)
}

pub fn format_seconds(count: i64) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(count))
}

pub fn format_bytes(count: i64) -> String {
    HumanBytes(count as u64).to_string()
}

/// Joins lines of tab-separated cells, and pads the cells so that they form columns.
pub fn align_columns(lines: &[String]) -> String {
    let mut writer = TabWriter::new(Vec::new()).padding(3);
    for line in lines {
        writeln!(writer, "{line}").expect("writing to a vector cannot fail");
    }
    let bytes = writer.into_inner().expect("writing to a vector cannot fail");
    String::from_utf8_lossy(&bytes).trim_end().into()
}
