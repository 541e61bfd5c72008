//! The sweep: makes a table match its spec while the stream runs. Fill walks the source's keys and
//! writes the rows that differ. Prune then walks the target's, and deletes those that are not selected.
//!
//! The stream applies nothing during a turn. Otherwise a chunk could land after a change that is
//! newer than its snapshot, and bring an old row back.

use futures::future::try_join_all;
use penstock_crds::state::{Sweep, TableCursor};
use tokio::time::Instant;

use super::apply::{Apply, Tally};
use super::forecast::Forecast;
use super::ranges::Ranges;
use super::session::Session;
use super::walk::{Chunk, Pass, Walk};
use super::{Reader, Source, Target, Transaction, Writer, cursor};
use crate::model::{Result, Side};

pub struct Lane<S: Source, T: Target> {
    pub reader: S::Reader,
    pub writer: T::Writer,
}

impl<S: Source, T: Target> Lane<S, T> {
    pub async fn open(session: &Session<'_, S, T>) -> Result<Self> {
        let Session { source, target, fence, mirrors, encoding, .. } = session;
        let writer = target.writer(Some(fence), mirrors.clone(), *encoding);
        let (reader, writer) = tokio::try_join!(source.reader(*encoding), writer)?;
        Ok(Self { reader, writer })
    }
}

pub struct Sweeper<'a, S: Source, T: Target> {
    session: &'a Session<'a, S, T>,
    walk: Walk<'a>,
    lanes: Vec<Lane<S, T>>,
}

impl<'a, S: Source, T: Target> Sweeper<'a, S, T> {
    pub fn new(session: &'a Session<'a, S, T>) -> Self {
        let walk = Walk::new(&session.mirrors, session.job.spec.copy.as_ref());
        Self { session, walk, lanes: Vec::new() }
    }

    /// Takes up the passes that the record has under way. To be called between turns.
    pub fn resume(&mut self) {
        let Session { mirrors, ledger, .. } = self.session;
        let cursors = ledger.cursors();
        self.walk.set_passes(mirrors.iter().enumerate().filter_map(|(table, mirror)| {
            let (side, ranges) = match &cursors.tables[&mirror.cursor_name()].sweep {
                Sweep::Filling { ranges } => (Side::Source, ranges),
                Sweep::Pruning { ranges } => (Side::Target, ranges),
                _ => return None,
            };
            // Two open chunks could not see, and so not evict, each other's unique values.
            let alone = !mirror.target.unique_keys.is_empty();
            Some(Pass { table, side, ranges: Ranges::new(ranges.clone()), alone })
        }));
        if self.due().is_none() {
            self.lanes.clear();
        }
    }

    /// When it next wants a turn, if anything is left to do.
    pub fn due(&self) -> Option<Instant> {
        self.walk.due()
    }

    /// Starts chunks until the turn `is_over`, and returns when they have all committed.
    pub async fn take_turn(&mut self, is_over: impl Fn() -> bool) -> Result<()> {
        while self.lanes.len() < self.walk.parallelism() {
            self.lanes.push(Lane::open(self.session).await?);
        }
        let (session, walk) = (self.session, &self.walk);
        let work = self.lanes.iter_mut().map(async |lane| {
            while let Some(chunk) =
                walk.claim(&mut lane.reader, lane.writer.view(), &is_over).await?
            {
                sweep(session, walk, lane, chunk).await?;
            }
            Ok(())
        });
        try_join_all(work).await.map(drop)
    }
}

/// Commits one chunk, together with its table's cursor.
#[tracing::instrument(name = "chunk", level = "debug", skip_all, fields(table = %session.mirrors[chunk.table].plan.target, walks = %chunk.side), err(level = "debug"))]
async fn sweep<S: Source, T: Target>(
    session: &Session<'_, S, T>,
    walk: &Walk<'_>,
    Lane { reader, writer }: &mut Lane<S, T>,
    chunk: Chunk,
) -> Result<()> {
    let (started, table, mut tally) =
        (Instant::now(), session.table(chunk.table), Tally::default());
    let mut transaction = writer.begin().await?;
    let apply = Apply::new(&mut transaction, table, session.may_be_stale(chunk.table), &mut tally);
    let (mut selected, mut cut) = (0, None);
    match chunk.side {
        _ if table.mirror.plan.is_keyless() => {
            cut = Some(apply.refill(reader).await?);
            let [copied, pruned] = [tally.copied, tally.pruned].map(|rows| rows as u64);
            let loss =
                Forecast { table: table.mirror.plan.target.clone(), rows: copied + pruned, pruned };
            loss.objection(session.job).map_or(Ok(()), Err)?;
        }
        Side::Source => selected = apply.fill(&chunk.range, reader).await?,
        Side::Target => selected = apply.prune(&chunk.range, reader).await?,
    }
    let read = walk.measure(&chunk, selected, started.elapsed());

    let advance = |_: &str, cursor: &mut TableCursor| {
        if let Sweep::Filling { ranges } | Sweep::Pruning { ranges } = &mut cursor.sweep {
            *ranges = walk.finish(&chunk);
        }
        cursor.rows_read += read as i64;
        (cursor.copied_from, cursor.began_with_rows) =
            (cut.clone(), cursor.began_with_rows && cut.is_none());
        cursor::count(cursor, &tally);
    };
    // The writes finish first, since other lanes wait for the commit.
    transaction.check_fence().await?;
    session.ledger.reach(reader.horizon());
    session.ledger.commit(transaction, None, vec![table.mirror.cursor_name()], advance).await
}
