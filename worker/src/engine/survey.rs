//! Holds the spec against both catalogs and the record, changing nothing.
//!
//! `check`, the start of a session and the catalog poll all take the same survey, so they cannot
//! disagree about what is wrong.

use std::collections::HashSet;

use penstock_crds::state::{Cursors, Stamps, TableCursor};
use penstock_crds::{Problem, Reason};

use super::{Findings, Job, Record, Source, Target};
use crate::model::{Entry, Name, Plan, Result, TargetTable, is_subsequence};

pub struct Survey {
    pub tables: Vec<Surveyed>,
    pub findings: Findings,
    /// The schema for the pipeline's record, if it has none yet.
    pub home: String,
}

pub struct Surveyed {
    pub plan: Plan,
    /// `None` while the table does not exist.
    pub target: Option<TargetTable>,
    pub stamps: Stamps,
    /// Whether its copy starts now, rather than going on from its cursor.
    pub fresh: bool,
}

impl Survey {
    pub async fn take<S: Source>(
        job: Job<'_>,
        source: &S,
        target: &impl Target,
        cursors: Option<&Cursors>,
    ) -> Result<Self> {
        let slot = cursors.map(|cursors| cursors.slot.as_str());
        let mut findings = source.inspect(slot).await?;
        let problems = &mut findings.problems;
        keep(check_continuity(source, target, cursors).await, problems)?;

        let schema = job.spec.target.schema.as_deref().or(target.default_schema(S::DIALECT));
        let entries =
            job.spec.tables.iter().map(|spec| Entry::new(spec, source.default_schema(), schema));
        let entries: Vec<Entry> =
            entries.filter_map(|e| e.map_err(|p| problems.push(p)).ok()).collect();
        problems.extend(conflicts(&entries, source.identity() == target.identity()));
        let home = schema.or(entries.first().map(|entry| entry.target.schema.as_str()));
        let home = home.unwrap_or(source.default_schema()).to_owned();

        let names: Vec<&Name> = entries.iter().map(|entry| &entry.source).collect();
        let mut planned = Vec::new();
        for (entry, table) in entries.iter().zip(source.describe(&names, slot).await?) {
            let plan = async {
                let table = table?;
                let filter = match &entry.spec.filter {
                    Some(text) => Some(source.vet_filter(&table, text).await?),
                    None => None,
                };
                Plan::new(entry, table, filter)
            };
            planned.extend(keep(plan.await, problems)?.map(|plan| (entry, plan)));
        }

        let plans: Vec<&Plan> = planned.iter().map(|(_, plan)| plan).collect();
        let described = target.describe(&plans, &home).await?;
        let mut tables = Vec::new();
        for ((entry, plan), table) in planned.into_iter().zip(described) {
            let surveyed = async {
                let cursor =
                    cursors.and_then(|cursors| cursors.tables.get(&plan.target.to_string()));
                // Mending the target's shape is no use if its rows have to be copied again anyway.
                let table = table.map_err(|problem| {
                    let stale = cursor.and_then(|cursor| {
                        let target_table = cursor.stamps.target_table.clone();
                        staleness(
                            &plan,
                            &cursor.stamps,
                            &Stamps { target_table, ..plan.stamps(entry, None) },
                        )
                    });
                    stale
                        .filter(|_| problem.reason == Reason::TargetIncompatible)
                        .unwrap_or(problem)
                })?;
                let stamps = plan.stamps(entry, table.as_ref());
                let fresh =
                    table.is_none() || starts_afresh(target, &plan, &stamps, cursor).await?;
                Ok(Surveyed { plan, target: table, stamps, fresh })
            };
            tables.extend(keep(surveyed.await, problems)?);
        }
        Ok(Self { tables, findings, home })
    }

    /// Adds the finding that the target lacks a record which the state says it had. It comes last,
    /// because a missing privilege can hide a record too.
    pub fn remembering(mut self, remembered: Option<&Cursors>, recorded: Option<&Cursors>) -> Self {
        let started = |cursors: &&Cursors| cursors.position.is_some();
        if let Some(Cursors { slot, .. }) = remembered.filter(started)
            && recorded.filter(started).is_none_or(|recorded| recorded.slot != *slot)
        {
            let detail = "the target has no record of it, so it was wiped or is another database";
            self.findings.problems.push(Reason::PositionLost.at(format!("slot {slot}"), detail));
        }
        self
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

async fn check_continuity(
    source: &impl Source,
    target: &impl Target,
    cursors: Option<&Cursors>,
) -> Result<()> {
    let Some(Cursors { slot, position: Some(position), horizon, .. }) = cursors else {
        return Ok(());
    };
    let (from, horizon) = (position.parse()?, horizon.as_ref().unwrap_or(position).parse()?);
    let Err(problem) = source.check_continuity(slot, &from, &horizon).await else {
        return Ok(());
    };
    // A running worker moves the slot past a record that was read a moment ago, and that is no gap.
    let moved = |record: Record| record.cursors.position.as_ref() != Some(position);
    if target.record().await?.is_some_and(moved) { Ok(()) } else { Err(problem) }
}

/// Notes a stall and goes on, so that one survey finds every problem. A transient fault ends it.
fn keep<T>(result: Result<T>, problems: &mut Vec<Problem>) -> Result<Option<T>> {
    match result {
        Ok(value) => return Ok(Some(value)),
        Err(problem) if problem.reason.is_transient() => return Err(problem),
        Err(problem) if problems.contains(&problem) => {}
        Err(problem) => problems.push(problem),
    }
    Ok(None)
}

fn conflicts(entries: &[Entry], same_database: bool) -> Vec<Problem> {
    let sources: HashSet<&Name> = entries.iter().map(|entry| &entry.source).collect();
    let mut targets = HashSet::new();
    let conflict = |entry| {
        let Entry { target, .. } = entry;
        if same_database && sources.contains(&target) {
            Some(Reason::TargetConflict.at(target, "it is also a source table of this pipeline"))
        } else if !targets.insert(target.clone()) {
            Some(Reason::TargetConflict.at(target, "two entries of the spec write to it"))
        } else {
            None
        }
    };
    entries.iter().cloned().filter_map(conflict).collect()
}

/// An empty table can always be copied again. One with rows goes on only if they are still right.
async fn starts_afresh(
    target: &impl Target,
    plan: &Plan,
    now: &Stamps,
    cursor: Option<&TableCursor>,
) -> Result<bool> {
    let objection = match cursor {
        None => Some(Reason::TargetNotEmpty.at(&plan.target, "it already holds rows")),
        Some(cursor) => staleness(plan, &cursor.stamps, now),
    };
    let replaced = cursor.is_some_and(|cursor| cursor.stamps.target_storage != now.target_storage);
    if (objection.is_some() || replaced) && target.is_empty(&plan.target).await? {
        return Ok(true);
    }
    objection.map_or(Ok(false), Err)
}

fn staleness(plan: &Plan, then: &Stamps, now: &Stamps) -> Option<Problem> {
    let (reason, detail) = if then.target_table != now.target_table
        && then.target_record == now.target_record
    {
        return Some(
            Reason::TargetNotEmpty
                .at(&plan.target, "it is another table than the one that was filled"),
        );
    } else if then.entry != now.entry {
        return Some(
            Reason::TableSpecChanged.at(&plan.target, "its entry's name or filter was edited"),
        );
    } else if then.schema != now.schema && then.lists != now.lists {
        return Some(Reason::TableSpecChanged.at(&plan.target, "its entry's columns were edited"));
    } else if then.schema != now.schema {
        (Reason::SchemaChanged, "its columns, key or partitions changed, or it was made again")
    } else if then.storage != now.storage && then.catalog != now.catalog {
        (
            Reason::SchemaChanged,
            "it was rewritten, and its columns' catalog rows changed too, so its values may have",
        )
    } else if !is_subsequence(&then.labels, &now.labels) {
        (Reason::SchemaChanged, "a label of an enum was renamed")
    } else if then.capture != now.capture {
        (Reason::PublicationChanged, "it left the publication, or the publication was altered")
    } else {
        return None;
    };
    Some(reason.at(&plan.source.name, detail).fix(plan.recopy()))
}
