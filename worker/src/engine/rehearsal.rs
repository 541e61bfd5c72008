//! Tries what a stopped pipeline would write next, in target transactions that never commit.
//!
//! Only the target can say whether it takes a row. The stall in the state is no answer either, since
//! its cause may be gone.

use std::rc::Rc;
use std::time::Duration;

use penstock_crds::state::{Cursors, KeyRange, Sweep};
use tokio::time::{Instant, timeout};

use super::apply::{Apply, Tally};
use super::compare::Table;
use super::inbox::{self, Inbox};
use super::ledger::Ledger;
use super::pace::Pace;
use super::sorter::Sorter;
use super::survey::Survey;
use super::sweep::Lane;
use super::{Job, Position, Reader, Source, StreamRequest, Target, Transaction, Writer, cursor};
use crate::model::{Encoding, Mirror, Result};

/// A rehearsal holds locks on the target's rows, so it gives up after this long.
const PATIENCE: Duration = Duration::from_secs(20);

/// Returns whether it tried all that a run could have stalled on, or fails as that run would.
pub async fn rehearse<S: Source, T: Target>(
    job: Job<'_>,
    (source, target): (&S, &T),
    survey: &Survey,
    cursors: &Cursors,
) -> Result<bool> {
    // A table that is swept from the start leaves the rows of its backlog behind.
    let ready = survey.tables.iter().map(|table| table.mirror().filter(|_| table.due.is_none()));
    let mirrors: Rc<[Mirror]> = ready.flatten().collect();
    if mirrors.is_empty() {
        return Ok(false);
    }
    let has_all = mirrors.len() == survey.tables.len();
    let encoding = Encoding::shared_by(&mirrors);
    let ledger = Ledger::open(cursors.clone())?;
    let head: S::Position = survey.taken_at.parse()?;
    let rehearsal = Rehearsal { source, target, mirrors, encoding, ledger };
    let pace = Pace::new(&job.spec.copy.clone().unwrap_or_default(), Instant::now());
    let both = async {
        let swept = rehearsal.chunks(&pace).await?;
        Ok(rehearsal.backlog(head).await? && swept && has_all)
    };
    timeout(PATIENCE, both).await.unwrap_or(Ok(false))
}

struct Rehearsal<'a, S: Source, T> {
    source: &'a S,
    target: &'a T,
    mirrors: Rc<[Mirror]>,
    encoding: Encoding,
    ledger: Ledger<S::Position>,
}

impl<S: Source, T: Target> Rehearsal<'_, S, T> {
    /// Closing the connection rolls its transaction back.
    async fn lane(&self) -> Result<Lane<S, T>> {
        let writer = self.target.writer(None, self.mirrors.clone(), self.encoding);
        let (reader, writer) = tokio::try_join!(self.source.reader(self.encoding), writer)?;
        Ok(Lane { reader, writer })
    }

    fn apply<'a, X: Transaction>(
        &'a self,
        transaction: &'a mut X,
        at: usize,
        tally: &'a mut Tally,
    ) -> Apply<'a, X> {
        let table = Table { at, mirror: &self.mirrors[at], encoding: self.encoding };
        let stale =
            cursor::may_be_stale(&self.ledger.cursors().tables[&table.mirror.cursor_name()]);
        Apply::new(transaction, table, stale, tally)
    }

    /// The next chunk of each range that the sweep's lanes could have had in hand.
    async fn chunks(&self, pace: &Pace) -> Result<bool> {
        let mut waiting = Vec::new();
        for (at, mirror) in self.mirrors.iter().enumerate() {
            if let Sweep::Filling { ranges } =
                &self.ledger.cursors().tables[&mirror.cursor_name()].sweep
            {
                waiting.extend(ranges.iter().map(|range| (at, range.clone())));
            }
        }
        waiting.truncate(pace.parallelism + 1);
        let mut is_complete = true;
        for (at, range) in waiting {
            let plan = &self.mirrors[at].plan;
            if plan.is_keyless() {
                // It is copied whole, and may lock the source's table.
                is_complete = false;
                continue;
            }
            let Lane { mut reader, mut writer } = self.lane().await?;
            let boundary = reader.boundary(plan, &range, pace.max_rows).await?;
            let chunk = KeyRange { until: boundary.or(range.until), ..range };
            let mut transaction = writer.begin().await?;
            self.apply(&mut transaction, at, &mut Tally::default())
                .fill(&chunk, &mut reader)
                .await?;
            // This sends the writes that are still queued.
            transaction.view().await?;
        }
        Ok(is_complete)
    }

    /// The changes up to `head`, or as many as two batches hold.
    async fn backlog(&self, head: S::Position) -> Result<bool> {
        let Self { source, mirrors, encoding, ledger, .. } = self;
        if ledger.position().covers(&head) {
            return Ok(true);
        }
        let slot = ledger.cursors().slot.clone();
        let request = StreamRequest {
            slot: &slot,
            from: ledger.position(),
            mirrors: mirrors.clone(),
            since: ledger.since(mirrors)?,
            planned_at: head.clone(),
            encoding: *encoding,
            durable: None,
        };
        let (stream, Lane { mut reader, mut writer }) =
            tokio::try_join!(source.stream(request), self.lane())?;
        // The head may be inside a record that an idle source is in no hurry to finish.
        source.mark().await?;
        let (inbox, mut sorter) = (Inbox::<S::Position>::new(), Sorter::new(mirrors, *encoding));
        let write = async {
            let (mut transaction, mut weight) = (writer.begin().await?, 0);
            inbox.gather(&head).await;
            loop {
                let segment = inbox.take().await;
                weight += segment.weight();
                for (at, writes) in sorter.sort(*source, ledger, segment.changes).await? {
                    // Deleting a whole table could go on long after the rehearsal has given up.
                    if writes.truncate {
                        return Ok(false);
                    }
                    let tally = &mut Tally::default();
                    self.apply(&mut transaction, at, tally).batch(writes, &mut reader).await?;
                }
                transaction.view().await?;
                if segment.end.is_some_and(|end| end.covers(&head) || weight > 2 * inbox::CAPACITY)
                {
                    return Ok(true);
                }
            }
        };
        tokio::select! {
            biased;
            Err(problem) = inbox.fill_from(stream) => Err(problem),
            written = write => written,
        }
    }
}
