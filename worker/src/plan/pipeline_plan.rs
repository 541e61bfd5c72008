//! What the planner returns.

use std::collections::HashSet;

use penstock_crds::Problem;
use penstock_crds::state::Fingerprints;

use super::link::Link;
use super::sweep_cause::SweepCause;
use crate::connector::Findings;
use crate::model::{Name, Plan, Problems, Result, SourceTable, TableId, TargetTable};
use crate::status::Skipped;

#[derive(Default)]
pub struct PipelinePlan {
    pub tables: Vec<PlannedTable>,
    pub skipped: Vec<Skipped>,
    /// The source tables that the problems in `findings` are about.
    pub failing: Vec<Name>,
    pub findings: Findings,
    /// Why the stream has to start from a new position, if it has to and the spec allows it.
    pub lost_position: Option<Problem>,
    /// The schema for the control tables, if the target has none yet.
    pub control_schema: String,
    /// Where the source's log ended before its catalog was read.
    pub taken_at: String,
    pub is_resync_requested: bool,
}

pub struct PlannedTable {
    pub plan: Plan,
    /// `None` while the target table does not exist.
    pub target: Option<TargetTable>,
    pub fingerprints: Fingerprints,
    /// The initial copy or resync that has to begin. `None` if the table goes on from its cursor.
    pub sweep: Option<PlannedSweep>,
    /// Whether it is a history that may have missed changes.
    pub has_gap: bool,
    pub link: Link,
    /// The cursor's next [`target_rows`](penstock_crds::state::TableCursor::target_rows).
    pub target_rows: i64,
    /// Whether its entry has `existingRows: Replace`.
    pub replaces_rows: bool,
}

pub struct PlannedSweep {
    pub cause: SweepCause,
    pub target_has_rows: bool,
}

impl PipelinePlan {
    pub fn plans(&self) -> Vec<&Plan> {
        self.tables.iter().map(|table| &table.plan).collect()
    }

    pub fn source_tables(&self) -> Vec<&SourceTable> {
        self.tables.iter().map(|table| &table.plan.source).collect()
    }

    /// Returns one plan for each target table that has to be created. Histories may share a table.
    pub fn missing_targets(&self) -> Vec<&Plan> {
        let mut seen = HashSet::new();
        let missing = self.tables.iter().filter(|table| table.target.is_none());
        missing.map(|table| &table.plan).filter(|plan| seen.insert(&plan.target)).collect()
    }

    /// Fails with the first problem, if there is any, and logs the others.
    pub fn require_no_problems(self) -> Result<Self> {
        let Some((first, others)) = self.findings.problems.split_first() else { return Ok(self) };
        for problem in others {
            tracing::error!("{problem}");
        }
        Err(first.clone())
    }

    pub(super) fn add_failing(&mut self, table: Name, problems: Problems) {
        self.failing.push(table);
        for problem in problems {
            if !self.findings.problems.contains(&problem) {
                self.findings.problems.push(problem);
            }
        }
    }
}

impl PlannedTable {
    pub fn id(&self) -> &TableId {
        &self.plan.id
    }

    /// Returns the plan and its target table, or `None` while that has yet to be created or altered.
    pub fn ready(&self) -> Option<(Plan, TargetTable)> {
        let target = self.target.as_ref()?;
        target.alterations.is_empty().then(|| (self.plan.clone(), target.clone()))
    }
}
