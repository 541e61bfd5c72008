//! Everything that the engine is told about the pipeline that it runs.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use penstock_crds::state::Cursors;
use penstock_crds::{
    CreateTables, OnPositionLost, OnSchemaChange, OnTableError, PipelineSpec, Reason,
};

use super::{Endpoints, SpecEdits};

/// The longest wait between two catalog polls, or between two checkpoints of an idle stream.
pub const POLL_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct PipelineConfig<'a> {
    /// Names the pipeline's checkpoint in the target.
    pub id: &'a str,
    pub spec: &'a PipelineSpec,
    pub endpoints: &'a Endpoints,
    pub resync: &'a ResyncRequest,
    /// What has become of `spec` since.
    pub edits: &'a SpecEdits,
    /// Whether this is the [`Reversal`](super::Reversal) of the user's pipeline.
    pub is_reverse: bool,
}

impl PipelineConfig<'_> {
    pub fn latest_spec(&self) -> Rc<PipelineSpec> {
        self.edits.latest().map_or_else(|| self.spec.clone().into(), |edit| edit.spec)
    }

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

    /// Whether a problem with one table stops only that table. A stall that the spec asks for, or one
    /// that calls the whole stream into question, stops the pipeline in any case.
    pub fn suspends_table(&self, reason: Reason) -> bool {
        use Reason::{PositionLost, PublicationChanged, ReplicationLoop, SchemaChanged};
        self.spec.on_table_error == Some(OnTableError::SuspendTable)
            && !reason.is_transient()
            && !matches!(
                reason,
                SchemaChanged | PublicationChanged | PositionLost | ReplicationLoop
            )
    }

    pub fn wants_cutover(&self) -> bool {
        self.spec.cutover == Some(true)
    }

    pub fn wants_reverse(&self) -> bool {
        self.spec.reverse == Some(true)
    }

    pub fn creates_complete_tables(&self) -> bool {
        self.spec.create_tables == Some(CreateTables::Complete)
    }

    /// Whether the application is going to move to the target, and so needs more than its rows.
    pub fn is_migration(&self) -> bool {
        (self.spec.cutover.is_some() || self.wants_reverse()) && !self.is_reverse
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
