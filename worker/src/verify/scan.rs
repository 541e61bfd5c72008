//! Reads the tables that have a key, chunk by chunk, and collects the keys of the rows that seem wrong.
//!
//! These are the two passes of a resync, without the writes.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashSet;
use futures::TryStreamExt;
use futures::future::try_join_all;
use indexmap::IndexMap;
use penstock_crds::state::KeyRange;
use tokio::time::{Instant, sleep_until};

use super::recheck::{self, Readers};
use super::report::{MAX_LISTED_KEYS, Tally};
use super::stream_wait::StreamWait;
use crate::apply::{
    Mismatch, Presence, Sorted, find_strays, look_up, present_keys, sort_by_parents,
};
use crate::chunk::{Chunk, ChunkScheduler, Pass, Ranges};
use crate::config::PipelineConfig;
use crate::connector::{Rows, Snapshot, Source, SourceReader, Target, TargetReader, next_piece};
use crate::model::{Result, Row, Side, Table, TableId, Tables};
use crate::transform::RowValidator;

/// The scan pauses for a recheck when it has found this many suspects.
const MAX_SUSPECTS: usize = 100_000;

pub struct Scanner<'a, S: Source, T: Target> {
    tables: &'a Tables,
    scheduler: ChunkScheduler,
    lanes: Vec<Readers<S, T>>,
}

/// What the lanes have found between them.
struct Found<'a> {
    tally: &'a mut Tally,
    suspects: IndexMap<TableId, Vec<Row>>,
    /// The tables whose target has to be walked too, because checksums have not ruled out extra rows.
    walked_twice: HashSet<TableId>,
    rows_read: u64,
}

impl Found<'_> {
    fn has_too_many_suspects(&self) -> bool {
        self.suspects.values().map(Vec::len).sum::<usize>() >= MAX_SUSPECTS
    }
}

impl<'a, S: Source, T: Target> Scanner<'a, S, T> {
    pub async fn open(
        config: PipelineConfig<'_>,
        source: &S,
        target: &T,
        tables: &'a Tables,
    ) -> Result<Self> {
        let keyed = tables.iter().filter(|table| !table.plan.is_keyless());
        let passes = keyed.map(|table| whole_pass(table, Side::Source)).collect();
        let mut scheduler = ChunkScheduler::new(config.spec.copy.as_ref());
        scheduler.set_passes(passes);

        let mut lanes = Vec::new();
        while lanes.len() < scheduler.parallelism() {
            let (source, target) =
                tokio::try_join!(source.open_reader(tables.encoding()), target.open_reader())?;
            lanes.push(Readers { source, target });
        }
        Ok(Self { tables, scheduler, lanes })
    }

    /// One lane's connections, for work that is not done in parallel.
    pub fn readers(&mut self) -> &mut Readers<S, T> {
        &mut self.lanes[0]
    }

    pub async fn compare_keyed_tables(
        &mut self,
        stream: &mut StreamWait<'_, S, T>,
        tally: &mut Tally,
        progress: &dyn Fn(u64, u64),
    ) -> Result<()> {
        let total: i64 = self.tables.iter().map(|table| estimated_reads(table)).sum();
        let mut found = RefCell::new(Found {
            tally,
            suspects: IndexMap::new(),
            walked_twice: HashSet::default(),
            rows_read: 0,
        });
        while let Some(start) = self.scheduler.next_start() {
            sleep_until(start).await;
            self.scan(&found, &|rows_read| progress(rows_read, rows_read.max(total as u64)))
                .await?;
            let found = found.get_mut();
            if found.has_too_many_suspects() || self.scheduler.next_start().is_none() {
                self.recheck(found, stream).await?;
            }
        }
        Ok(())
    }

    /// Returns when the throttle holds the next chunk back, or when a recheck is due.
    async fn scan(&mut self, found: &RefCell<Found<'_>>, progress: &dyn Fn(u64)) -> Result<()> {
        let (tables, scheduler) = (self.tables, &self.scheduler);
        let should_stop = || found.borrow().has_too_many_suspects();
        let work = self.lanes.iter_mut().map(async |Readers { source, target }| {
            while let Some(chunk) =
                scheduler.claim(source, target, should_stop).await.map_err(|fault| fault.problem)?
            {
                let started = Instant::now();
                let Scanned { rows, suspects, covers_target } = match chunk.side {
                    Side::Source => {
                        scan_source_chunk(tables, &chunk, scheduler, source, target).await?
                    }
                    Side::Target => scan_target_chunk(&chunk, source, target).await?,
                };

                let mut found = found.borrow_mut();
                found.rows_read += scheduler.measure(&chunk, rows, started.elapsed()) as u64;
                if !suspects.is_empty() {
                    found.suspects.entry(chunk.table.id().clone()).or_default().extend(suspects);
                }
                if chunk.side == Side::Source {
                    found.tally.add_source_rows(&chunk.table, rows as u64);
                }
                if !covers_target && found.walked_twice.insert(chunk.table.id().clone()) {
                    scheduler.add_pass(whole_pass(&chunk.table, Side::Target));
                }
                scheduler.finish(&chunk);
                progress(found.rows_read);
            }
            Result::<()>::Ok(())
        });
        try_join_all(work).await?;
        Ok(())
    }

    async fn recheck(
        &mut self,
        found: &mut Found<'_>,
        stream: &mut StreamWait<'_, S, T>,
    ) -> Result<()> {
        let tables = self.tables;
        let suspects = found.suspects.drain(..).map(|(id, keys)| (tables.get(&id), keys)).collect();
        let readers = self.readers();
        for (table, difference, keys) in recheck::confirm(tables, suspects, readers, stream).await?
        {
            let listed = &keys[..keys.len().min(MAX_LISTED_KEYS)];
            let examples = readers.target.keys_as_text(table, listed).await?;
            found.tally.add(table, difference, keys.len() as u64, &examples);
        }
        Ok(())
    }
}

fn whole_pass(table: &Rc<Table>, side: Side) -> Pass {
    let ranges = Ranges::new(vec![KeyRange::default()]);
    Pass { table: table.clone(), side, ranges, is_serial: false }
}

fn estimated_reads(Table { plan, target, .. }: &Table) -> i64 {
    plan.source.estimated_rows + if target.shares_checksums { 0 } else { target.estimated_rows }
}

struct Scanned {
    /// How many rows the chunk's side has in it.
    rows: usize,
    suspects: Vec<Row>,
    /// Whether `suspects` has the keys in the chunk that only the target has.
    covers_target: bool,
}

async fn scan_source_chunk(
    tables: &Tables,
    chunk: &Chunk,
    scheduler: &ChunkScheduler,
    source: &mut impl SourceReader,
    target: &mut impl TargetReader,
) -> Result<Scanned> {
    let Chunk { table, range, .. } = chunk;
    let mut snapshot = source.snapshot(&table.plan).await?;
    let mut mismatch = None;
    if let Some(max_rows) = scheduler.checksum_rows(chunk) {
        mismatch = Mismatch::find(table, range, max_rows, &mut snapshot, target).await?;
        if mismatch.is_none() {
            scheduler.pause_checksums(chunk);
        }
    }
    let scanned = match mismatch {
        None => find_differing(tables, table, snapshot.rows_in(range).await?, target).await?,
        Some(mismatch) => {
            let keys = mismatch.target_keys(target).await?;
            let mut suspects = find_extra(table, &mut snapshot, keys).await?;
            let rows = mismatch.source_rows(&mut snapshot).await?;
            suspects.extend(find_differing(tables, table, rows, target).await?.suspects);
            Scanned { rows: mismatch.rows, suspects, covers_target: true }
        }
    };
    snapshot.close().await?;
    Ok(scanned)
}

async fn scan_target_chunk(
    chunk: &Chunk,
    source: &mut impl SourceReader,
    target: &mut impl TargetReader,
) -> Result<Scanned> {
    let table = &*chunk.table;
    let mut snapshot = source.snapshot(&table.plan).await?;
    let keys: Vec<Row> = target.keys_in(table, &chunk.range).await?.try_collect().await?;
    let rows = keys.len();
    let suspects = find_extra(table, &mut snapshot, keys).await?;
    snapshot.close().await?;
    Ok(Scanned { rows, suspects, covers_target: true })
}

/// Finds those of the source's `rows` that the target lacks, has with other values, or has without their parents.
async fn find_differing(
    tables: &Tables,
    table: &Table,
    mut rows: Rows<'_>,
    target: &mut impl TargetReader,
) -> Result<Scanned> {
    let mut validator = RowValidator::new(table);
    let mut scanned = Scanned { rows: 0, suspects: Vec::new(), covers_target: false };
    while let Some(piece) = next_piece(&mut rows).await? {
        let Sorted { selected: mut piece, orphans } =
            sort_by_parents(tables, table, target, piece, None).await?.unwrap_or_default();
        scanned
            .suspects
            .extend(present_keys(table, target, orphans, None).await?.iter().map(Row::detached));
        scanned.rows += piece.len();
        let unfit = validator.prepare_for_comparison(&mut piece);
        let presences = look_up(table, target, &piece).await?;
        for (row, presence) in piece.iter().zip(presences) {
            if presence != Presence::Same {
                scanned.suspects.push(table.key_of(row).detached());
            }
        }
        scanned.suspects.extend(unfit.iter().map(|row| table.key_of(row).detached()));
    }
    Ok(scanned)
}

/// Returns those of the target's `keys` that the source does not select.
async fn find_extra(table: &Table, source: &mut impl Snapshot, keys: Vec<Row>) -> Result<Vec<Row>> {
    let strays = find_strays(table, source, keys).await?;
    Ok(strays.unselected.iter().map(Row::detached).collect())
}
