//! Holds the spec against both catalogs and the record, changing nothing.
//!
//! `check`, `verify`, the start of a session and the catalog poll all take the same survey, so they
//! cannot disagree about what is wrong, or about which tables have to be swept.

mod due;
mod gap;
mod loss;

use std::collections::HashSet;

use penstock_crds::state::{Cursors, Stamps, Sweep, TableCursor};
use penstock_crds::{ExistingRows, Problem, Reason};

use super::loops::{self, Link};
use super::selection::{self, Selection, Selector, is_newcomer};
use super::{Findings, Job, Source, Target};
use crate::model::{
    Checked, Entry, Mirror, Name, Plan, Problems, Renames, Result, Side, SourceTable, TargetTable,
};

#[derive(Default)]
pub struct Survey {
    pub tables: Vec<Surveyed>,
    pub skipped: Vec<Skipped>,
    /// The source tables that the problems in `findings` are about.
    pub failing: Vec<Name>,
    pub findings: Findings,
    /// Why the stream has to start from a new position, if it has and may.
    pub lost: Option<Problem>,
    /// The schema for the pipeline's record, if it has none yet.
    pub home: String,
    /// Where the source's log ended before its catalog was read.
    pub taken_at: String,
    pub is_resync: bool,
}

/// A table that a wildcard matches, and that cannot be replicated.
#[derive(Clone)]
pub struct Skipped {
    pub table: Name,
    pub problems: Problems,
}

impl Skipped {
    /// Whether the target cannot take it. Any other cause is a property of the source's table.
    pub fn is_refused_by_target(&self) -> bool {
        use Reason::{ReplicationLoop, TargetConflict, TargetIncompatible, TargetNotEmpty};
        self.problems.iter().any(|problem| {
            matches!(
                problem.reason,
                ReplicationLoop | TargetConflict | TargetIncompatible | TargetNotEmpty
            ) || problem.sql.as_ref().is_some_and(|sql| sql.side == Side::Target)
        })
    }
}

pub struct Surveyed {
    pub plan: Plan,
    /// `None` while the table does not exist.
    pub target: Option<TargetTable>,
    pub stamps: Stamps,
    /// `None` if it goes on from its cursor.
    pub due: Option<Due>,
    /// Whether it is a history that may have missed changes.
    pub gap: bool,
    pub link: Link,
    /// As in [`TableCursor::target_rows`].
    pub target_rows: i64,
    pub replaces_rows: bool,
}

pub struct Due {
    /// Completes "it is swept because".
    pub cause: String,
    pub has_rows: bool,
}

pub struct Surveyor<'a, S, T> {
    pub job: Job<'a>,
    pub source: &'a S,
    pub target: &'a T,
    /// The target's record, and the state's copy of it.
    pub recorded: Option<&'a Cursors>,
    pub remembered: Option<&'a Cursors>,
    pub purpose: Purpose<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose<'a> {
    /// To sweep what has to be, and a table that the stream stopped at.
    Replicate { stopped_at: Option<&'a Problem> },
    /// To compare the rows, whoever wrote them.
    Verify,
}

type Planned<'a> = Vec<(Entry<'a>, Plan)>;

impl<'a, S: Source, T: Target> Surveyor<'a, S, T> {
    #[tracing::instrument(level = "debug", skip_all, err(level = "debug"))]
    pub async fn survey(&self) -> Result<Survey> {
        let Self { job, source, target, recorded, .. } = *self;
        let slot = recorded.map(|cursors| cursors.slot.as_str());
        let (findings, gap, head, of_target) =
            tokio::join!(biased; source.inspect(slot), self.gap(), source.head(), target.inspect());
        let mut survey =
            Survey { findings: findings?, is_resync: self.is_resync(), ..Survey::default() };
        let (gap, of_target) = (gap?, of_target?);
        survey.findings.warnings.extend(of_target.warnings);
        if self.purpose != Purpose::Verify {
            survey.findings.problems.extend(of_target.problems);
        }
        if survey
            .findings
            .problems
            .iter()
            .all(|problem| problem.reason != Reason::SourceMisconfigured)
        {
            survey.taken_at = head?.to_string();
        }
        if self.may_mend(Reason::PositionLost) {
            let tampered = survey
                .findings
                .problems
                .extract_if(.., |p| p.reason == Reason::PublicationChanged)
                .last();
            survey.lost = gap.clone().or(tampered).or(self.forgotten());
        } else {
            survey.findings.problems.extend(gap.clone());
        }

        let schema = job.spec.target.schema.as_deref().or(target.default_schema(S::DIALECT));
        let selector = Selector::parse(job.spec, source, &mut survey.findings.problems);
        let Selection { mut entries, warnings } =
            selector.select(source, schema, &mut survey.findings.problems).await?;
        survey.findings.warnings.extend(warnings);
        let home = schema.or(entries.first().map(|entry| entry.target.schema.as_str()));
        survey.home = home.unwrap_or(source.default_schema()).into();
        let server = (source.identity() == target.identity(), source.folds_names());
        for (entry, problem) in selection::take_conflicts(&mut entries, server, recorded) {
            self.keep(&mut survey, &entry, Err::<(), _>(problem))?;
        }

        let planned = self.plan(&mut survey, entries).await?;
        let planned = self.skip_lookalikes(&mut survey, planned)?;
        let mut planned = self.trace(&mut survey, planned, gap.is_none()).await?;
        let sources = Vec::from_iter(planned.iter().map(|(entry, _)| entry.source.clone()));
        let sources = Vec::from_iter(&sources);
        let (described, announced) = tokio::try_join!(biased;
            self.describe_targets(&mut planned, &survey.home),
            source.links(&sources),
        )?;
        for ((entry, plan), table) in planned.into_iter().zip(described) {
            let link = loops::link((source, target), &plan, self.cursor(&entry), &announced);
            let surveyed = self.assess(&entry, plan, table, link, survey.lost.as_ref()).await;
            let kept = self.keep(&mut survey, &entry, surveyed)?;
            survey.tables.extend(kept);
        }

        if survey.tables.is_empty() && recorded.is_none() {
            // With nothing to go on with, the spec is the likelier fault.
            for Skipped { table, problems } in std::mem::take(&mut survey.skipped) {
                survey.fail(table, problems);
            }
        }
        // It comes last, because a missing privilege can hide a record too.
        survey.findings.problems.extend(self.forgotten().filter(|_| survey.lost.is_none()));
        Ok(survey)
    }

    /// Decides what a planned table needs, unless anything on either side stands in its way.
    async fn assess(
        &self,
        entry: &Entry<'_>,
        plan: Plan,
        target: Checked<Option<TargetTable>>,
        link: Link,
        lost: Option<&Problem>,
    ) -> Checked<Surveyed> {
        let mut problems = plan.source.obstacles.clone();
        if self.purpose != Purpose::Verify {
            problems.note(link.check(&plan));
        }
        let target = problems.note(target).flatten();
        problems.or(())?;

        let mut table = Surveyed {
            stamps: plan.stamps(entry, target.as_ref()),
            replaces_rows: entry.spec.existing_rows == Some(ExistingRows::Replace),
            plan,
            target,
            link,
            due: None,
            gap: false,
            target_rows: 0,
        };
        if table.plan.history.is_some() {
            (table.due, table.gap) = self.history_due(entry, &table, lost.is_some()).await?;
            return Ok(table);
        }
        table.due = self.due(entry, &table, lost).await?;
        if let (None, Some(cursor), Purpose::Replicate { .. }) =
            (&table.due, self.cursor(entry), self.purpose)
        {
            (table.due, table.target_rows) = self.loss(cursor, &table).await?;
        }
        Ok(table)
    }

    async fn plan(&self, survey: &mut Survey, entries: Vec<Entry<'a>>) -> Result<Planned<'a>> {
        let names = Vec::from_iter(entries.iter().map(|entry| &entry.source));
        let tables = self.describe(&names).await?;
        let mut planned = Vec::new();
        for (entry, table) in entries.into_iter().zip(tables) {
            let plan = match table {
                Ok(table) => self.plan_table(&entry, table).await,
                Err(problem) => Err(problem.into()),
            };
            planned.extend(self.keep(survey, &entry, plan)?.map(|plan| (entry, plan)));
        }
        Ok(planned)
    }

    /// A table with obstacles is planned all the same, so that its target's problems are found too.
    async fn plan_table(&self, entry: &Entry<'_>, table: SourceTable) -> Checked<Plan> {
        let (mut problems, mut filter) = (table.obstacles.clone(), None);
        let is_readable = table.obstacles.iter().next().is_none();
        if let Some(text) = entry.spec.filter.as_ref().filter(|_| is_readable) {
            filter = problems.note(self.source.vet_filter(&table, text).await);
        }
        let mask_key = self.job.endpoints.mask_key.as_ref();
        match problems.note(Plan::new(entry, table, filter, mask_key, S::text_type)) {
            Some(plan) if !is_readable => Ok(plan),
            Some(plan) => problems.or(plan),
            None => Err(problems),
        }
    }

    /// A catalog takes several queries to read, and DDL between two of them looks like a fault. So
    /// a fault counts only if it is found twice.
    async fn describe(&self, names: &[&Name]) -> Result<Vec<Result<SourceTable>>> {
        let slot = self.recorded.map(|cursors| &*cursors.slot);
        let tables = self.source.describe(names, slot).await?;
        let fault = |table: &Result<SourceTable>| match table {
            Ok(table) => table.obstacles.iter().next().cloned(),
            Err(problem) => Some(problem.clone()),
        };
        let faulty =
            names.iter().zip(&tables).filter_map(|(name, table)| Some((*name, fault(table)?)));
        let (names, faults): (Vec<&Name>, Vec<Problem>) = faulty.unzip();
        if !names.is_empty()
            && !self.source.describe(&names, slot).await?.iter().filter_map(fault).eq(faults)
        {
            return Err(
                Reason::CatalogChanged.at("a table", "it changed while it was being checked")
            );
        }
        Ok(tables)
    }

    fn skip_lookalikes(&self, survey: &mut Survey, planned: Planned<'a>) -> Result<Planned<'a>> {
        let named = || planned.iter().filter(|(entry, _)| !entry.matched);
        let check = |(entry, plan): &(Entry, Plan)| match is_newcomer(entry, self.recorded) {
            true => named().try_for_each(|(_, named)| {
                selection::check_lookalike(plan, named, self.source.folds_names())
            }),
            false => Ok(()),
        };
        let (verdicts, mut kept) = (Vec::from_iter(planned.iter().map(check)), Vec::new());
        for ((entry, plan), verdict) in planned.into_iter().zip(verdicts) {
            kept.extend(self.keep(survey, &entry, verdict)?.map(|()| (entry, plan)));
        }
        Ok(kept)
    }

    /// A table that has taken the place of the one that was fed has no column that is ours to alter.
    async fn describe_targets(
        &self,
        planned: &mut Planned<'a>,
        home: &str,
    ) -> Result<Vec<Checked<Option<TargetTable>>>> {
        loop {
            let plans = Vec::from_iter(planned.iter().map(|(_, plan)| plan));
            let (described, mut disowned) = (self.target.describe(&plans, home).await?, false);
            for ((entry, plan), table) in planned.iter_mut().zip(&described) {
                if let (Some(cursor), Ok(Some(table))) = (self.cursor(entry), table)
                    && !due::is_ours(cursor, table)
                {
                    disowned |= plan.column_mapping.take().is_some();
                }
            }
            if !disowned {
                return Ok(described);
            }
        }
    }

    /// Gives each plan its column mapping. The log is searched for renames only where they could matter.
    async fn trace(
        &self,
        survey: &mut Survey,
        planned: Planned<'a>,
        has_log: bool,
    ) -> Result<Planned<'a>> {
        let (mut places, mut tables) = (Vec::new(), Vec::new());
        for (at, (entry, plan)) in planned.iter().enumerate() {
            let Some(TableCursor { stamps, stamped_at, sweep, .. }) = self.cursor(entry) else {
                continue;
            };
            let withholds = stamps.columns.iter().any(|column| !column.replicated || column.masked);
            let skips_log = *sweep == Sweep::Due
                || self.is_resync()
                || self.stopped_at(plan).is_some()
                || plan.staleness(stamps, &plan.stamps(entry, None)).is_some();
            if stamps.source == entry.source.to_string()
                && (stamps.columns != plan.column_stamps() || withholds && skips_log)
            {
                places.push(at);
                tables.push((&entry.source, stamped_at.parse()?));
            }
        }
        let mut renames = vec![Renames::default(); planned.len()];
        let position = self.recorded.and_then(|cursors| cursors.position.as_ref());
        if let Some(position) = position.filter(|_| has_log && !tables.is_empty()) {
            let found = self.source.renames(&tables, &position.parse()?).await?;
            places.into_iter().zip(found).for_each(|(at, found)| renames[at] = found);
        }

        let mut traced = Vec::new();
        for ((entry, mut plan), renames) in planned.into_iter().zip(renames) {
            let descent =
                self.cursor(&entry).map_or(Ok(()), |cursor| plan.descend_from(cursor, &renames));
            traced.extend(self.keep(survey, &entry, descent)?.map(|()| (entry, plan)));
        }
        Ok(traced)
    }

    /// A wildcard does not take over what was fed from another table.
    fn cursor(&self, entry: &Entry) -> Option<&'a TableCursor> {
        let cursor = self.recorded?.tables.get(&entry.cursor_name())?;
        (!entry.matched || cursor.stamps.source == entry.source.to_string()).then_some(cursor)
    }

    fn stopped_at(&self, plan: &Plan) -> Option<&'a Problem> {
        let Purpose::Replicate { stopped_at } = self.purpose else { return None };
        stopped_at.filter(|stop| stop.object == plan.source.name.to_string())
    }

    fn is_resync(&self) -> bool {
        self.job.resync.is_asked([self.recorded, self.remembered])
    }

    fn may_mend(&self, reason: Reason) -> bool {
        self.purpose == Purpose::Verify || self.is_resync() || self.job.mends(reason)
    }

    /// Notes a stall and goes on, so that one survey finds every problem. A transient fault ends it.
    fn keep<V>(
        &self,
        survey: &mut Survey,
        entry: &Entry,
        result: std::result::Result<V, impl Into<Problems>>,
    ) -> Result<Option<V>> {
        let problems: Problems = match result {
            Ok(value) => return Ok(Some(value)),
            Err(problems) => problems.into(),
        };
        if let Some(fault) = problems.iter().find(|problem| problem.reason.is_transient()) {
            return Err(fault.clone());
        }
        let table = entry.source.clone();
        if entry.matched && problems.first().reason == Reason::TableNotFound {
            // It was dropped a moment ago, and so no longer matches.
        } else if is_newcomer(entry, self.recorded) {
            survey.skipped.push(Skipped { table, problems });
        } else {
            survey.fail(table, problems);
        }
        Ok(None)
    }
}

impl Survey {
    fn fail(&mut self, table: Name, problems: Problems) {
        self.failing.push(table);
        for problem in problems {
            if !self.findings.problems.contains(&problem) {
                self.findings.problems.push(problem);
            }
        }
    }

    pub fn plans(&self) -> Vec<&Plan> {
        self.tables.iter().map(|table| &table.plan).collect()
    }

    /// One plan for each target table that has to be created. Histories may share a table.
    pub fn missing(&self) -> Vec<&Plan> {
        let mut seen = HashSet::new();
        let missing = self.tables.iter().filter(|table| table.target.is_none());
        missing.map(|table| &table.plan).filter(|plan| seen.insert(&plan.target)).collect()
    }

    pub fn sources(&self) -> Vec<&SourceTable> {
        self.tables.iter().map(|table| &table.plan.source).collect()
    }

    /// Fails with the first problem, having logged the others.
    pub fn passed(self) -> Result<Self> {
        match self.findings.problems.split_first() {
            None => Ok(self),
            Some((first, others)) => {
                others.iter().for_each(|problem| tracing::error!("{problem}"));
                Err(first.clone())
            }
        }
    }
}

impl Surveyed {
    /// `None` while the target table has yet to be created or altered.
    pub fn mirror(&self) -> Option<Mirror> {
        let target = self.target.clone().filter(|target| target.alterations.is_empty())?;
        Some(Mirror { plan: self.plan.clone(), target })
    }
}
