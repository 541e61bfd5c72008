//! One session: check both databases, fence the target, prepare the tables, and pump.

use std::rc::Rc;

use penstock_crds::Reason;
use penstock_crds::state::{Cursors, KeyRange, SlotHealth, Sweep, TableCursor};

use super::inbox::Inbox;
use super::ledger::Ledger;
use super::monitor::{Gauge, monitor};
use super::ownership::{heartbeat, new_slot_name, outwait_rival};
use super::pump::Pump;
use super::survey::{Survey, Surveyed};
use super::{Claim, Forever, Job, Journal, Source, StreamRequest, Target, Writer};
use crate::model::{Encoding, Mirror, Result, SourceTable};

/// What every part of a running pipeline shares.
pub struct Session<'a, S: Source, T: Target> {
    pub job: Job<'a>,
    pub source: &'a S,
    pub target: &'a T,
    pub fence: &'a T::Fence,
    pub mirrors: Rc<[Mirror]>,
    pub encoding: Encoding,
    pub ledger: Ledger<S::Position>,
}

/// Replicates until something fails.
pub async fn replicate<S: Source, T: Target>(
    job: Job<'_>,
    claim: &Claim,
    journal: &Journal,
) -> Forever {
    let remembered = journal.page().cursors.clone();
    journal.write(|page| page.report.caught_up = false);
    let source = connect_source::<S>(job, journal, remembered.as_ref()).await?;
    let target = T::connect(&job.endpoints.target, job.id).await?;

    let record = target.record().await?;
    outwait_rival(job.id, &target, claim, record.as_ref()).await?;
    let recorded = record.as_ref().map(|record| &record.cursors);
    if let (None, Some(recorded)) = (&remembered, recorded) {
        // Even if the survey fails, there is now something to clean up.
        journal.write_cursors(recorded);
    }
    let survey = Survey::take(job, &source, &target, recorded).await?;
    let survey = survey.remembering(remembered.as_ref(), recorded).passed()?;
    survey.findings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    // Both places learn the name before the slot exists, so it can always be found and dropped.
    let new = || Cursors { slot: new_slot_name(job.id), ..Cursors::default() };
    let cursors = recorded.cloned().or(remembered).unwrap_or_else(new);
    journal.write_cursors(&cursors);
    journal.flush().await;

    let fence = target.fence(claim, record.as_ref(), &cursors.slot, &survey.home).await?;
    tokio::select! {
        failed = heartbeat(&target, &fence) => failed,
        failed = run_fenced(job, &source, &target, &fence, survey, journal) => failed,
    }
}

/// Reports the slot's health on the way, so that a stalled pipeline still shows it.
async fn connect_source<S: Source>(
    job: Job<'_>,
    journal: &Journal,
    cursors: Option<&Cursors>,
) -> Result<S> {
    let connected = async {
        let source = S::connect(&job.endpoints.source).await?;
        let health = match cursors {
            Some(Cursors { slot, position: Some(position), .. }) => {
                source.slot_health(slot, &position.parse()?).await?
            }
            _ => SlotHealth::Unknown,
        };
        Ok((source, health))
    };
    let connected: Result<_> = connected.await;
    journal
        .write(|page| page.report.slot = connected.as_ref().map_or(SlotHealth::Unknown, |c| c.1));
    Ok(connected?.0)
}

async fn run_fenced<S: Source, T: Target>(
    job: Job<'_>,
    source: &S,
    target: &T,
    fence: &T::Fence,
    survey: Survey,
    journal: &Journal,
) -> Forever {
    for table in survey.tables.iter().filter(|table| table.target.is_none()) {
        target.create(fence, &table.plan).await?;
        tracing::info!(table = %table.plan.target, "created the target table");
    }

    // The record could move until it was fenced, so only what it says now counts.
    let record = target.record().await?;
    let cursors =
        record.ok_or_else(|| Reason::Fenced.at(job.id, "its record was removed"))?.cursors;
    let slot = cursors.slot.clone();
    source.take_over(&slot).await?;

    source.capture(&slot, &sources(survey.tables.iter())).await?;
    let planned_at = source.mark().await?;
    let tables = Survey::take(job, source, target, Some(&cursors)).await?.passed()?.tables;

    let mirrors: Rc<[Mirror]> = tables.iter().map(mirror).collect::<Result<_>>()?;
    let native = mirrors.iter().all(|mirror| mirror.target.takes_native);
    let encoding = if native { Encoding::Native } else { Encoding::Text };
    let mut writer = target.writer(fence, mirrors.clone(), encoding).await?;
    let ledger =
        Ledger::open(cursors, &mut writer, async || source.create_slot(&slot).await).await?;
    open_cursors(source, &ledger, &mut writer, &tables).await?;

    let since = |mirror: &Mirror| ledger.cursors().tables[&mirror.cursor_name()].since.parse();
    let request = StreamRequest {
        slot: &slot,
        from: ledger.position(),
        mirrors: mirrors.clone(),
        since: mirrors.iter().map(since).collect::<Result<_>>()?,
        planned_at: planned_at.clone(),
        encoding,
        durable: ledger.durable(),
    };
    let stream = source.stream(request).await?;
    tracing::info!(slot, from = %ledger.position(), ?encoding, "streaming");

    let (inbox, gauge) = (Inbox::new(), Gauge::new(ledger.position()));
    let session = Session { job, source, target, fence, mirrors, encoding, ledger };
    let pump = Pump::new(&session, &inbox, &gauge, writer).await?;
    let Err(problem) = tokio::select! {
        failed = inbox.fill_from(stream) => failed,
        failed = pump.run() => failed,
        failed = monitor(&session, &gauge, planned_at, journal) => failed,
    };
    if matches!(problem.reason, Reason::TargetRejectedRow | Reason::ValueDoesNotFit) {
        // A row can outrun the poll, as one with a new enum label does. The survey knows the cause.
        let cursors = session.ledger.cursors().clone();
        if let Ok(survey) = Survey::take(job, source, target, Some(&cursors)).await {
            survey.passed()?;
        }
    }
    Err(problem)
}

/// Leaves the record with one cursor for each table: a new one wherever a copy starts.
async fn open_cursors<S: Source>(
    source: &S,
    ledger: &Ledger<S::Position>,
    writer: &mut impl Writer,
    tables: &[Surveyed],
) -> Result<()> {
    let fresh = tables.iter().filter(|table| table.fresh);
    let since = match fresh.clone().next() {
        Some(_) => source.barrier(&sources(fresh.clone())).await?,
        None => ledger.position(),
    };
    ledger.reach(Some(since.clone()));
    let start = |table: &Surveyed| TableCursor {
        stamps: table.stamps.clone(),
        since: since.to_string(),
        sweep: Sweep::Filling { ranges: vec![KeyRange::default()] },
        rows_read: 0,
        rows_copied: 0,
        values_nulled: 0,
    };
    let edit = |cursors: &Cursors| {
        let listed: Vec<String> =
            tables.iter().map(|table| table.plan.target.to_string()).collect();
        let removed = cursors.tables.keys().filter(|name| !listed.contains(name));
        let started = fresh.map(|table| (table.plan.target.to_string(), Some(start(table))));
        removed.map(|name| (name.clone(), None)).chain(started).collect()
    };
    ledger.commit(writer.begin().await?, None, edit).await
}

fn sources<'a>(tables: impl Iterator<Item = &'a Surveyed>) -> Vec<&'a SourceTable> {
    tables.map(|table| &table.plan.source).collect()
}

fn mirror(table: &Surveyed) -> Result<Mirror> {
    let plan = table.plan.clone();
    match table.target.clone() {
        Some(target) if plan.source.capture.is_some() => Ok(Mirror { plan, target }),
        _ => Err(Reason::CatalogChanged.at(&plan.target, "it changed while it was being prepared")),
    }
}
