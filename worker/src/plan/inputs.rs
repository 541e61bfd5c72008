//! What the planner works from.

use penstock_crds::state::{Cursors, TableCursor};
use penstock_crds::{Problem, Reason};

use super::resync::Policy;
use crate::config::PipelineConfig;
use crate::model::{Entry, Fault, Name};

pub struct PlanInputs<'a, S, T> {
    pub config: PipelineConfig<'a>,
    pub source: &'a S,
    pub target: &'a T,
    /// The checkpoint in the target.
    pub stored: Option<&'a Cursors>,
    /// The state store's copy of the checkpoint. It shows whether the target has lost its own.
    pub remembered: Option<&'a Cursors>,
    pub purpose: Purpose<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose<'a> {
    Replicate {
        /// The fault that ended the last session, if a resync is to answer it.
        stopped_by: Option<&'a Fault>,
    },
    /// To compare the rows, whoever wrote them.
    Verify,
}

impl<'a, S, T> PlanInputs<'a, S, T> {
    /// The inputs of a worker that has fenced the target, and so knows the checkpoint for certain.
    pub fn while_running(
        config: PipelineConfig<'a>,
        source: &'a S,
        target: &'a T,
        cursors: &'a Cursors,
    ) -> Self {
        Self {
            config,
            source,
            target,
            stored: Some(cursors),
            remembered: Some(cursors),
            purpose: Purpose::Replicate { stopped_by: None },
        }
    }

    pub(super) fn capture_name(&self) -> Option<&'a str> {
        self.stored.map(|cursors| cursors.slot.as_str())
    }

    pub(super) fn is_verifying(&self) -> bool {
        self.purpose == Purpose::Verify
    }

    /// The entry's cursor. A wildcard does not take over a target table that had another source table.
    pub(super) fn cursor(&self, entry: &Entry) -> Option<&'a TableCursor> {
        let cursor = self.stored?.tables.get(entry.id.cursor_key())?;
        let has_same_source = cursor.stamps.source == entry.id.source().to_string();
        (has_same_source || !entry.is_wildcard_match).then_some(cursor)
    }

    pub(super) fn stopped_by(&self) -> Option<&'a Fault> {
        match self.purpose {
            Purpose::Replicate { stopped_by } => stopped_by,
            Purpose::Verify => None,
        }
    }

    /// The problem that ended the last session, if it was with this source table. It concerns every
    /// target table that the source table is replicated to.
    pub(super) fn stream_problem(&self, source_table: &Name) -> Option<&'a Problem> {
        let fault = self.stopped_by()?;
        (fault.table.as_ref()?.source() == source_table).then_some(&fault.problem)
    }

    pub(super) fn policy(&self) -> Policy {
        let is_requested = self.config.resync.is_pending(self.stored, self.remembered);
        let allows = |reason| {
            self.is_verifying() || is_requested || self.config.recovers_automatically(reason)
        };
        Policy {
            is_requested,
            on_schema_change: allows(Reason::SchemaChanged),
            on_position_lost: allows(Reason::PositionLost),
        }
    }
}
