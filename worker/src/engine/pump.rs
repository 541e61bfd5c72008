//! The run loop: the stream and the copy take turns, and the catalogs are watched in between.

use std::collections::BTreeMap;
use std::time::Duration;

use penstock_crds::Reason;
use penstock_crds::state::{Cursors, Sweep, TableCursor};
use tokio::time::{Instant, timeout_at};

use super::apply::Apply;
use super::batch::{Layout, Merger, Writes};
use super::fill::{Fill, Lane};
use super::inbox::Inbox;
use super::judge::Judge;
use super::monitor::Gauge;
use super::pace::Pace;
use super::session::Session;
use super::survey::Survey;
use super::{Forever, POLL, Position, Reader, Source, Target, Transaction, Writer};
use crate::model::{Change, Result, TargetTable};

/// Changes wait this long for the copy, and then for the chunks that it has in hand.
const FILL_TURN: Duration = Duration::from_millis(600);

pub struct Pump<'a, S: Source, T: Target> {
    session: &'a Session<'a, S, T>,
    inbox: &'a Inbox<S::Position>,
    gauge: &'a Gauge<S::Position>,
    sorter: Sorter<'a>,
    stream: Lane<S::Reader, T::Writer>,
    fill: Fill<'a, S::Position>,
    lanes: Vec<Lane<S::Reader, T::Writer>>,
    /// Whether any table is not yet synced.
    sweeping: bool,
    next_poll: Instant,
}

impl<'a, S: Source, T: Target> Pump<'a, S, T> {
    pub async fn new(
        session: &'a Session<'a, S, T>,
        inbox: &'a Inbox<S::Position>,
        gauge: &'a Gauge<S::Position>,
        writer: T::Writer,
    ) -> Result<Self> {
        let Session { job, source, mirrors, encoding, ledger, .. } = session;
        let pace = Pace::new(&job.spec.copy.clone().unwrap_or_default(), Instant::now());
        Ok(Self {
            session,
            inbox,
            gauge,
            sorter: Sorter {
                judge: Judge::new(mirrors, *encoding),
                layouts: mirrors.iter().map(Layout::of).collect(),
            },
            stream: Lane { reader: source.reader(*encoding).await?, writer },
            fill: Fill::new(mirrors, ledger, pace),
            lanes: Vec::new(),
            sweeping: true,
            next_poll: Instant::now() + POLL,
        })
    }

    pub async fn run(mut self) -> Forever {
        loop {
            self.stream_turn().await?;
            if self.sweeping {
                self.fill_turn().await?;
                self.advance_sweeps().await?;
            }
            if Instant::now() >= self.next_poll {
                self.poll().await?;
            }
            let wake = self.fill.due().map_or(self.next_poll, |due| due.min(self.next_poll));
            if wake > Instant::now() {
                let _ = timeout_at(wake, self.inbox.ready()).await;
            }
        }
    }

    /// Applies what has arrived, and keeps the turn for as long as there is a backlog.
    async fn stream_turn(&mut self) -> Result<()> {
        let mut more = !self.inbox.is_empty();
        while more {
            self.apply_batch().await?;
            more = self.inbox.is_full() && Instant::now() < self.next_poll;
        }
        Ok(())
    }

    /// Applies whole source transactions in one target transaction, in parts if one is too large.
    async fn apply_batch(&mut self) -> Result<()> {
        let Session { source, mirrors, ledger, .. } = self.session;
        let mut segment = self.inbox.take().await;
        let mut count = segment.changes.len();
        let mut writes = self.sorter.sort(*source, segment.changes).await?;
        if let (Some(end), true) = (&segment.end, writes.is_empty()) {
            // The next poll stores this position. Until then it is not acknowledged.
            self.gauge.applied(end.clone(), count, segment.committed_at);
            return Ok(());
        }

        let mut transaction = self.stream.writer.begin().await?;
        let mut nulled = BTreeMap::<String, i64>::new();
        let end = loop {
            for (table, writes) in writes {
                let mut apply = Apply::new(&mut transaction, table, &mirrors[table]);
                apply.batch(writes, &mut self.stream.reader).await?;
                if apply.nulled() > 0 {
                    *nulled.entry(mirrors[table].cursor_name()).or_default() += apply.nulled();
                }
            }
            if let Some(end) = segment.end {
                break end;
            }
            transaction.check_fence().await?;
            segment = self.inbox.take().await;
            count += segment.changes.len();
            writes = self.sorter.sort(*source, segment.changes).await?;
        };
        ledger.reach(self.stream.reader.horizon());
        let count_nulls = |cursors: &Cursors| {
            let counted = nulled.into_iter().map(|(name, more)| {
                let mut cursor = cursors.tables[&name].clone();
                cursor.values_nulled += more;
                (name, Some(cursor))
            });
            counted.collect()
        };
        ledger.commit(transaction, Some(&end), count_nulls).await?;
        self.gauge.applied(end, count, segment.committed_at);
        Ok(())
    }

    async fn fill_turn(&mut self) -> Result<()> {
        let Session { source, target, fence, mirrors, encoding, .. } = self.session;
        if self.fill.due().is_none() {
            self.lanes.clear();
            return Ok(());
        }
        while self.lanes.len() < self.fill.parallelism() {
            let writer = target.writer(fence, mirrors.clone(), *encoding);
            let (reader, writer) = tokio::try_join!(source.reader(*encoding), writer)?;
            self.lanes.push(Lane { reader, writer });
        }
        let (yield_at, poll_at) = (Instant::now() + FILL_TURN, self.next_poll);
        let is_over = || {
            let now = Instant::now();
            now >= yield_at && (now >= poll_at || self.inbox.has_changes())
        };
        self.fill.take_turn(&mut self.lanes, is_over).await
    }

    /// A table that is filled waits for the stream to pass its last snapshot, and is then synced.
    async fn advance_sweeps(&mut self) -> Result<()> {
        let (mut filled, mut synced) = (Vec::new(), Vec::new());
        self.sweeping = false;
        for (name, cursor) in &self.session.ledger.cursors().tables {
            self.sweeping |= cursor.sweep != Sweep::Synced;
            match &cursor.sweep {
                Sweep::Filling { ranges } if ranges.is_empty() => filled.push(name.clone()),
                Sweep::CatchingUp { until } if self.gauge.position().covers(&until.parse()?) => {
                    synced.push(name.clone())
                }
                _ => {}
            }
        }
        if !filled.is_empty() {
            let until = self.session.source.mark().await?.to_string();
            self.set_sweep(filled, Sweep::CatchingUp { until }).await?;
        }
        if !synced.is_empty() {
            self.poll().await?;
            self.set_sweep(synced, Sweep::Synced).await?;
        }
        Ok(())
    }

    async fn set_sweep(&mut self, names: Vec<String>, sweep: Sweep) -> Result<()> {
        let edit = |name: String| {
            let cursor = self.session.ledger.cursors().tables[&name].clone();
            (name, Some(TableCursor { sweep: sweep.clone(), ..cursor }))
        };
        self.checkpoint(names.into_iter().map(edit).collect()).await
    }

    /// Notices what the stream does not carry, and lets the slot advance while the tables are idle.
    async fn poll(&mut self) -> Result<()> {
        let Session { job, source, target, mirrors, ledger, .. } = self.session;
        let cursors = ledger.cursors().clone();
        let survey = Survey::take(*job, *source, *target, Some(&cursors)).await?.passed()?;
        let mut restamped = Vec::new();
        for (now, mirror) in survey.tables.into_iter().zip(mirrors.iter()) {
            let (name, then) = (mirror.cursor_name(), &mirror.target);
            let is_same = |table: TargetTable| {
                TargetTable { storage: then.storage.clone(), ..table } == *then
            };
            if now.fresh || !now.target.is_some_and(is_same) {
                return Err(
                    Reason::CatalogChanged.at(&mirror.plan.target, "it was altered or emptied")
                );
            }
            let cursor = &cursors.tables[&name];
            if cursor.stamps != now.stamps {
                restamped.push((name, Some(TableCursor { stamps: now.stamps, ..cursor.clone() })));
            }
        }
        self.next_poll = Instant::now() + POLL;
        self.checkpoint(restamped).await
    }

    async fn checkpoint(&mut self, tables: Vec<(String, Option<TableCursor>)>) -> Result<()> {
        let (ledger, position) = (&self.session.ledger, self.gauge.position());
        if tables.is_empty() && position == ledger.position() {
            return Ok(());
        }
        ledger.commit(self.stream.writer.begin().await?, Some(&position), |_| tables).await
    }
}

/// Turns changes into writes: judge each one, and only then merge.
struct Sorter<'a> {
    judge: Judge<'a>,
    layouts: Vec<Layout>,
}

impl Sorter<'_> {
    async fn sort(
        &mut self,
        source: &impl Source,
        changes: Vec<Change>,
    ) -> Result<Vec<(usize, Writes)>> {
        let verdicts = self.judge.verdicts(source, &changes).await?;
        let mut mergers = BTreeMap::new();
        for (Change { table, action }, verdict) in changes.into_iter().zip(verdicts) {
            mergers
                .entry(table)
                .or_insert_with(|| Merger::new(&self.layouts[table]))
                .push(action, verdict);
        }
        Ok(mergers
            .into_iter()
            .filter_map(|(table, merger)| Some((table, merger.finish()?)))
            .collect())
    }
}
