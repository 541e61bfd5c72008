//! Makes both databases ready for what a survey found, in steps that a crash may cut anywhere.
//!
//! A table's cursor says `Due` before the table is altered, and its sweep begins in one commit with
//! the stamps of its new definition. So nothing is written under a definition that is not on record.

use std::collections::HashSet;
use std::rc::Rc;

use penstock_crds::Reason;
use penstock_crds::state::{Cursors, Stamps, Sweep};

use super::coverage::audit;
use super::ledger::amend;
use super::survey::{Purpose, Survey, Surveyed, Surveyor};
use super::{Job, Journal, Source, Target, cursor, loops};
use crate::model::{Encoding, Links, Mirror, Name, Result, TargetTable};

pub struct Prepared<P> {
    pub cursors: Cursors,
    pub mirrors: Rc<[Mirror]>,
    /// The mirrors were planned from a catalog at least this new.
    pub planned_at: P,
    pub announced: Links,
}

#[tracing::instrument(level = "debug", skip_all, err(level = "debug"))]
pub async fn prepare<S: Source, T: Target>(
    job: Job<'_>,
    (source, target, fence): (&S, &T, &T::Fence),
    mut first: Survey,
    journal: &Journal,
) -> Result<Prepared<S::Position>> {
    // The record could move until it was fenced, so only what it says now counts.
    let record = target.record().await?;
    let mut cursors =
        record.ok_or_else(|| Reason::Fenced.at(job.id, "its record was removed"))?.cursors;
    let slot = cursors.slot.clone();
    let (writer, ()) = &mut tokio::try_join!(biased; target.writer(Some(fence), [].into(), Encoding::Text), source.take_over(&slot))?;

    loops::claim(job.id, (source, target, fence), &mut first).await?;
    amend(writer, &mut cursors, |cursors| mark_due(cursors, &first, job)).await?;
    job.resync.now.set(false);
    for Surveyed { plan, target: found, .. } in &first.tables {
        if let Some(found) = found {
            alter(target, fence, &plan.target, found).await?;
        }
    }
    target.create(fence, &first.plans(), &first.missing()).await?;
    if cursors.position.is_none() {
        source.release(&slot).await?;
    }
    source.capture(&slot, &first.sources()).await?;
    let position = match cursors.position.clone() {
        Some(position) => position,
        None => source.create_slot(&slot).await?.to_string(),
    };
    amend(writer, &mut cursors, |cursors| {
        cursors.position = Some(position);
        for Surveyed { plan, .. } in &first.tables {
            cursors.tables.entry(plan.cursor_name()).or_default().fed = plan.fed();
        }
    })
    .await?;

    let any_due = first.tables.iter().any(|table| table.due.is_some());
    let planned_at = if any_due { source.barrier().await? } else { source.mark().await? };
    let (recorded, purpose) = (Some(&cursors), Purpose::Replicate { stopped_at: None });
    let surveyor = Surveyor { job, source, target, recorded, remembered: recorded, purpose };
    // The second survey does not know the tables that were just created to be the pipeline's.
    let (second, coverage) =
        tokio::try_join!(biased; surveyor.survey(), audit(job, (source, target), &first))?;
    let second = second.passed()?;
    let mirrors = confirm(&first, &second)?;
    let since = planned_at.to_string();
    amend(writer, &mut cursors, |cursors| begin_sweeps(cursors, &second, &since)).await?;

    for Surveyed { plan, due, .. } in
        first.tables.iter().filter(|table| table.plan.history.is_none())
    {
        due.iter().for_each(|due| journal.announce_sweep(&plan.source.name, &due.cause, &since));
    }
    journal.write_coverage(&coverage);
    Ok(Prepared { cursors, mirrors, planned_at, announced: loops::confirmed(job.id, &first) })
}

fn mark_due(cursors: &mut Cursors, survey: &Survey, job: Job) {
    cursors.resync = job.resync.token.clone().or(cursors.resync.take());
    if survey.lost.is_some() {
        (cursors.position, cursors.horizon) = (None, None);
    }
    let listed: HashSet<String> =
        survey.tables.iter().map(|table| table.plan.cursor_name()).collect();
    for (_, cursor) in cursors.tables.iter_mut().filter(|(name, _)| !listed.contains(*name)) {
        cursor.sweep = Sweep::Retired;
    }
    for Surveyed { plan, target, stamps, .. } in
        survey.tables.iter().filter(|table| table.due.is_some())
    {
        let cursor = cursors.tables.entry(plan.cursor_name()).or_default();
        // The old stamps stay while there are any, since renames are traced from them.
        if plan.column_mapping.is_none() {
            (cursor.stamps, cursor.stamped_at) = (stamps.clone(), survey.taken_at.clone());
        }
        let is_same = ["", &stamps.target_table].contains(&&*cursor.stamps.target_table);
        cursor.created = target.is_none() || cursor.created && is_same;
        cursor.stamps.target_table = stamps.target_table.clone();
        (cursor.sweep, cursor.fed) = (Sweep::Due, plan.fed_meanwhile());
    }
    for Surveyed { plan, gap, .. } in
        survey.tables.iter().filter(|table| table.plan.history.is_some())
    {
        let cursor = cursors.tables.entry(plan.cursor_name()).or_default();
        cursor.owes_gap |= gap;
        if survey.is_resync {
            cursor.excused_until = Some(survey.taken_at.clone());
        }
    }
}

async fn alter<T: Target>(
    target: &T,
    fence: &T::Fence,
    name: &Name,
    found: &TargetTable,
) -> Result<()> {
    for change in &found.alterations {
        tracing::info!("{}", change.statement());
        match target.alter(fence, name, change).await {
            Err(problem) if change.is_optional() && !problem.reason.is_transient() => {
                tracing::warn!(
                    "{name} keeps the type that it has, which holds every value: {}",
                    problem.detail
                )
            }
            altered => altered?,
        }
    }
    Ok(())
}

/// The mirrors, if nothing has changed since the first survey but what was done about it.
fn confirm(first: &Survey, second: &Survey) -> Result<Rc<[Mirror]>> {
    let changed = || Reason::CatalogChanged.at("a table", "it changed while it was being prepared");
    let mirror = |(then, now): (&Surveyed, &Surveyed)| {
        let is_same = (then.plan.cursor_name(), then.due.is_some(), then.plan.fed())
            == (now.plan.cursor_name(), now.due.is_some(), now.plan.fed())
            && (then.gap || !now.gap);
        now.mirror().filter(|_| is_same && now.plan.source.capture.is_some()).ok_or_else(changed)
    };
    if second.lost.is_some() || first.tables.len() != second.tables.len() {
        return Err(changed());
    }
    first.tables.iter().zip(&second.tables).map(mirror).collect()
}

fn begin_sweeps(cursors: &mut Cursors, survey: &Survey, since: &str) {
    for Surveyed { plan, stamps, due, target_rows, .. } in &survey.tables {
        let cursor = cursors.tables.entry(plan.cursor_name()).or_default();
        cursor.target_rows = *target_rows;
        if plan.history.is_some() && due.is_none() {
            // Its backlog may have the old columns.
            cursor.stamps =
                Stamps { columns: std::mem::take(&mut cursor.stamps.columns), ..stamps.clone() };
        } else if cursor.stamps != *stamps || due.is_some() {
            (cursor.stamps, cursor.stamped_at) = (stamps.clone(), survey.taken_at.clone());
        }
        if let Some(due) = due {
            cursor.since = since.into();
            match plan.history {
                Some(_) => cursor.sweep = Sweep::Synced,
                None => cursor::begin_sweep(cursor, due.has_rows),
            }
            cursors.horizon = Some(since.into());
        }
    }
    // Then no table needs the backlog, so a resync also gets past log that cannot be read.
    if !survey.tables.is_empty() && survey.tables.iter().all(|table| table.due.is_some()) {
        cursors.position = Some(since.into());
    }
}
