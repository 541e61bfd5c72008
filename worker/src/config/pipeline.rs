//! Everything that the engine is told about the pipeline that it runs.

use std::cell::Cell;
use std::time::Duration;

use penstock_crds::state::Cursors;
use penstock_crds::{OnPositionLost, OnSchemaChange, PipelineSpec, Reason};

use super::Endpoints;

/// The longest wait between two catalog polls, or between two checkpoints of an idle stream.
pub const POLL_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct PipelineConfig<'a> {
    /// Names the pipeline's checkpoint in the target.
    pub id: &'a str,
    pub spec: &'a PipelineSpec,
    pub endpoints: &'a Endpoints,
    pub resync: &'a ResyncRequest,
}

impl PipelineConfig<'_> {
    /// Whether the spec lets the worker recover from this problem with a resync, instead of stalling.
    pub fn recovers_automatically(&self, reason: Reason) -> bool {
        match reason {
            Reason::SchemaChanged => self.spec.on_schema_change != Some(OnSchemaChange::Stall),
            Reason::PositionLost | Reason::PublicationChanged => {
                self.spec.on_position_lost == Some(OnPositionLost::Resync)
            }
            _ => false,
        }
    }

    pub fn wants_cutover(&self) -> bool {
        self.spec.cutover == Some(true)
    }
}

/// The two ways in which a user asks for a resync of every table.
#[derive(Default)]
pub struct ResyncRequest {
    /// The resync annotation. Each new value asks for one resync.
    pub token: Option<String>,
    /// The `--resync` flag. It is cleared once the checkpoint has recorded the resync.
    pub now: Cell<bool>,
}

impl ResyncRequest {
    /// A token counts as handled if either copy of the checkpoint has it. A restored target may have
    /// forgotten a token that the state store remembers, and the other way round.
    pub fn is_pending(&self, in_target: Option<&Cursors>, in_state: Option<&Cursors>) -> bool {
        let mut copies = [in_target, in_state].into_iter().flatten();
        let is_handled = copies.any(|cursors| cursors.resync == self.token);
        self.now.get() || (self.token.is_some() && !is_handled)
    }
}
