//! The state of both simulated databases. Every value is one byte.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::rc::Rc;
use std::time::Duration;

use foldhash::quality::FixedState;
use penstock_crds::Reason;
use penstock_crds::state::{KeyPart, KeyRange, PartitionBounds};
use tokio::sync::watch;

use crate::connector::Checkpoint;
use crate::model::{Buckets, Cell, Checksums, Column, Hashing, Plan, Result, Row, RowBuffer};

pub const TABLES: [&str; 3] = ["a", "b", "c"];
/// The table that is partitioned by its key, and whose columns and partitions change.
pub const RESHAPED: usize = 0;
/// The table that also has a history. It has no cascade, because a history stalls on one.
pub const RECORDED: usize = 1;
/// The table that shows neither `id` nor `code`, and so has no key and may have equal rows.
pub const KEYLESS: usize = 2;
pub const HISTORY_TARGET: &str = "b_history";

pub const COLUMNS: [&str; 6] = ["id", "code", "zone", "body", "parent", "extra"];
pub const ID: usize = 0;
/// It may be unique on the target.
pub const CODE: usize = 1;
/// Filters read it.
pub const ZONE: usize = 2;
pub const BODY: usize = 3;
/// It refers to another table, whose deletes cascade.
pub const PARENT: usize = 4;

/// Only the table [`RESHAPED`] has it, and only some of the time.
pub const EXTRA: usize = 5;
pub const KEYS: usize = 24;
pub const KEYS_PER_PARTITION: u8 = 8;
/// The target refuses a row of the table [`RESHAPED`] that has this body.
pub const REFUSED_BODY: u8 = 100;

pub type SourceRow = [u8; 6];
pub type SourceRows = BTreeMap<u8, SourceRow>;
/// A value is `None` if it is NULL, or if the target table has no such column.
pub type TargetRow = [Option<u8>; 6];

#[derive(Clone)]
pub enum Logged {
    Row {
        old: Option<SourceRow>,
        new: Option<SourceRow>,
    },
    Truncate,
    /// The rows with this parent are gone.
    Cascade(u8),
    /// DDL that changed rows and logged none.
    Rewrite,
}

/// The definition of the table [`RESHAPED`]. As on PostgreSQL, the log does not say when it changes.
#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    /// The id of the column `extra`, and the default that it was added with.
    pub extra: Option<(i16, u8)>,
    pub partitions: [u32; 3],
}

impl Layout {
    pub fn partition_of(&self, key: u8) -> u32 {
        self.partitions[usize::from(key / KEYS_PER_PARTITION)]
    }

    pub fn is_planned_in(&self, plan: &Plan) -> bool {
        self.extra.map(|(id, _)| id) == plan.source.columns.get(EXTRA).map(|column| column.id)
            && plan.source.parts.iter().map(|part| part.id).eq(self.partitions)
    }
}

/// One source transaction. Its index in the log is its position.
pub struct Commit {
    pub table: usize,
    pub changes: Vec<Logged>,
    pub rows_after: [Rc<SourceRows>; 3],
    pub layout: Layout,
}

#[derive(Clone, Default)]
pub struct Mirror {
    pub columns: BTreeSet<String>,
    pub rows: Vec<TargetRow>,
    pub lacks_key: bool,
    /// Whether it differs from the source in a way that the worker cannot know of yet.
    pub is_excused: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HistoryRow {
    /// A gap that the planner found has none.
    pub position: Option<usize>,
    pub action: String,
    pub record: Option<String>,
    pub changes: Option<String>,
}

#[derive(Clone, Default)]
pub struct TargetData {
    pub mirrors: [Option<Mirror>; 3],
    pub history: Option<Vec<HistoryRow>>,
    pub checkpoint: Option<Checkpoint>,
}

pub struct World {
    pub seed: u64,
    pub log: Vec<Commit>,
    pub log_grown: watch::Sender<()>,
    /// The oldest position that can be streamed from, while the capture exists.
    pub retained_from: Option<usize>,
    /// Each table's id in the source's catalog.
    pub table_ids: [u32; 3],
    pub layout: Layout,
    pub target: TargetData,
    /// What the target has on disk, if that is less.
    pub flushed: Option<TargetData>,
    /// The latest plan of each table that the session has streamed or read.
    pub streamed: Vec<Plan>,
    pub is_code_unique_on_target: bool,
    pub has_checksums: bool,
    /// Whether the target sorts keys in the opposite order to the source.
    pub sorts_backwards: bool,
    pub source_repeats_codes: bool,
    /// Whether the application writes rows that the target refuses.
    pub has_refused_rows: bool,
    pub suspends_tables: bool,
    pub history_filter: Option<String>,
    /// Whether anything has happened for which the history may get a gap row.
    pub may_have_gap: bool,
    pub has_faults: bool,
}

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

pub fn world<T>(act: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| act(world.as_mut().unwrap()))
}

impl World {
    pub fn begin(seed: u64) {
        fastrand::seed(seed);
        let first_rows = |_| {
            let keys = (0..KEYS as u8).filter(|_| !chance(4));
            Rc::new(keys.map(|key| (key, [key, key, key, 0, key % 4, 0])).collect())
        };
        let is_code_unique_on_target = chance(2);
        let layout = Layout { extra: None, partitions: [101, 102, 103] };
        WORLD.set(Some(Self {
            seed,
            log: vec![Commit {
                table: 0,
                changes: Vec::new(),
                rows_after: TABLES.map(first_rows),
                layout,
            }],
            log_grown: watch::Sender::new(()),
            retained_from: None,
            table_ids: [1, 2, 3],
            layout,
            target: TargetData::default(),
            flushed: None,
            streamed: Vec::new(),
            is_code_unique_on_target,
            has_checksums: !chance(3),
            sorts_backwards: chance(2),
            source_repeats_codes: is_code_unique_on_target && chance(4),
            has_refused_rows: chance(4),
            suspends_tables: chance(2),
            history_filter: random_filter(),
            may_have_gap: false,
            has_faults: true,
        }));
    }

    pub fn log_end(&self) -> usize {
        self.log.len() - 1
    }

    pub fn source_rows(&self, table: usize) -> &Rc<SourceRows> {
        &self.log[self.log_end()].rows_after[table]
    }

    pub fn commit(&mut self, table: usize, work: impl FnOnce(&mut SourceRows, &mut Vec<Logged>)) {
        let mut rows_after = self.log[self.log_end()].rows_after.clone();
        let mut changes = Vec::new();
        work(Rc::make_mut(&mut rows_after[table]), &mut changes);
        self.log.push(Commit { table, changes, rows_after, layout: self.layout });
        self.log_grown.send_replace(());
    }

    /// Undoes the commits that were not flushed.
    pub fn crash_target(&mut self) {
        let Some(mut flushed) = self.flushed.take() else { return };
        for (kept, lost) in flushed.mirrors.iter_mut().zip(&self.target.mirrors) {
            if let (Some(kept), Some(lost)) = (kept, lost) {
                kept.is_excused |= lost.is_excused;
            }
        }
        assert_eq!(flushed.history, self.target.history, "seed {}: a history lost rows", self.seed);
        self.target = flushed;
        let position = self.target.checkpoint.as_ref().and_then(|it| it.cursors.position.as_ref());
        let position = position.map(|text| text.parse().unwrap());
        assert!(self.retained_from <= position, "seed {}: too much was acknowledged", self.seed);
    }

    pub fn note_plan(&mut self, plan: &Plan) {
        self.streamed.retain(|old| old.id != plan.id);
        self.streamed.push(plan.clone());
    }

    pub fn mirror(&mut self, table: &str) -> &mut Mirror {
        self.target.mirrors[table_index(table)].as_mut().unwrap()
    }
}

pub fn pick(choices: usize) -> usize {
    fastrand::usize(..choices)
}

pub fn chance(one_in: usize) -> bool {
    pick(one_in) == 0
}

/// A round trip to a database, during which anything else may happen, and which may fail.
pub async fn round_trip() -> Result<()> {
    if chance(2) {
        let millis = pick(if chance(30) { 300 } else { 15 });
        tokio::time::sleep(Duration::from_millis(millis as u64)).await;
    }
    if world(|world| world.has_faults) && chance(400) {
        return Err(Reason::SourceUnavailable.at("a database", "the connection failed"));
    }
    Ok(())
}

/// A filter's text is the remainder that `zone` must not leave when it is divided by 3.
pub fn random_filter() -> Option<String> {
    if chance(4) { None } else { Some(pick(3).to_string()) }
}

pub fn passes(filter: Option<&str>, zone: u8) -> bool {
    filter.is_none_or(|filter| filter.as_bytes()[0] - b'0' != zone % 3)
}

pub fn filter_of(plan: &Plan) -> Option<&str> {
    plan.filter.as_ref().map(|filter| filter.text.as_str())
}

pub fn table_index(name: &str) -> usize {
    TABLES.iter().position(|table| *table == name).unwrap()
}

pub fn column_index(name: &str) -> usize {
    COLUMNS.iter().position(|column| *column == name).unwrap()
}

/// `cell` gives the cell of the column with this index in [`COLUMNS`].
pub fn pack<'a>(columns: &[Column], cell: impl Fn(usize) -> Cell<'a>) -> Row {
    RowBuffer::default().row(columns.iter().map(|column| cell(column_index(&column.name))))
}

pub fn pack_whole(columns: &[Column], row: &[u8]) -> Row {
    pack(columns, |index| Cell::Value(&row[index..=index]))
}

/// The value in a row's first cell, which follows four bytes of length.
pub fn first_value(row: &Row) -> u8 {
    row.packed()[4]
}

pub fn key_parts(key: u8) -> Vec<KeyPart> {
    vec![KeyPart { type_name: "byte".into(), text: key.to_string() }]
}

/// Whether a key is in a range, in the order that `rank` gives.
pub fn is_within(range: &KeyRange, key: u8, rank: fn(u8) -> u8) -> bool {
    let bound = |parts: &Vec<KeyPart>| rank(parts[0].text.parse().unwrap());
    range.after.as_ref().is_none_or(|after| rank(key) > bound(after))
        && range.until.as_ref().is_none_or(|until| rank(key) <= bound(until))
}

pub fn is_in_partition(range: &KeyRange, key: u8) -> bool {
    match &range.partition {
        Some(PartitionBounds::Range { from: Some(from), to: Some(to), .. }) => {
            (from.parse().unwrap()..to.parse().unwrap()).contains(&key)
        }
        _ => true,
    }
}

/// It ignores the hashing's random seed, so that a run can be repeated.
fn row_hash(row: &Row, hashing: Hashing) -> i64 {
    FixedState::with_seed(hashing.buckets.into()).hash_one(row.packed()) as i64
}

fn bucket_of(row: &Row, hashing: Hashing) -> u32 {
    row_hash(row, hashing) as u32 & (hashing.buckets - 1)
}

pub fn is_in_buckets(row: &Row, buckets: &Buckets) -> bool {
    buckets.chosen.contains(&bucket_of(row, buckets.hashing))
}

pub fn checksums(rows: &[Row], hashing: Hashing) -> Checksums {
    let mut checksums = Checksums { rows: rows.len(), ..Checksums::default() };
    for row in rows {
        let sum = checksums.sums.entry(bucket_of(row, hashing)).or_default();
        *sum = sum.wrapping_add(row_hash(row, hashing));
    }
    checksums
}
