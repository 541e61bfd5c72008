//! What the planner returns.

use std::collections::HashSet;

use penstock_crds::Problem;
use penstock_crds::state::{BuiltObject, CutoverStep, Fingerprints};

use super::link::Link;
use super::reshape::Reshape;
use super::sweep_cause::SweepCause;
use crate::connector::Findings;
use crate::model::objects::{Ddl, LeftOut};
use crate::model::{Alteration, Plan, Problems, Result, SourceTable, Table, TableId, TargetTable};
use crate::status::Skipped;

#[derive(Default)]
pub struct PipelinePlan {
    pub tables: Vec<PlannedTable>,
    pub skipped: Vec<Skipped>,
    /// The tables that cannot be replicated. Their problems are in `findings` too.
    pub failing: Vec<FailingTable>,
    pub findings: Findings,
    /// Why the stream has to start from a new position, if it has to and the spec allows it.
    pub lost_position: Option<Problem>,
    /// The schema for the control tables, if the target has none yet.
    pub control_schema: String,
    /// Where the source's log ended before its catalog was read.
    pub taken_at: String,
    pub is_resync_requested: bool,
}

pub struct FailingTable {
    pub id: TableId,
    pub problems: Problems,
}

pub struct PlannedTable {
    pub plan: Plan,
    /// `None` while the target table does not exist.
    pub target: Option<TargetTable>,
    pub fingerprints: Fingerprints,
    /// The initial copy or resync that has to begin. `None` if the table goes on from its cursor.
    pub sweep: Option<PlannedSweep>,
    /// The schema change that the table follows without a sweep.
    pub reshape: Option<Reshape>,
    /// Whether it is a history that may have missed changes.
    pub has_gap: bool,
    pub link: Link,
    /// The cursor's next [`target_rows`](penstock_crds::state::TableCursor::target_rows).
    pub target_rows: i64,
    /// Whether its entry has `existingRows: Replace`.
    pub replaces_rows: bool,
    pub objects: ObjectPlan,
}

/// What becomes of a table's indexes, constraints and other objects.
#[derive(Default)]
pub struct ObjectPlan {
    /// For a script: a statement that has to run first, and those that create the table.
    pub prelude: Option<String>,
    pub create: Vec<String>,
    /// What the table's creation or its alterations add and remove.
    pub added: Vec<BuiltObject>,
    pub removed: Vec<BuiltObject>,
    /// These are on record, but neither database has them.
    pub forgotten: Vec<BuiltObject>,
    /// These are built once the table is synced.
    pub pending: Vec<Ddl>,
    pub needs_analysis: bool,
    /// Only a plan of every table has all the foreign keys.
    pub at_cutover: Vec<CutoverStep>,
    /// These have a translation, but the pipeline does not add them.
    pub lacking: Vec<Ddl>,
    pub left_out: Vec<LeftOut>,
}

impl ObjectPlan {
    pub fn needs_build(&self) -> bool {
        !self.pending.is_empty() || !self.forgotten.is_empty() || self.needs_analysis
    }
}

pub struct PlannedSweep {
    pub cause: SweepCause,
    pub target_has_rows: bool,
    /// Whether the source's own DDL calls for it, so that it may delete any share of the rows.
    pub follows_source: bool,
    /// The source's data file, if the target has no rows and the file is not in the order of the key.
    pub scattered_file: Option<u32>,
}

impl PlannedSweep {
    pub fn new(cause: SweepCause, target_has_rows: bool) -> Self {
        Self {
            follows_source: cause.follows_source(),
            cause,
            target_has_rows,
            scattered_file: None,
        }
    }
}

impl PipelinePlan {
    pub fn plans(&self) -> Vec<&Plan> {
        self.tables.iter().map(|table| &table.plan).collect()
    }

    pub fn source_tables(&self) -> Vec<&SourceTable> {
        self.tables.iter().map(|table| &*table.plan.source).collect()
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

    /// Takes the problems of some failing tables out of the findings, and returns each such table with
    /// its first problem.
    pub fn excuse(
        &mut self,
        is_excused: impl Fn(&TableId, &Problem) -> bool,
    ) -> Vec<(TableId, Problem)> {
        let (excused, others): (Vec<_>, Vec<_>) = self
            .failing
            .iter()
            .partition(|table| table.problems.iter().all(|problem| is_excused(&table.id, problem)));
        let has = |tables: &[&FailingTable], problem: &Problem| {
            tables.iter().flat_map(|table| table.problems.iter()).any(|own| own == problem)
        };
        self.findings.problems.retain(|problem| !has(&excused, problem) || has(&others, problem));
        excused.iter().map(|table| (table.id.clone(), table.problems.first())).collect()
    }

    /// Turns a planned table into a failing one.
    pub fn fail(&mut self, id: &TableId, problem: Problem) {
        self.tables.retain(|table| table.id() != id);
        self.add_failing(id.clone(), problem.into());
    }

    pub(super) fn add_failing(&mut self, id: TableId, problems: Problems) {
        for problem in problems.iter() {
            if !self.findings.problems.contains(problem) {
                self.findings.problems.push(problem.clone());
            }
        }
        self.failing.push(FailingTable { id, problems });
    }
}

impl PlannedTable {
    pub fn id(&self) -> &TableId {
        &self.plan.id
    }

    /// Whether the pipeline has created the target table, or is going to.
    pub fn is_own(&self) -> bool {
        self.target.is_none() || self.plan.created()
    }

    pub fn is_captured(&self) -> bool {
        self.plan.source.capture.is_some()
    }

    pub fn alterations(&self) -> &[Alteration] {
        self.target.as_ref().map_or(&[], |target| &target.alterations)
    }

    pub fn pending_key(&self) -> Option<&Alteration> {
        self.target.as_ref()?.pending_key.as_ref()
    }

    /// Whether `running` can still be decoded and written as it is.
    pub fn can_go_on_as(&self, running: &Table) -> bool {
        let is_written_alike =
            self.target.as_ref().is_some_and(|target| target.is_written_like(&running.target));
        if self.sweep.is_some() || self.reshape.is_some() || self.has_gap || !is_written_alike {
            return false;
        }
        // A mirror whose source table changed has a sweep or a reshape. A history is compared here.
        let (old, new) = (&running.plan, &self.plan);
        let parts = |plan: &Plan| {
            Vec::from_iter(
                plan.source
                    .parts
                    .iter()
                    .map(|part| (part.id, part.link.clone(), part.logged.clone())),
            )
        };
        let is_recorded_alike = (&old.mode, &old.filter, &old.settings, old.on_invalid, old.width)
            == (&new.mode, &new.filter, &new.settings, new.on_invalid, new.width);
        if old.takes_new_columns != new.takes_new_columns {
            return false;
        }
        !new.is_history()
            || (is_recorded_alike
                && old.carried == new.carried
                && parts(old) == parts(new)
                && old.source.cascades == new.source.cascades)
    }

    /// Returns the plan and its target table, or `None` while that has yet to be created or altered.
    pub fn ready(&self) -> Option<(Plan, TargetTable)> {
        let target = self.target.as_ref()?;
        target.alterations.is_empty().then(|| (self.plan.clone(), target.clone()))
    }
}
