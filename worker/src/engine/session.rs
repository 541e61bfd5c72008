//! One session: check both databases, fence the target, prepare the tables, and pump.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use penstock_crds::state::{Activity, Cursors, Cutover, Sweep};
use penstock_crds::{Problem, Reason};
use tokio::time::Instant;

use super::compare::Table;
use super::coverage::audit;
use super::forecast::forecast;
use super::health::protect;
use super::inbox::Inbox;
use super::ledger::Ledger;
use super::monitor::{Gauge, monitor};
use super::ownership::{heartbeat, new_slot_name, outwait_rival};
use super::prepare::{Prepared, prepare};
use super::pump::Pump;
use super::survey::{Purpose, Survey, Surveyed, Surveyor};
use super::{Claim, Forever, Job, Journal, Source, StreamRequest, Target, cursor, cutover, loops};
use crate::model::{Encoding, Links, Mirror, Result, TargetTable};

/// The statements of one migration come in quick succession, and one sweep can answer them all.
const SETTLE: Duration = Duration::from_millis(200);

/// So many sessions in a row, each this short and each ended by the same failure, are getting nowhere.
const REPEATS: u32 = 5;
const SHORT_SESSION: Duration = Duration::from_secs(5);

/// Listing all of the source's tables costs more than a poll, so it is done only this often.
const AUDIT: Duration = Duration::from_secs(30);

/// What every part of a running pipeline shares.
pub struct Session<'a, S: Source, T: Target> {
    pub job: Job<'a>,
    pub source: &'a S,
    pub target: &'a T,
    pub fence: &'a T::Fence,
    pub journal: &'a Journal,
    pub mirrors: Rc<[Mirror]>,
    pub encoding: Encoding,
    pub ledger: Ledger<S::Position>,
    /// The mirrors were planned from a catalog at least this new.
    pub planned_at: S::Position,
    /// Set once snapshots see all that the stream leaves to the sweeps.
    pub may_sweep: Cell<bool>,
    announced: RefCell<Links>,
    audited_at: Cell<Instant>,
}

/// Replicates until something fails.
pub async fn replicate<S: Source, T: Target>(
    job: Job<'_>,
    claim: &Claim,
    journal: &Journal,
) -> Forever {
    // This needs no record: after a crash the stream stops at the same place again.
    let (mut stopped_at, mut repeats) = (None, 0);
    while !is_completed(journal) {
        let (began, last) = (Instant::now(), stopped_at.take());
        let has_streamed = Cell::new(false);
        match session::<S, T>(job, claim, journal, last.as_ref(), &has_streamed).await {
            Ok(()) => cutover::finish::<S, T>(job, claim, journal).await?,
            Err(problem) if job.mends(problem.reason) => {
                let is_repeat = last.as_ref() == Some(&problem);
                if is_repeat && !has_streamed.get() {
                    // The session that was to mend it could not even start.
                    return Err(problem);
                }
                repeats =
                    if is_repeat && began.elapsed() < SHORT_SESSION { repeats + 1 } else { 1 };
                if repeats == REPEATS {
                    return Err(Reason::RepeatedFailure.at(problem.object, problem.detail));
                }
                stopped_at = Some(problem);
                tokio::time::sleep(SETTLE).await;
            }
            Err(problem) => return Err(problem),
        }
    }
    tracing::info!(
        "the cutover is complete: the target is the application's, and the slot is released"
    );
    journal.write_halt(Activity::Completed);
    std::future::pending().await
}

pub fn is_completed(journal: &Journal) -> bool {
    journal
        .page()
        .cursors
        .as_ref()
        .is_some_and(|cursors| cursors.cutover == Some(Cutover::Completed))
}

/// Returns if nothing is left but to finish a cutover.
async fn session<S: Source, T: Target>(
    job: Job<'_>,
    claim: &Claim,
    journal: &Journal,
    stopped_at: Option<&Problem>,
    has_streamed: &Cell<bool>,
) -> Result<()> {
    let remembered = journal.page().cursors.clone();
    journal.write(|page| page.report.caught_up = false);
    // After a cutover the source may be gone.
    let (source, target) = tokio::join!(biased; job.source::<S>(), job.target::<T>());
    let target = &target.map_err(|own| source.as_ref().err().cloned().unwrap_or(own))?;
    let record = target.record().await?;
    if record.as_ref().is_some_and(|record| record.cursors.cutover.is_some()) {
        return Ok(());
    }
    let source = &source?;
    outwait_rival(job.id, target, claim, record.as_ref(), journal).await?;
    if record.is_none() && remembered.is_some() {
        // A successor may have cleaned up.
        journal.confirm_lease().await;
    }
    let (recorded, remembered) =
        (record.as_ref().map(|record| &record.cursors), remembered.as_ref());
    if let (None, Some(recorded)) = (remembered, recorded) {
        // Even if the survey fails, there is now something to clean up.
        journal.write_cursors(recorded);
    }
    let purpose = Purpose::Replicate { stopped_at };
    let surveyor = Surveyor { job, source, target, recorded, remembered, purpose };
    let surveyed = surveyor.survey().await.and_then(Survey::passed);
    if let (Err(_), Some(recorded)) = (&surveyed, recorded) {
        // A command that is about to stall and exit does not wait for the health watch.
        protect(source, &recorded.slot, journal).await?;
    }
    let survey = surveyed?;
    if let Some(problem) =
        forecast(source, target, &survey).await?.iter().find_map(|f| f.objection(job))
    {
        return Err(problem);
    }

    // Both places learn the name before the slot exists, so it can always be found and dropped.
    let slot =
        recorded.or(remembered).map_or_else(|| new_slot_name(job.id), |known| known.slot.clone());
    if let Some(forsaken) = remembered.filter(|remembered| remembered.slot != slot) {
        source.release(&forsaken.slot).await?;
    }
    if remembered.is_none_or(|remembered| remembered.slot != slot) {
        journal.write_cursors(
            recorded.unwrap_or(&Cursors { slot: slot.clone(), ..Cursors::default() }),
        );
    }
    journal.flush().await;

    let fence = &target.fence(claim, record.as_ref(), &slot, &survey.home).await?;
    let run = async {
        let Prepared { cursors, mirrors, planned_at, announced } =
            prepare(job, (source, target, fence), survey, journal).await?;
        let (encoding, ledger) = (Encoding::shared_by(&mirrors), Ledger::open(cursors)?);
        let session = Session {
            job,
            source,
            target,
            fence,
            journal,
            mirrors,
            encoding,
            ledger,
            planned_at,
            may_sweep: false.into(),
            announced: announced.into(),
            audited_at: Instant::now().into(),
        };
        has_streamed.set(true);
        let ended = session.run(&slot).await;
        ended.inspect_err(|problem| session.note_setback(problem))
    };
    tokio::select! {
        biased;
        Err(problem) = heartbeat(target, fence) => Err(problem),
        ended = run => ended,
    }
}

impl<S: Source, T: Target> Session<'_, S, T> {
    async fn run(&self, slot: &str) -> Result<()> {
        let Self { source, mirrors, encoding, ledger, planned_at, .. } = self;
        let request = StreamRequest {
            slot,
            from: ledger.position(),
            mirrors: mirrors.clone(),
            since: ledger.since(mirrors)?,
            planned_at: planned_at.clone(),
            encoding: *encoding,
            durable: Some(ledger.durable()),
        };
        let (inbox, gauge) = (Inbox::new(), Gauge::new(ledger.position()));
        let (stream, pump) =
            tokio::try_join!(biased; source.stream(request), Pump::new(self, &inbox, &gauge))?;
        tracing::info!(slot, from = %ledger.position(), ?encoding, "streaming");

        let Err(problem) = tokio::select! {
            biased;
            failed = self.outwait_writers(&inbox) => failed,
            failed = inbox.fill_from(stream) => failed,
            failed = pump.run() => failed,
            failed = monitor(self, &gauge) => failed,
            drained = cutover::drain(self, &gauge) => return drained,
        };
        use Reason::{InvalidFilter, TargetRejectedRow, UnexpectedError, ValueDoesNotFit};
        if matches!(
            problem.reason,
            InvalidFilter | TargetRejectedRow | UnexpectedError | ValueDoesNotFit
        ) {
            // A row can outrun the poll, as one with a new enum label does. The survey knows the cause.
            match self.survey_again().await {
                Err(cause)
                    if cause.reason == Reason::CatalogChanged || !cause.reason.is_transient() =>
                {
                    return Err(cause);
                }
                _ => {}
            }
        }
        Err(problem)
    }

    fn note_setback(&self, problem: &Problem) {
        if problem.reason != Reason::CatalogChanged && !self.job.mends(problem.reason) {
            self.journal.write_setback(problem, self.ledger.cursors().commits);
        }
    }

    /// Holds back the sweeps that have not begun to read, and not the stream.
    async fn outwait_writers(&self, inbox: &Inbox<S::Position>) -> Forever {
        let has_not_begun = |mirror: &&Mirror| {
            let cursor = &self.ledger.cursors().tables[&mirror.cursor_name()];
            matches!(cursor.sweep, Sweep::Filling { .. }) && cursor.rows_read == 0
        };
        let tables = Vec::from_iter(
            self.mirrors.iter().filter(has_not_begun).map(|mirror| &mirror.plan.source),
        );
        if !tables.is_empty() {
            self.source.outwait_writers(&tables).await?;
        }
        self.may_sweep.set(true);
        inbox.wake();
        std::future::pending().await
    }

    /// Fails unless the session can go on with the mirrors that it has.
    pub async fn survey_again(&self) -> Result<Survey> {
        let Self { job, source, target, .. } = *self;
        let cursors = self.ledger.cursors().clone();
        let (recorded, purpose) = (Some(&cursors), Purpose::Replicate { stopped_at: None });
        let surveyor = Surveyor { job, source, target, recorded, remembered: recorded, purpose };
        let survey = surveyor.survey().await?.passed()?;
        self.journal.write_skipped(&survey.skipped);

        for (at, Surveyed { plan, target: now, due, gap, .. }) in survey.tables.iter().enumerate() {
            let is_same = |(now, then): (&TargetTable, &Mirror)| {
                plan.cursor_name() == then.plan.cursor_name()
                    && (plan.history.is_none()
                        || (&plan.carried, &plan.source.parts, &plan.source.cascades)
                            == (
                                &then.plan.carried,
                                &then.plan.source.parts,
                                &then.plan.source.cascades,
                            ))
                    && now.is_written_like(&then.target)
            };
            if due.is_some() || *gap || !now.as_ref().zip(self.mirrors.get(at)).is_some_and(is_same)
            {
                let detail =
                    due.as_ref().map_or("it or its target table was altered", |due| &due.cause);
                return Err(Reason::CatalogChanged.at(&plan.source.name, detail));
            }
        }
        if let Some(gone) = self.mirrors.get(survey.tables.len()) {
            return Err(Reason::CatalogChanged.at(&gone.plan.source.name, "it is gone"));
        }
        self.publish(&survey).await.map(|()| survey)
    }

    /// Passes on what a survey has learnt, to the pipelines downstream and to status.
    async fn publish(&self, survey: &Survey) -> Result<()> {
        let Self { job, source, target, fence, journal, .. } = *self;
        let links = loops::confirmed(job.id, survey);
        if links != *self.announced.borrow() {
            target.announce(fence, &links).await?;
            self.announced.replace(links);
        }
        if job.spec.cutover == Some(true) || self.audited_at.get().elapsed() >= AUDIT {
            journal.write_coverage(&audit(job, (source, target), survey).await?);
            self.audited_at.set(Instant::now());
        }
        Ok(())
    }

    pub fn table(&self, at: usize) -> Table<'_> {
        Table { at, mirror: &self.mirrors[at], encoding: self.encoding }
    }

    pub fn may_be_stale(&self, table: usize) -> bool {
        cursor::may_be_stale(&self.ledger.cursors().tables[&self.mirrors[table].cursor_name()])
    }
}
