//! Compares every row of the target with the source, while both are in use. Both are read with
//! plain queries, so a fault of the stream or its decoder shows as a difference.

use std::cell::RefCell;
use std::rc::Rc;

use futures::TryStreamExt;
use futures::future::try_join_all;
use penstock_crds::Reason;
use penstock_crds::state::{Cursors, KeyRange};
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::compare::{Held, Table, piece};
use super::coverage::{Coverage, audit};
use super::ranges::Ranges;
use super::recheck::{Finding, Recheck};
use super::screen::Screen;
use super::survey::{Purpose, Surveyed, Surveyor};
use super::walk::{Chunk, Pass, Walk};
use super::{Job, Reader, Snapshot, Source, Target, View, census};
use crate::model::{Cell, Encoding, Mirror, Result, Row, Side};

/// The walk pauses for a recheck when it has found this many.
const MAX_SUSPECTS: usize = 100_000;

/// Of each kind, for each table.
const MAX_LISTED: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub equal: bool,
    /// Whether differences were found with no worker running, so the target may only be behind.
    pub worker_stopped: bool,
    /// Whether the target has been handed to the application, whose own writes are differences.
    pub cut_over: bool,
    pub tables: Vec<TableComparison>,
    /// The tables that a wildcard matches and that are not replicated.
    pub skipped: Vec<String>,
    #[serde(skip)]
    pub coverage: Coverage,
}

#[derive(Serialize, Default)]
#[serde(rename_all = "camelCase")]
pub struct TableComparison {
    pub name: String,
    pub target: String,
    pub key_columns: Vec<String>,
    /// How many the source selects.
    pub rows: u64,
    pub missing: Keys,
    pub extra: Keys,
    pub different: Keys,
    /// Rows that changed too often to be compared.
    pub unsettled: Keys,
}

#[derive(Serialize, Default)]
pub struct Keys {
    pub count: u64,
    /// The first of them.
    pub keys: Vec<Vec<String>>,
}

impl TableComparison {
    pub fn is_equal(&self) -> bool {
        self.missing.count + self.extra.count + self.different.count == 0
    }
}

/// `progress` is told how many rows of either side have been read, and about how many there are.
pub async fn verify<S: Source, T: Target>(
    job: Job<'_>,
    progress: &dyn Fn(u64, u64),
) -> Result<Comparison> {
    let (source, target) = tokio::try_join!(job.source::<S>(), job.target::<T>())?;
    let recorded = target.record().await?.map(|record| record.cursors);
    let cut_over = recorded.as_ref().is_some_and(|cursors| cursors.cutover.is_some());
    let (mirrors, coverage) = mirrors(job, &source, &target, recorded.as_ref()).await?;
    let (encoding, mut walk) =
        (Encoding::shared_by(&mirrors), Walk::new(&mirrors, job.spec.copy.as_ref()));
    let (keyless, keyed): (Vec<usize>, Vec<usize>) =
        (0..mirrors.len()).partition(|&at| mirrors[at].plan.is_keyless());
    walk.set_passes(keyed.into_iter().flat_map(|table| {
        [Side::Source, Side::Target].map(|side| Pass {
            table,
            side,
            ranges: Ranges::new(vec![KeyRange::default()]),
            alone: false,
        })
    }));
    let mut lanes = Vec::new();
    while lanes.len() < walk.parallelism() {
        lanes.push(tokio::try_join!(
            source.reader(encoding),
            target.view(mirrors.clone(), encoding)
        )?);
    }

    let table = |at| Table { at, mirror: &mirrors[at], encoding };
    let total =
        mirrors.iter().map(|m| m.plan.source.estimated_rows + m.target.estimated_rows).sum::<i64>();
    let (state, mut recheck) = (RefCell::new(State::new(&mirrors)), Recheck::new(&source, &target));
    while let Some(due) = walk.due() {
        sleep_until(due).await;
        let is_over =
            || state.borrow().suspects.iter().map(Vec::len).sum::<usize>() >= MAX_SUSPECTS;
        let work = lanes.iter_mut().map(async |(reader, view)| {
            while let Some(chunk) = walk.claim(reader, view, is_over).await? {
                let started = Instant::now();
                let (rows, suspects) = look(table(chunk.table), &chunk, reader, view).await?;
                let state = &mut *state.borrow_mut();
                state.read += walk.measure(&chunk, rows, started.elapsed()) as u64;
                state.suspects[chunk.table].extend(suspects);
                state.tables[chunk.table].rows +=
                    if chunk.side == Side::Source { rows as u64 } else { 0 };
                walk.finish(&chunk);
                progress(state.read, total as u64);
            }
            Result::Ok(())
        });
        try_join_all(work).await?;

        if is_over() || walk.due().is_none() {
            let suspects = Vec::from_iter(
                state.borrow_mut().suspects.iter_mut().map(std::mem::take).enumerate(),
            );
            let (reader, view) = &mut lanes[0];
            let suspects = suspects.into_iter().map(|(at, keys)| (table(at), keys));
            for (at, finding, keys) in recheck.settle(suspects.collect(), reader, view).await? {
                let spelt = view.spell(at, &keys[..keys.len().min(MAX_LISTED)]).await?;
                state.borrow_mut().add(at, finding, keys.len(), &spelt);
            }
        }
    }
    for at in keyless {
        let (rows, finding) = census::compare(table(at), &mut lanes[0], &mut recheck).await?;
        state.borrow_mut().tables[at].rows = rows;
        finding
            .inspect(|&(finding, count)| state.borrow_mut().add(at, finding, count as usize, &[]));
    }
    let tables = state.into_inner().tables;
    let equal = tables.iter().all(TableComparison::is_equal);
    Ok(Comparison {
        equal,
        worker_stopped: recheck.worker_stopped && !equal,
        cut_over,
        tables,
        skipped: coverage.skipped.iter().map(|skipped| skipped.table.to_string()).collect(),
        coverage,
    })
}

async fn mirrors(
    job: Job<'_>,
    source: &impl Source,
    target: &impl Target,
    recorded: Option<&Cursors>,
) -> Result<(Rc<[Mirror]>, Coverage)> {
    let surveyor =
        Surveyor { job, source, target, recorded, remembered: None, purpose: Purpose::Verify };
    let mirror = |table: &Surveyed| {
        table.mirror().ok_or_else(|| {
            Reason::TargetIncompatible
                .at(table.plan.target_table(), "it has yet to be created or altered")
                .fix("Run the pipeline first.")
        })
    };
    let survey = surveyor.survey().await?.passed()?;
    let mirrored = survey.tables.iter().filter(|table| table.plan.history.is_none());
    let mirrors = mirrored.map(mirror).collect::<Result<_>>()?;
    Ok((mirrors, audit(job, (source, target), &survey).await?))
}

/// How many rows a chunk has, and the keys of those that seem wrong.
async fn look(
    table: Table<'_>,
    chunk: &Chunk,
    reader: &mut impl Reader,
    view: &mut impl View,
) -> Result<(usize, Vec<Row>)> {
    let (mut count, mut suspects) = (0, Vec::new());
    let mut snapshot = reader.snapshot(&table.mirror.plan).await?;
    if chunk.side == Side::Source {
        let (mut rows, mut screen) =
            (snapshot.rows_in(&chunk.range).await?, Screen::new(table.mirror));
        while let Some(mut rows) = piece(&mut rows).await? {
            count += rows.len();
            let unholdable = screen.as_written(&mut rows);
            let held = table.held(view, &rows).await?;
            let wrong =
                rows.iter().zip(held).filter(|(_, held)| *held != Held::Same).map(|(row, _)| row);
            suspects.extend(wrong.chain(&unholdable).map(|row| table.key(row).detached()));
        }
    } else {
        let keys: Vec<Row> = view.keys_in(table.at, &chunk.range).await?.try_collect().await?;
        count = keys.len();
        suspects
            .extend(table.strays(&mut snapshot, keys).await?.unselected.iter().map(Row::detached));
    }
    snapshot.close().await.map(|()| (count, suspects))
}

struct State {
    tables: Vec<TableComparison>,
    /// By table.
    suspects: Vec<Vec<Row>>,
    read: u64,
}

impl State {
    fn new(mirrors: &[Mirror]) -> Self {
        let table = |Mirror { plan, .. }: &Mirror| TableComparison {
            name: plan.source.name.to_string(),
            target: plan.target.to_string(),
            key_columns: plan.key().iter().map(|column| column.name.clone()).collect(),
            ..TableComparison::default()
        };
        Self {
            tables: mirrors.iter().map(table).collect(),
            suspects: vec![Vec::new(); mirrors.len()],
            read: 0,
        }
    }

    fn add(&mut self, table: usize, finding: Finding, count: usize, spelt: &[Row]) {
        let table = &mut self.tables[table];
        let Keys { count: total, keys } = match finding {
            Finding::Missing => &mut table.missing,
            Finding::Extra => &mut table.extra,
            Finding::Different => &mut table.different,
            Finding::Unsettled => &mut table.unsettled,
        };
        let text = |cell| match cell {
            Cell::Value(value) => String::from_utf8_lossy(value).into_owned(),
            Cell::Null | Cell::Absent => "NULL".into(),
        };
        *total += count as u64;
        keys.extend(spelt.iter().map(|key| key.cells().map(text).collect()));
        keys.truncate(MAX_LISTED);
    }
}
