//! The run loop: the stream and the sweep take turns, and the catalogs are watched in between.

use std::collections::BTreeMap;
use std::time::Duration;

use penstock_crds::state::{Sweep, TableCursor};
use tokio::time::{Instant, timeout_at};

use super::apply::{Apply, Tally};
use super::expiry::Expiry;
use super::inbox::Inbox;
use super::monitor::Gauge;
use super::session::Session;
use super::sorter::Sorter;
use super::sweep::{Lane, Sweeper};
use super::{Forever, POLL, Position, Reader, Source, Target, Transaction, Writer, cursor};
use crate::model::Result;

/// Changes wait this long for the sweep, and then for the chunks that it has in hand.
const SWEEP_TURN: Duration = Duration::from_millis(400);

pub struct Pump<'a, S: Source, T: Target> {
    session: &'a Session<'a, S, T>,
    inbox: &'a Inbox<S::Position>,
    gauge: &'a Gauge<S::Position>,
    sorter: Sorter<'a>,
    stream: Lane<S, T>,
    sweeper: Sweeper<'a, S, T>,
    expiry: Expiry,
    /// By mirror, the deleted rows that its cursor's `target_rows` does not yet allow for.
    deleted: Vec<i64>,
    /// Whether any table is not yet synced.
    sweeping: bool,
    /// Whether the session's first changes have come.
    has_begun: bool,
    next_poll: Instant,
}

impl<'a, S: Source, T: Target> Pump<'a, S, T> {
    pub async fn new(
        session: &'a Session<'a, S, T>,
        inbox: &'a Inbox<S::Position>,
        gauge: &'a Gauge<S::Position>,
    ) -> Result<Self> {
        let Session { mirrors, encoding, .. } = session;
        let mut pump = Self {
            session,
            inbox,
            gauge,
            sorter: Sorter::new(mirrors, *encoding),
            stream: Lane::open(session).await?,
            sweeper: Sweeper::new(session),
            expiry: Expiry::new(mirrors),
            deleted: vec![0; mirrors.len()],
            sweeping: true,
            has_begun: false,
            next_poll: Instant::now() + POLL,
        };
        // On an idle source the session counts as caught up from its first moment.
        pump.record_gaps().await.map(|()| pump)
    }

    pub async fn run(mut self) -> Forever {
        loop {
            let began = Instant::now();
            self.stream_turn().await?;
            if self.sweeping && self.session.may_sweep.get() {
                self.sweep_turn().await?;
                self.advance_sweeps().await?;
            }
            // Retention gets as long as the writes had, so that it keeps up with a backlog.
            let (writer, ledger) = (&mut self.stream.writer, &self.session.ledger);
            self.expiry.take_turn(writer, ledger, began.elapsed().min(POLL)).await?;
            if Instant::now() >= self.next_poll {
                self.poll().await?;
            }
            let wake = [self.sweeper.due(), self.expiry.due()]
                .into_iter()
                .flatten()
                .fold(self.next_poll, Instant::min);
            if wake > Instant::now() {
                let _ = timeout_at(wake, self.inbox.stirred()).await;
            }
        }
    }

    async fn record_gaps(&mut self) -> Result<()> {
        let Session { mirrors, ledger, journal, .. } = self.session;
        let owed = Vec::from_iter(
            (0..mirrors.len())
                .filter(|&at| ledger.cursors().tables[&mirrors[at].cursor_name()].owes_gap),
        );
        if owed.is_empty() {
            return Ok(());
        }
        let mut transaction = self.stream.writer.begin().await?;
        for (table, writes) in self.sorter.gaps(&owed) {
            transaction.append(table, &writes.inserts).await?;
        }
        let plans = || owed.iter().map(|&at| &mirrors[at].plan);
        ledger
            .commit(
                transaction,
                None,
                plans().map(|plan| plan.cursor_name()).collect(),
                |_, cursor| cursor.owes_gap = false,
            )
            .await?;
        plans().for_each(|plan| {
            journal.announce_gap(&plan.source.name, &plan.target, &ledger.position().to_string())
        });
        Ok(())
    }

    /// Applies what has arrived, and keeps the turn for as long as there is a backlog.
    async fn stream_turn(&mut self) -> Result<()> {
        if !self.has_begun && self.inbox.has_changes() {
            self.has_begun = true;
            self.inbox.gather(&self.session.planned_at).await;
        }
        let mut more = !self.inbox.is_empty();
        while more {
            self.apply_batch().await?;
            more = self.inbox.is_full() && Instant::now() < self.next_poll;
        }
        Ok(())
    }

    /// Applies whole source transactions in one target transaction, in parts if one is too large.
    #[tracing::instrument(
        name = "batch",
        level = "debug",
        skip_all,
        fields(changes),
        err(level = "debug")
    )]
    async fn apply_batch(&mut self) -> Result<()> {
        let session @ Session { source, mirrors, ledger, .. } = self.session;
        let mut segment = self.inbox.take().await;
        let mut count = segment.changes.len();
        self.sorter.begin_batch();
        let mut writes =
            self.sorter.sort(*source, ledger, self.gauge.note(segment.changes)).await?;
        if let (Some(end), true) = (&segment.end, writes.is_empty()) {
            // The next poll stores this position. Until then it is not acknowledged.
            self.gauge.applied(end.clone(), count, segment.committed_at);
            return Ok(());
        }

        let mut transaction = self.stream.writer.begin().await?;
        let mut tallies = BTreeMap::<usize, Tally>::new();
        let end = loop {
            for (table, writes) in writes {
                let stale = self.sweeping && session.may_be_stale(table);
                let tally = tallies.entry(table).or_default();
                let apply = Apply::new(&mut transaction, session.table(table), stale, tally);
                apply.batch(writes, &mut self.stream.reader).await?;
            }
            if let Some(end) = segment.end {
                break end;
            }
            transaction.check_fence().await?;
            segment = self.inbox.take().await;
            count += segment.changes.len();
            writes = self.sorter.sort(*source, ledger, self.gauge.note(segment.changes)).await?;
        };

        for (&table, tally) in &mut tallies {
            if tally.deleted > 0 {
                let cursors = ledger.cursors();
                let cursor = &cursors.tables[&mirrors[table].cursor_name()];
                tally.deleted =
                    cursor::deletions_to_record(cursor, &mut self.deleted[table], tally.deleted);
            }
        }
        tallies.retain(|_, tally| *tally != Tally::default());
        self.sweeping |= tallies.values().any(|tally| tally.doubt);
        let tallies = BTreeMap::from_iter(
            tallies.into_iter().map(|(at, tally)| (mirrors[at].cursor_name(), tally)),
        );
        let add_up = |name: &str, cursor: &mut TableCursor| cursor::count(cursor, &tallies[name]);
        ledger.reach(self.stream.reader.horizon());
        ledger.commit(transaction, Some(&end), tallies.keys().cloned().collect(), add_up).await?;
        self.gauge.applied(end, count, segment.committed_at);
        tracing::Span::current().record("changes", count);
        Ok(())
    }

    async fn sweep_turn(&mut self) -> Result<()> {
        self.sweeper.resume();
        if self.sweeper.due().is_none() {
            return Ok(());
        }
        let (yield_at, poll_at) = (Instant::now() + SWEEP_TURN, self.next_poll);
        let is_over = || {
            let now = Instant::now();
            now >= yield_at && (now >= poll_at || self.inbox.has_changes())
        };
        self.sweeper.take_turn(is_over).await
    }

    /// After its last pass a table waits for the stream to pass its snapshots, and is then synced.
    async fn advance_sweeps(&mut self) -> Result<()> {
        let (mut passed, mut synced) = (Vec::new(), Vec::new());
        self.sweeping = false;
        for (name, cursor) in &self.session.ledger.cursors().tables {
            self.sweeping |= !matches!(cursor.sweep, Sweep::Synced | Sweep::Retired);
            match &cursor.sweep {
                _ if cursor::has_finished_pass(cursor) => passed.push(name.clone()),
                Sweep::CatchingUp { until } if self.gauge.position().covers(&until.parse()?) => {
                    synced.push(name.clone())
                }
                _ => {}
            }
        }
        if !passed.is_empty() {
            let mark = self.session.source.mark().await?.to_string();
            self.checkpoint(passed, |_, cursor| cursor::end_pass(cursor, &mark)).await?;
            self.sweeper.resume();
            // The stream may be there already, and then sends nothing to say so.
            self.inbox.wake();
        }
        if !synced.is_empty() {
            self.poll().await?;
            self.checkpoint(synced, |_, cursor| {
                (cursor.sweep, cursor.copied_from) = (Sweep::Synced, None)
            })
            .await?;
        }
        Ok(())
    }

    /// Notices what the stream does not carry, and lets the slot advance while the tables are idle.
    async fn poll(&mut self) -> Result<()> {
        let survey = self.session.survey_again().await?;
        let mut restamped = BTreeMap::new();
        for (at, mut table) in survey.tables.into_iter().enumerate() {
            let (name, cursors) = (table.plan.cursor_name(), self.session.ledger.cursors());
            let cursor = &cursors.tables[&name];
            // A history reads its backlog by the names that the columns had.
            if table.plan.history.is_some()
                && !self.gauge.position().covers(&self.session.planned_at)
            {
                table.stamps = cursor.stamps.clone();
            }
            if cursor.target_rows != table.target_rows {
                self.deleted[at] = 0;
            }
            if cursor.stamps != table.stamps || cursor.target_rows != table.target_rows {
                restamped.insert(name, (table.stamps, table.target_rows));
            }
        }
        self.next_poll = Instant::now() + POLL;
        let restamp = |name: &str, cursor: &mut TableCursor| {
            let (stamps, target_rows) = &restamped[name];
            cursor.target_rows = *target_rows;
            if cursor.stamps != *stamps {
                (cursor.stamps, cursor.stamped_at) = (stamps.clone(), survey.taken_at.clone());
            }
        };
        self.checkpoint(restamped.keys().cloned().collect(), restamp).await
    }

    async fn checkpoint(
        &mut self,
        names: Vec<String>,
        edit: impl FnMut(&str, &mut TableCursor),
    ) -> Result<()> {
        let (ledger, position) = (&self.session.ledger, self.gauge.position());
        if names.is_empty() && position == ledger.position() {
            return Ok(());
        }
        ledger.commit(self.stream.writer.begin().await?, Some(&position), names, edit).await
    }
}
