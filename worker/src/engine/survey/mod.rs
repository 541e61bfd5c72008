//! Holds the spec against both catalogs and the record, changing nothing.
//!
//! `check`, `verify`, the start of a session and the catalog poll all take the same survey, so they
//! cannot disagree about what is wrong, or about which tables have to be swept.

mod due;
mod gap;

use penstock_crds::state::{Cursors, Stamps, Sweep, TableCursor};
use penstock_crds::{Problem, Reason};

use super::selection::{self, is_newcomer};
use super::{Findings, Job, Source, Target};
use crate::model::{Entry, Mirror, Name, Plan, Renames, Result, SourceTable, TargetTable};

#[derive(Default)]
pub struct Survey {
    pub tables: Vec<Surveyed>,
    /// The tables that a wildcard matches, and that cannot be replicated.
    pub skipped: Vec<(Name, Problem)>,
    pub findings: Findings,
    /// Why the stream has to start from a new position, if it has and may.
    pub lost: Option<Problem>,
    /// The schema for the pipeline's record, if it has none yet.
    pub home: String,
    /// Where the source's log ended before its catalog was read.
    pub taken_at: String,
    pub is_resync: bool,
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
        let (findings, gap, head) =
            tokio::join!(biased; source.inspect(slot), self.gap(), source.head());
        let mut survey =
            Survey { findings: findings?, is_resync: self.is_resync(), ..Survey::default() };
        let gap = gap?;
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
        let mut entries =
            selection::entries(job.spec, source, schema, &mut survey.findings.problems).await?;
        let home = schema.or(entries.first().map(|entry| entry.target.schema.as_str()));
        survey.home = home.unwrap_or(source.default_schema()).into();
        let same_database = source.identity() == target.identity();
        for (entry, problem) in selection::take_conflicts(&mut entries, same_database, recorded) {
            self.keep::<()>(&mut survey, &entry, Err(problem))?;
        }

        let planned = self.plan(&mut survey, entries).await?;
        let planned = self.skip_lookalikes(&mut survey, planned)?;
        let mut planned = self.trace(&mut survey, planned, gap.is_none()).await?;
        let described = self.describe_targets(&mut planned, &survey.home).await?;
        for ((entry, plan), table) in planned.into_iter().zip(described) {
            let surveyed = async {
                let stamps = plan.stamps(&entry, table.as_ref().map_err(Clone::clone)?.as_ref());
                let mut surveyed = Surveyed { plan, target: table?, stamps, due: None, gap: false };
                match surveyed.plan.history {
                    None => {
                        surveyed.due = self.due(&entry, &surveyed, survey.lost.as_ref()).await?
                    }
                    Some(_) => {
                        (surveyed.due, surveyed.gap) =
                            self.history_due(&entry, &surveyed, survey.lost.is_some()).await?
                    }
                }
                Ok(surveyed)
            };
            let surveyed = surveyed.await;
            let kept = self.keep(&mut survey, &entry, surveyed)?;
            survey.tables.extend(kept);
        }

        if survey.tables.is_empty() && recorded.is_none() {
            // With nothing to go on with, the spec is the likelier fault.
            survey.findings.problems.extend(survey.skipped.drain(..).map(|(_, problem)| problem));
        }
        // It comes last, because a missing privilege can hide a record too.
        survey.findings.problems.extend(self.forgotten().filter(|_| survey.lost.is_none()));
        Ok(survey)
    }

    async fn plan(&self, survey: &mut Survey, entries: Vec<Entry<'a>>) -> Result<Planned<'a>> {
        let names = Vec::from_iter(entries.iter().map(|entry| &entry.source));
        let tables = self.describe(&names).await?;
        let mut planned = Vec::new();
        for (entry, table) in entries.into_iter().zip(tables) {
            let plan = async {
                let table = table?;
                let filter = match &entry.spec.filter {
                    Some(text) => Some(self.source.vet_filter(&table, text).await?),
                    None => None,
                };
                Plan::new(&entry, table, filter, self.job.endpoints.mask_key.as_ref(), S::text_type)
            };
            let plan = plan.await;
            planned.extend(self.keep(survey, &entry, plan)?.map(|plan| (entry, plan)));
        }
        Ok(planned)
    }

    /// A catalog takes several queries to read, and DDL between two of them looks like a fault. So
    /// a fault counts only if it is found twice.
    async fn describe(&self, names: &[&Name]) -> Result<Vec<Result<SourceTable>>> {
        let slot = self.recorded.map(|cursors| &*cursors.slot);
        let tables = self.source.describe(names, slot).await?;
        let faulty = names.iter().zip(&tables).filter(|(_, table)| table.is_err());
        let (names, faults): (Vec<&Name>, Vec<_>) =
            faulty.map(|(name, table)| (*name, table.clone())).unzip();
        if !names.is_empty() && self.source.describe(&names, slot).await? != faults {
            return Err(
                Reason::CatalogChanged.at("a table", "it changed while it was being checked")
            );
        }
        Ok(tables)
    }

    fn skip_lookalikes(&self, survey: &mut Survey, planned: Planned<'a>) -> Result<Planned<'a>> {
        let named = || planned.iter().filter(|(entry, _)| !entry.matched);
        let check = |(entry, plan): &(Entry, Plan)| match is_newcomer(entry, self.recorded) {
            true => named().try_for_each(|(_, named)| selection::check_lookalike(plan, named)),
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
    ) -> Result<Vec<Result<Option<TargetTable>>>> {
        loop {
            let plans = Vec::from_iter(planned.iter().map(|(_, plan)| plan));
            let (described, mut disowned) = (self.target.describe(&plans, home).await?, false);
            for ((entry, plan), table) in planned.iter_mut().zip(&described) {
                if let (Some(cursor), Ok(Some(table))) = (self.cursor(entry), table)
                    && !due::is_ours(cursor, table)
                {
                    disowned |= plan.lineage.take().is_some();
                }
            }
            if !disowned {
                return Ok(described);
            }
        }
    }

    /// Gives each plan its lineage. The log is searched for renames only where they could matter.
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
    fn keep<V>(&self, survey: &mut Survey, entry: &Entry, result: Result<V>) -> Result<Option<V>> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(problem) if problem.reason.is_transient() => return Err(problem),
            // It was dropped a moment ago, and so no longer matches.
            Err(problem) if entry.matched && problem.reason == Reason::TableNotFound => {}
            Err(problem) if is_newcomer(entry, self.recorded) => {
                survey.skipped.push((entry.source.clone(), problem))
            }
            Err(problem) if survey.findings.problems.contains(&problem) => {}
            Err(problem) => survey.findings.problems.push(problem),
        }
        Ok(None)
    }
}

impl Survey {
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
