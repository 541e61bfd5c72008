//! What the planner works from.

use foldhash::HashSet;
use penstock_crds::state::{Cursors, Fingerprints, TableCursor};
use penstock_crds::{Problem, Reason};

use super::resync::Policy;
use crate::config::PipelineConfig;
use crate::model::{Entry, TableId, Tables};

pub struct PlanInputs<'a, S, T> {
    pub config: PipelineConfig<'a>,
    pub source: &'a S,
    pub target: &'a T,
    /// The checkpoint in the target.
    pub stored: Option<&'a Cursors>,
    /// The state store's copy of the checkpoint. It shows whether the target has lost its own.
    pub remembered: Option<&'a Cursors>,
    pub purpose: Purpose<'a>,
    /// The tables to plan. `None` means all that the spec selects.
    pub only: Option<&'a HashSet<TableId>>,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Replicate {
        /// The problem that ended the last session, if a resync is to answer it.
        stopped_by: Option<&'a Problem>,
    },
    /// To see what the tables need while the stream is running. The stream reports their DDL.
    Reconcile { running: &'a Tables },
    /// To compare the rows, whoever wrote them.
    Verify,
    /// To print the DDL, whatever would keep the pipeline from streaming.
    Script,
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
            only: None,
        }
    }

    pub(super) fn capture_name(&self) -> Option<&'a str> {
        self.stored.map(|cursors| cursors.slot.as_str())
    }

    pub(super) fn is_verifying(&self) -> bool {
        matches!(self.purpose, Purpose::Verify)
    }

    /// Whether to look at the tables' defaults, indexes and constraints.
    pub(super) fn wants_objects(&self) -> bool {
        let is_audited = self.config.is_migration() && self.only.is_none();
        !self.is_verifying() && (self.config.creates_complete_tables() || is_audited)
    }

    /// The entry's cursor. A wildcard does not take over a target table that had another source table.
    pub(super) fn cursor(&self, entry: &Entry) -> Option<&'a TableCursor> {
        let cursor = self.stored?.tables.get(entry.id.cursor_key())?;
        let has_same_source = cursor.stamps.source == entry.id.source().to_string();
        (has_same_source || !entry.is_wildcard_match).then_some(cursor)
    }

    /// The definition that the entry's table was copied under, unless the entry's `resync` has a new value.
    pub(super) fn unacknowledged_definition(&self, entry: &Entry) -> Option<&'a Fingerprints> {
        let stored = &self.cursor(entry)?.stamps;
        let is_acknowledged = entry.spec.resync.is_some() && entry.spec.resync != stored.resync;
        (!is_acknowledged && stored.source == entry.id.source().to_string()).then_some(stored)
    }

    pub(super) fn stopped_by(&self) -> Option<&'a Problem> {
        match self.purpose {
            Purpose::Replicate { stopped_by } => stopped_by,
            Purpose::Reconcile { .. } | Purpose::Verify | Purpose::Script => None,
        }
    }

    pub(super) fn running_tables(&self) -> Option<&'a Tables> {
        match self.purpose {
            Purpose::Reconcile { running } => Some(running),
            Purpose::Replicate { .. } | Purpose::Verify | Purpose::Script => None,
        }
    }

    pub(super) fn policy(&self) -> Policy {
        let is_requested = self.config.resync.is_pending(self.stored, self.remembered);
        let allows = |reason| {
            matches!(self.purpose, Purpose::Verify | Purpose::Script)
                || is_requested
                || self.config.recovers_automatically(reason)
        };
        Policy {
            is_requested,
            on_schema_change: allows(Reason::SchemaChanged),
            on_position_lost: allows(Reason::PositionLost),
        }
    }
}
